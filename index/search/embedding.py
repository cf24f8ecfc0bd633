"""The prefilter's vectors: colour moments beside the regions pooled over a vocabulary.

Each region is softly assigned to k-means words. The assignments are pooled by weight, square-rooted and reduced by
half-whitened PCA, so that Euclidean distances between images follow IRM.
"""

from typing import NamedTuple

import numpy as np

from regionmatch.index.kernels import kernel
from regionmatch.index.lanes import LANES, load, lowest, minimum, multiply_add, splat, sqrt, store, total
from regionmatch.index.match.euclidean import fill_euclidean
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.signatures import VALUES, WEIGHT, Signatures

WORDS = 256
DIMENSIONS = 64
MOMENTS = 6
_MOMENT_SPREAD = 0.15  # Of the pooled values' spread. More finds fewer of IRM's nearest.
_SOFTNESS = 0.9  # Of the median distance from a region to its nearest word.


@kernel
def _pool(points: np.ndarray, weights: np.ndarray, offsets: np.ndarray, words: np.ndarray, soft: float) -> np.ndarray:
    """(images, words): √(Σ weight · a/‖a‖), where a region's a is about exp(−distance/soft) for each word.

    points is float32 (regions, axes), and words (axes, words).
    """
    count = words.shape[1]
    pooled = np.zeros((len(offsets) - 1, count), np.float32)
    axes, one, rate = np.arange(len(words)), splat(1.0), splat(1 / (16 * soft))
    for image in range(len(pooled)):
        start, stop = offsets[image], offsets[image + 1]
        shares = np.empty((stop - start, count), np.float32)
        fill_euclidean(words, axes, points[start:stop], np.float32(0), shares)
        whole = 0.0
        for region in range(start, stop):
            whole += weights[region]
        for region in range(stop - start):
            least, squares = splat(np.inf), splat(0.0)
            for at in range(region * count, (region + 1) * count, LANES):
                least = minimum(load(shares, at), least)
            least = splat(lowest(least))
            for at in range(region * count, (region + 1) * count, LANES):
                share = one / minimum(multiply_add(load(shares, at) - least, rate, one), splat(8.0))
                for _ in range(4):
                    share = share * share
                store(shares, at, share)
                squares = multiply_add(share, share, squares)
            scale = splat(weights[start + region] / whole / np.sqrt(total(squares)))
            for word in range(0, count, LANES):
                at = image * count + word
                store(pooled, at, multiply_add(load(shares, region * count + word), scale, load(pooled, at)))
        for at in range(image * count, (image + 1) * count, LANES):
            store(pooled, at, sqrt(load(pooled, at)))
    return pooled


@kernel
def _project(features: np.ndarray, projection: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """features @ projection + shift, without BLAS, whose threads would fight the search's own."""
    width = projection.shape[1]
    out = np.empty((len(features), width), np.float32)
    for image in range(len(features)):
        for lane in range(0, width, 2 * LANES):
            low, high = load(shift, lane), load(shift, lane + LANES)
            for feature in range(features.shape[1]):
                value = splat(features[image, feature])
                low = multiply_add(value, load(projection, feature * width + lane), low)
                high = multiply_add(value, load(projection, feature * width + lane + LANES), high)
            store(out, image * width + lane, low)
            store(out, image * width + lane + LANES, high)
    return out


def _points(profile: Profile, signatures: Signatures) -> np.ndarray:
    return np.ascontiguousarray(profile.points(signatures.regions[:, VALUES:]), np.float32)


class Embedding(NamedTuple):
    """`words` (axes, WORDS), `projection` (WORDS + MOMENTS, DIMENSIONS) and `shift` (DIMENSIONS,), all float32."""

    words: np.ndarray
    softness: float
    projection: np.ndarray
    shift: np.ndarray

    def features(self, profile: Profile, signatures: Signatures, moments: np.ndarray) -> np.ndarray:
        weights = signatures.regions[:, WEIGHT].astype(np.float32)
        pooled = _pool(_points(profile, signatures), weights, signatures.offsets, self.words, float(self.softness))
        return np.concatenate([pooled, moments], axis=1, dtype=np.float32)

    def vectors(self, profile: Profile, signatures: Signatures, moments: np.ndarray) -> np.ndarray:
        """(images, DIMENSIONS) float32, from signatures and their colour moments (images, 6)."""
        return _project(self.features(profile, signatures, moments), self.projection, self.shift)


def train_embedding(profile: Profile, signatures: Signatures, moments: np.ndarray) -> Embedding:
    """Fit the words and the projection to a sample of at least `WORDS` images."""
    import faiss

    points = _points(profile, signatures)
    kmeans = faiss.Kmeans(points.shape[1], WORDS, niter=10, min_points_per_centroid=1, max_points_per_centroid=128)
    kmeans.train(points)
    squares = kmeans.index.search(points[:: len(points) // 8192 + 1], 2)[0]
    softness = _SOFTNESS * float(np.sqrt(np.median(squares.clip(0)))) or 1.0
    projection, shift = np.zeros((WORDS + MOMENTS, DIMENSIONS), np.float32), np.zeros(DIMENSIONS, np.float32)
    embedding = Embedding(np.ascontiguousarray(kmeans.centroids.T), softness, projection, shift)

    features = embedding.features(profile, signatures, moments)
    variances, axes = np.linalg.eigh(np.cov(features[:, :WORDS].T))
    kept = DIMENSIONS - MOMENTS
    variances, axes = variances[-kept:].clip(1e-9), axes[:, -kept:]
    projection[:WORDS, :kept] = axes * variances**-0.25
    spread = np.sqrt(np.sqrt(variances).sum() / max(features[:, WORDS:].var(axis=0).sum(), 1e-6))
    projection[WORDS:, kept:] = np.eye(MOMENTS) * _MOMENT_SPREAD * spread
    shift[:] = -features.mean(axis=0) @ projection
    return embedding
