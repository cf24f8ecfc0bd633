import numpy as np
import ot
import pytest
from hypothesis import given, strategies as st

from regionmatch.index.match.costs import CostContext
from regionmatch.index.match.distances.euclidean import saturating
from regionmatch.index.match.irm import _one_way_bound, _return_bound, _scratch, demand_of
from regionmatch.index.match.scorer import UNIFORM, RegionScorer
from regionmatch.index.match.signatures import AREA, WEIGHT, Signatures
from tests.support.plain import plain_costs, plain_irm, shares

KNEE = 20.0
VALUES = 5


@st.composite
def images(draw, count):
    """Ragged regions. With few levels, many costs tie."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    levels, most = draw(st.sampled_from([3, 40, 256])), draw(st.sampled_from([1, 4, 16, 17, 50]))
    return [random.integers(1, levels, (random.integers(1, most + 1), 2 + VALUES), np.uint8) for _ in range(count)]


def scorer(query, column=WEIGHT, columns=range(VALUES), **rule):
    fill = saturating(KNEE)(query, CostContext(np.array(columns), "", None))
    return RegionScorer(query, lambda block, out: fill(block.regions, out), column, **rule)


@given(images(20), st.sampled_from([WEIGHT, AREA, UNIFORM]))
def test_irm_agrees_with_plain_numpy(batch, column):
    def weights(regions):
        return np.full(len(regions), 1 / len(regions)) if column == UNIFORM else shares(regions, column)

    query = batch[0]
    expected = [plain_irm(plain_costs(query, other, KNEE), weights(query), weights(other)) for other in batch]
    assert scorer(query, column).distances(Signatures.of(batch)) == pytest.approx(expected, abs=2e-6)


@given(images(2))
def test_an_image_is_at_zero_from_itself_and_order_does_not_matter(pair):
    first, second = (scorer(query).distances(Signatures.of(pair)) for query in pair)
    assert first[0] == second[1] == 0
    assert first[1] == pytest.approx(second[0], abs=2e-6)


@given(images(2))
def test_the_bound_is_under_the_transport_cost_which_is_under_irm(pair):
    query, other = pair
    flows, a, b = scorer(query).flows(Signatures.of([other])), shares(query), shares(other)
    costs = flows.costs.astype(float)
    demand = demand_of(query, WEIGHT)
    block = np.zeros((len(other), len(demand)), np.float32)
    block[:, : len(query)] = costs.T
    scratch = _scratch(demand)
    bound = _one_way_bound(block, 0, len(other), demand, scratch)
    bound += _return_bound(block, 0, len(other), b.astype(np.float32), scratch)
    transport = ot.emd2(a, b, np.ascontiguousarray(costs))
    relaxed = max(a @ costs.min(axis=1), b @ costs.min(axis=0))
    assert a @ costs.min(axis=1) <= bound + 1e-6
    assert max(relaxed, bound) <= transport + 1e-6
    assert transport <= flows.distance + 1e-6


@given(images(2))
def test_the_flows_use_all_the_weight_and_add_up_to_the_distance(pair):
    flows = scorer(pair[0]).flows(Signatures.of([pair[1]]))
    assert flows.weights.sum(axis=1) == pytest.approx(shares(pair[0]), abs=1e-5)
    assert flows.weights.sum(axis=0) == pytest.approx(shares(pair[1]), abs=1e-5)
    assert (flows.weights * flows.costs).sum() == pytest.approx(flows.distance, abs=1e-6)


@given(images(150), st.integers(1, 20), st.sampled_from([{}, {"capacity": 1.7}, {"capacity": 1e6}]))
def test_pruning_loses_none_of_the_nearest(batch, k, rule):
    block, match = Signatures.of(batch), scorer(batch[0], **rule)
    whole, pruned = match.distances(block), match.distances(block, np.full(k, np.inf, np.float32))
    needed = whole <= np.sort(whole)[k - 1]
    assert np.array_equal(pruned[needed], whole[needed])
    assert np.all((pruned == whole) | np.isinf(pruned))


def test_pruning_spares_most_images_the_greedy_loop():
    batch = list(np.random.default_rng(0).integers(1, 60, (2000, 16, 2 + VALUES), np.uint8))
    assert np.isinf(scorer(batch[0]).distances(Signatures.of(batch), np.full(1, np.inf, np.float32))).mean() > 0.9


@given(images(2))
def test_with_ample_capacity_each_region_goes_to_its_nearest_partner_on_the_chosen_values(pair):
    query, other = pair
    expected = shares(query) @ plain_costs(query[:, [0, 1, 2, 5]], other[:, [0, 1, 2, 5]], KNEE).min(axis=1)
    found = scorer(query, columns=[0, 3], capacity=1e9).distances(Signatures.of([other]))
    assert found[0] == pytest.approx(expected, abs=2e-6)
