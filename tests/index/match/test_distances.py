import numpy as np
import ot
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group

from regionmatch.index.errors import UsageError
from regionmatch.index.match.costs import CostContext
from regionmatch.index.profiles.registry import get_profile
from regionmatch.index.profiles.signature import Signature
from regionmatch.index.runtime.simd import padded
from tests.support.formulas import gaussian_square

GAUSSIAN, MOMENTS = get_profile("partition"), get_profile("moments")

# From the least ridge to the most that Lab allows, so needles, discs and points are all common.
variances = st.sampled_from([0.01, 0.011, 1.0, 9000.0]) | st.floats(0.01, 9000)
shapes = st.lists(st.tuples(variances, variances, variances), min_size=2, max_size=4)
seeds = st.integers(0, 2**32 - 1)


def gaussians(shapes, seed, apart=30.0):
    random = np.random.default_rng(seed)
    axes = special_ortho_group(3, seed=random).rvs(len(shapes))
    covariances = axes * np.array(shapes)[:, None] @ axes.mT
    means = 50 + apart * random.normal(size=(len(shapes), 3))
    return with_weights(np.column_stack([means, covariances[:, *np.triu_indices(3)]]))


def with_weights(values):
    return np.column_stack([np.ones((len(values), 2)), values]).astype(np.float32, order="C")


def costs(profile, name, query, stored, argument="", spread=None, columns=None):
    """(query regions, stored regions)."""
    out = np.full((len(stored), padded(len(query))), np.nan, np.float32)
    setting = CostContext(np.arange(columns or len(profile.columns)), argument, lambda: spread)
    profile.distances[name](query, setting)(stored, out)
    assert (np.isfinite(out) & (out >= 0)).all()
    return out.T[: len(query)]


def plain_squares(name, regions):
    signature = Signature(GAUSSIAN, regions)
    pairs = list(zip(signature.means, signature.covariances, strict=True))
    return np.array([[gaussian_square(name, *x, *y) for y in pairs] for x in pairs])


@pytest.mark.parametrize("name", GAUSSIAN.distances)
@given(shapes=shapes, seed=seeds, apart=st.sampled_from([0, 0.1, 30]))
def test_a_gaussian_distance_agrees_with_scipy(name, shapes, seed, apart):
    regions = gaussians(shapes, seed, apart)
    found = costs(GAUSSIAN, name, regions, regions)
    # The absolute term is SciPy's own error: it finds a needle about 0.002 from itself.
    np.testing.assert_allclose(found**2, plain_squares(name, regions), rtol=1e-5, atol=2e-5)
    assert (found.diagonal() == np.float32(3**0.5 if name == "jensen-shannon" else 0)).all()


@given(shapes=shapes, seed=seeds)
def test_frechet_agrees_with_pots_bures_wasserstein(shapes, seed):
    regions = gaussians(shapes, seed)
    signature = Signature(GAUSSIAN, regions)
    means, covariances = signature.means, signature.covariances
    expected = ot.gaussian.bures_wasserstein_distance(means[0], means[1], covariances[0], covariances[1])
    assert costs(GAUSSIAN, "frechet", regions, regions)[0, 1] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("change", [1e-4, 1e-2, 1, 1e3])
def test_frechet_keeps_its_digits_for_nearly_equal_regions(change):
    regions = with_weights([[0, 0, 0, 900 * k, 0, 0, 400 * k, 0, 100 * k] for k in (1, 1 + change)])
    spreads = np.sqrt(regions[:, [5, 8, 10]].astype(float))
    expected = np.linalg.norm(spreads[0] - spreads[1])
    assert costs(GAUSSIAN, "frechet", regions, regions)[0, 1] == pytest.approx(expected, rel=1e-5)


def test_a_cost_does_not_depend_on_its_place_in_a_block():
    regions = gaussians(np.random.default_rng(0).uniform(1, 99, (150, 3)), 0)
    whole = costs(GAUSSIAN, "frechet", regions, regions)
    for row in (0, 63, 64, 149):
        assert np.array_equal(costs(GAUSSIAN, "frechet", regions, regions[row : row + 1])[:, 0], whole[:, row])
        assert np.array_equal(costs(GAUSSIAN, "frechet", regions[row : row + 1], regions)[0], whole[row])


def test_a_query_of_bare_colours_is_matched_on_the_means():
    regions = gaussians([(1, 2, 3), (50, 60, 70)], 0)
    expected = cdist(regions[:, 2:5], regions[:, 2:5])
    np.testing.assert_allclose(costs(GAUSSIAN, "kl", regions, regions, columns=3), expected, rtol=1e-6)


@given(seed=seeds, p=st.sampled_from([0.5, 1, 2, 3, 20, np.inf]))
def test_the_moment_distances_agree_with_scipy(seed, p):
    regions = with_weights(np.random.default_rng(seed).random((9, 6)))
    values = regions[:, 2:].astype(float)
    spread = values.std(axis=0)
    expected = {
        "euclidean": cdist(values, values),
        "chi-square": cdist(values, values, lambda q, t: np.sum((q - (q + t) / 2) ** 2 / ((q + t) / 2))),
        "wmv": cdist(values / spread, values / spread, "cityblock"),
        "cosine": cdist(values, values, "cosine"),
        "minkowski": cdist(values, values, "minkowski", p=p),
    }
    for name in MOMENTS.distances:
        found = costs(MOMENTS, name, regions, regions, str(p), spread)
        np.testing.assert_allclose(found, expected[name], rtol=1e-6, atol=1e-12)
        assert not found.diagonal().any()


def test_zero_moments_and_zero_spreads_divide_nothing():
    black_and_grey = with_weights([[0] * 6, [0, 0, 0.5, 0, 0, 0]])
    spread = black_and_grey[:, 2:].std(axis=0)
    for name, apart in {"chi-square": 0.25, "wmv": 2, "cosine": 1, "minkowski": 0.5}.items():
        assert costs(MOMENTS, name, black_and_grey, black_and_grey, "5000", spread).tolist() == [[0, apart], [apart, 0]]


@pytest.mark.parametrize("p", ["", "0", "-1", "nan", "three"])
def test_minkowski_refuses_a_p_that_means_nothing(p):
    with pytest.raises(UsageError, match="minkowski:3"):
        MOMENTS.distances["minkowski"](with_weights([[0] * 6]), CostContext(np.arange(6), p, None))
