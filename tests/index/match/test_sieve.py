import numpy as np
from hypothesis import given, settings, strategies as st

from regionmatch.index.match.costs import CostContext
from regionmatch.index.match.distances.euclidean import saturating
from regionmatch.index.match.distances.sieve import _telling
from regionmatch.index.match.scorer import RegionScorer
from regionmatch.index.match.signatures import WEIGHT, Signatures, scattered
from regionmatch.index.runtime.simd import padded

KNEE = 20.0
VALUES = 8
some_columns = st.sampled_from([range(VALUES), range(1, 5), [0, 1, 4, 5], [0, 3, 7], [2]])


@st.composite
def images(draw, count):
    """Ragged regions. With two levels, costs tie."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    levels = np.array(draw(st.sampled_from([[1, 255], range(1, 30), range(1, 256)])), np.uint8)
    most = draw(st.sampled_from([1, 5, 16, 35]))
    return [random.choice(levels, (random.integers(1, most + 1), 2 + VALUES)) for _ in range(count)]


def fill_for(query, columns=range(VALUES)):
    return saturating(KNEE)(query, CostContext(np.array(columns), "", None))


@given(images(12), some_columns)
def test_costs_on_bytes_have_the_same_bits_as_those_on_floats(batch, columns):
    query, regions = batch[0], np.concatenate(batch)
    on_bytes, on_floats = np.empty((2, len(regions), padded(len(query))), np.float32)
    fill_for(query, columns)(regions, on_bytes)
    fill_for(query.astype(np.float32), columns)(regions.astype(np.float32), on_floats)
    np.testing.assert_array_equal(on_bytes, on_floats)


def scorers(query, columns=range(VALUES), capacity=1.0):
    """The scorer that fills every cost, and the one that sifts."""
    fill = fill_for(query, columns)
    blocks = lambda block, out: fill(block.regions, out)  # noqa: E731
    return RegionScorer(query, blocks, WEIGHT, capacity), RegionScorer(query, blocks, WEIGHT, capacity, fill.sift)


@given(images(40), some_columns)
def test_sifting_without_a_ceiling_gives_the_same_bits_as_filling_every_cost(batch, columns):
    plain, sifting = scorers(batch[0], columns)
    np.testing.assert_array_equal(sifting.distances(Signatures.of(batch)), plain.distances(Signatures.of(batch)))


@settings(max_examples=40)
@given(images(400), some_columns, st.integers(1, 12), st.sampled_from([1.0, 1.7, 1e6]), st.booleans(), st.booleans())
def test_sifting_loses_none_of_the_nearest(batch, columns, k, capacity, joined, far):
    for number, regions in enumerate(batch[:-1]):  # Dark images lie far off, so that the first pass is taken too.
        regions[:, 2:] //= 8 if far and number > 20 and number % 50 else 1
    (plain, sifting), block = scorers(batch[-1], columns, capacity), Signatures.of(batch)
    added, weight = np.random.default_rng(k).random(400 * joined, np.float32), np.float32(0.3 if joined else 1)
    whole, best = plain.distances(block, joining=(added, weight)), np.full(k, np.inf, np.float32)
    left = sifting.distances(block, best, (added, weight))
    np.testing.assert_array_equal(best, np.sort(whole)[:k])
    np.testing.assert_array_equal(left[whole <= best[-1]], whole[whole <= best[-1]])
    assert np.all((left == whole) | np.isinf(left))


def test_the_first_pass_finds_the_telling_columns_wherever_they_lie():
    random = np.random.default_rng(0)
    batch = random.integers(1, 10, (1000, 16, 2 + VALUES), np.uint8)
    batch[..., [5, 8]] += random.integers(0, 240, (1000, 1, 2), np.uint8)
    batch[0, :, [5, 8]] = 120
    block, (_, scorer) = Signatures.of(list(batch)), scorers(batch[0])
    query, columns, _, width = fill_for(batch[0]).sift.args
    _, chosen = _telling(query, columns, scorer.demand, *scattered(block)[:2], width)
    assert set(chosen // 2) == {2, 4}
    assert np.isinf(scorer.distances(block, np.full(5, np.inf, np.float32))).mean() > 0.7
