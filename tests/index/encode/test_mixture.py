import numpy as np
import pytest
from scipy.stats import special_ortho_group

from regionmatch.index.encode.papers.mixture import fit_mixture, starting_points
from tests.support.formulas import figueiredo_jain, log_joint, message_length

OPTIONS = {"k_min": 1, "k_max": 20, "ridge": 0.01, "tolerance": 1e-5, "seed": 0}


def sample(k, seed, size=6000):
    """Points from k tilted Gaussians at the corners of a cube, and their weights, means and covariances."""
    random = np.random.default_rng(seed)
    means = 60.0 * np.array(list(np.ndindex(2, 2, 2)))[random.permutation(8)[:k]] + random.normal(0, 3, (k, 3))
    roots = special_ortho_group(3, seed=random).rvs(k) * random.uniform(1, 5, (k, 1, 3))
    weights = random.dirichlet([20] * k)
    members = random.choice(k, size, p=weights)
    points = means[members] + np.einsum("nij,nj->ni", roots[members], random.normal(size=(size, 3)))
    return points, weights, means, roots @ roots.mT


def fit(points, **options):
    return fit_mixture(points, np.ones(len(points)), **OPTIONS | options)


@pytest.mark.parametrize("k", range(2, 7))
def test_the_em_finds_the_number_and_the_parameters(k):
    for seed in range(10):
        points, weights, means, covariances = sample(k, seed)
        found = fit(points)
        assert len(found.weights) == k
        order = [np.linalg.norm(found.means - mean, axis=1).argmin() for mean in means]
        np.testing.assert_allclose(found.weights[order], weights, atol=0.025)
        np.testing.assert_allclose(found.means[order], means, atol=0.6)
        errors = np.linalg.norm(found.covariances[order] - covariances, axis=(1, 2))
        assert (errors < 0.2 * np.linalg.norm(covariances, axis=(1, 2))).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_em_ends_where_the_plain_algorithm_does(seed):
    points = np.random.default_rng(seed).gamma(2, 6, (300, 3))  # Not a mixture, so the end depends on the whole path.
    found = fit(points, k_max=8, ridge=1.0, tolerance=1e-3)
    cost, *model = figueiredo_jain(points, starting_points(np.ones(300), 8, 0), 1.0, 1e-3)
    assert found.cost == pytest.approx(cost, rel=1e-6)
    for ours, theirs in zip(found[:3], model, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-2)


def test_cost_and_labels_are_right_even_for_a_far_outlier():
    points = np.vstack([sample(3, 0)[0], [[400, -300, 200]]])
    found = fit(points, k_min=3, k_max=4)
    assert found.cost == pytest.approx(message_length(points, *found[:3]), rel=1e-6)
    assert np.array_equal(found.labels, log_joint(points, *found[:3]).argmax(axis=0))


def test_a_count_stands_for_repeats_of_its_point():
    points = sample(3, 1, 900)[0]
    counts = np.random.default_rng(0).integers(1, 3, 900)
    found = fit_mixture(points, counts, **OPTIONS)
    assert found.cost == pytest.approx(message_length(points.repeat(counts, axis=0), *found[:3]), rel=1e-6)


def test_a_component_without_support_is_annihilated_even_below_k_min():
    found = fit(sample(2, 0, 40)[0], k_min=20)
    assert len(found.weights) <= 40 / 4.5
    assert found.weights.sum() == pytest.approx(1)


def test_k_min_stops_the_descent():
    assert len(fit(sample(2, 0)[0], k_min=5, k_max=8).weights) == 5
