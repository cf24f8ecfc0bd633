from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from regionmatch.index.match.costs import CostContext, bounds_of
from regionmatch.index.match.distances.euclidean import saturating
from regionmatch.index.match.irm import demand_of
from regionmatch.index.match.scorer import RegionScorer
from regionmatch.index.match.screening import screened
from regionmatch.index.match.signatures import WEIGHT, Signatures
from regionmatch.index.runtime.simd import padded
from tests.support.plain import plain_costs, shares

KNEE = 20.0
VALUES = 8
some_columns = st.sampled_from([range(VALUES), range(1, 5), [0, 1, 4, 5], [0, 3, 7], [2]])


@st.composite
def images(draw, count):
    """Ragged regions. With two levels, costs tie, and sums of squares pass what uint16 holds."""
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


@given(images(12), some_columns)
def test_the_bound_is_at_most_the_cost_of_the_nearest_partners_and_equals_it_on_one_column(batch, columns):
    query, kept = batch[0], [0, 1, *(2 + column for column in columns)]
    nearest = [shares(query) @ plain_costs(query[:, kept], other[:, kept], KNEE).min(axis=1) for other in batch]
    bounds = bounds_of(fill_for(query, columns))(Signatures.of(batch), demand_of(query, WEIGHT), 0.0)
    assert np.all(bounds <= np.array(nearest) + 1e-6)
    assert len(columns) > 1 or bounds == pytest.approx(nearest, abs=1e-6)


def search(query, blocks, k, capacity=1.0):
    """All the distances; those that are left after screening; and how many images had their costs filled."""
    fill, best, matched = fill_for(query), np.full(k, np.inf, np.float32), []
    scorer = RegionScorer(query, lambda block, out: fill(block.regions, out), WEIGHT, capacity)

    def match(block, best):
        matched.append(block.images)
        return scorer.distances(block, best)

    left = np.concatenate([screened(block, best, bounds_of(fill), demand_of(query, WEIGHT), match) for block in blocks])
    return np.concatenate([scorer.distances(block) for block in blocks]), left, sum(matched)


@settings(max_examples=25)
@given(images(250), st.integers(1, 12), st.sampled_from([1.0, 1.7, 1e6]), st.sampled_from([7, 100]))
def test_screening_loses_none_of_the_nearest(batch, k, capacity, split):
    for number, regions in enumerate(batch[:-1]):  # Dark images lie far off, so that the bound has some to rule out.
        regions[:, 2:] //= 1 if number % 5 == 0 else 8
    whole, left, _ = search(batch[-1], [Signatures.of(batch[:split]), Signatures.of(batch[split:])], k, capacity)
    needed = whole <= np.sort(whole)[k - 1]
    np.testing.assert_array_equal(left[needed], whole[needed])
    assert np.all((left == whole) | np.isinf(left))


def test_screening_spares_most_images_their_costs_wherever_the_telling_columns_lie():
    random = np.random.default_rng(0)
    batch = random.integers(1, 10, (1000, 16, 2 + VALUES), np.uint8)
    batch[..., [5, 8]] += random.integers(0, 240, (1000, 1, 2), np.uint8)
    assert search(batch[0], [Signatures.of(list(part)) for part in np.split(batch, [200])], 5)[2] < 300


def test_the_bound_gives_up_on_a_block_whose_last_images_are_all_near():
    batch = list(np.random.default_rng(0).integers(1, 256, (300, 16, 2 + VALUES), np.uint8))
    bounds = partial(bounds_of(fill_for(batch[0])), Signatures.of(batch[1:]), demand_of(batch[0], WEIGHT))
    assert bounds(0.0).all()
    assert np.count_nonzero(bounds(1.0)) < 100
