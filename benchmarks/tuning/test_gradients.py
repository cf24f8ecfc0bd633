import numpy as np
import pytest

from benchmarks.tuning.gradients import match, pull_back


@pytest.mark.parametrize("one_way", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_of_irm_agrees_with_a_small_step(seed, one_way):
    random, pairs = np.random.default_rng(seed), np.array([[0, 1]])
    present = np.arange(16) < [[4], [6]]
    values, weights = random.normal(0, 1, (2, 16, 3)), present * random.uniform(0.5, 1, (2, 16))

    def at(values, weights):
        return values.astype(np.float32), (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    start = at(values, weights)
    before, matches = match(*start, pairs, one_way)
    along_values, along_weights = pull_back(start[0], pairs, matches, np.ones(1), one_way)
    nudge = random.normal(0, 1e-3, values.shape)
    for end in (at(values + nudge, weights), at(values, weights + present * nudge[..., 0])):
        expected = (along_values * (end[0] - start[0])).sum() + (along_weights * (end[1] - start[1])).sum()
        assert match(*end, pairs, one_way)[0][0] - before[0] == pytest.approx(expected, rel=0.05, abs=2e-7)
