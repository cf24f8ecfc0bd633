"""The first paper's EM against scikit-learn's, and its Fréchet IRM against POT, on one core.

REGIONMATCH_DATA=... python -m benchmarks.papers
"""

import sys
import warnings

import numpy as np
import ot
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.measure import core_seconds, labelled, print_ratio
from regionmatch.index.encode.colour import lab
from regionmatch.index.images.picture import decode
from regionmatch.index.match.costs import CostContext
from regionmatch.index.match.distances.gaussian import GAUSSIAN_DISTANCES
from regionmatch.index.match.scorer import RegionScorer
from regionmatch.index.match.signatures import WEIGHT, Signatures
from regionmatch.index.profiles.registry import get_profile
from regionmatch.index.profiles.signature import Signature


def frechet_irm(query, block):
    """IRM from one image's Gaussian regions to each image of a block, with nothing pruned."""
    fill = GAUSSIAN_DISTANCES["frechet"](query, CostContext(np.arange(9), "", None))
    return RegionScorer(query, lambda block, out: fill(block.regions, out), WEIGHT).distances(block)


def _pictures(name, count):
    paths = labelled(name).paths
    return [decode(paths[index].read_bytes(), 128) for index in np.random.default_rng(0).choice(len(paths), count)]


def _em(name):
    profile = get_profile("mixture")
    parameters = profile.parameters

    def by_bic(picture):
        points = lab(picture.pixels).reshape(-1, 3).astype(float)
        sizes = range(parameters["k_min"], parameters["k_max"] + 1)
        models = (GaussianMixture(k, reg_covar=parameters["ridge"], random_state=0).fit(points) for k in sizes)
        return min(models, key=lambda model: model.bic(points)).predict(points)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ours, theirs = core_seconds([lambda picture: profile.segment(picture), by_bic], _pictures(name, 8), 1)
    return print_ratio(
        f"EM on {name}, {ours * 1e3:.1f} ms, against GaussianMixture and BIC", theirs / ours, at_least=10
    )


def _irm(name):
    profile = get_profile(name)
    images = [profile.segment(picture)[1] for picture in _pictures("coil", 100)]
    signatures = [Signature(profile, regions) for regions in images]
    block, mixtures = Signatures.of(images), [(s.means, s.covariances, s.weights) for s in signatures]

    def by_pot(query):
        means, covariances, weights = mixtures[query]
        return [ot.gmm.gmm_ot_loss(means, m, covariances, c, weights, w) for m, c, w in mixtures]

    ours, theirs = core_seconds([lambda query: frechet_irm(images[query], block), by_pot], range(10)) / len(images)
    what = f"Fréchet IRM on {len(block.regions) / len(images):.0f} {name} regions, {ours * 1e6:.1f} µs, against POT"
    return print_ratio(what, theirs / ours, at_least=300)


def main():
    """Print the ratios, and tell whether all meet their targets."""
    with threadpool_limits(1):
        return all([_em("coil"), _em("wang"), _irm("partition"), _irm("mixture")])


if __name__ == "__main__":
    sys.exit(not main())
