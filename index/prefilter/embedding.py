"""The prefilter's vectors, whose Euclidean distances follow IRM.

An image's features are its regions pooled over a vocabulary of words, the mean and the spread of their values, and what
its profile adds, such as the colour moments. One linear map, which `training` fits to the store, turns them into a
short vector. Where a profile has a vector of its own, another map shortens that, and it follows as the meaning part.
"""

from typing import NamedTuple

import numpy as np

from regionmatch.index.match import VALUES, VECTOR, WEIGHT, Signatures, directions
from regionmatch.index.match.distances import fill_euclidean
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import LANES, kernel, load, lowest, minimum, multiply_add, splat, sqrt, store, total

WORDS = 512
DIMENSIONS = 4 * LANES
_NONE = np.empty((0, 0, DIMENSIONS), np.float32)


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
def _statistics(points: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(images, 2 · axes): the weighted mean of each image's points, and then their standard deviation."""
    axes = points.shape[1]
    out, sums = np.empty((len(offsets) - 1, 2 * axes), np.float32), np.empty((2, axes))
    for image in range(len(out)):
        sums[:], whole = 0.0, 0.0
        for region in range(offsets[image], offsets[image + 1]):
            point, weight = points[region], np.float64(weights[region])
            whole += weight
            for axis in range(axes):
                sums[0, axis] += weight * point[axis]
                sums[1, axis] += weight * point[axis] * point[axis]
        for axis in range(axes):
            mean = sums[0, axis] / whole
            out[image, axis], out[image, axes + axis] = mean, np.sqrt(max(sums[1, axis] / whole - mean * mean, 0.0))
    return out


@kernel
def _project(features: np.ndarray, projection: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """features @ projection + shift, without BLAS, whose threads would fight the search's own."""
    out = np.empty((len(features), DIMENSIONS), np.float32)
    for image in range(len(features)):
        a, b, c, d = load(shift, 0), load(shift, LANES), load(shift, 2 * LANES), load(shift, 3 * LANES)
        for feature in range(features.shape[1]):
            value, at = splat(features[image, feature]), feature * DIMENSIONS
            a = multiply_add(value, load(projection, at), a)
            b = multiply_add(value, load(projection, at + LANES), b)
            c = multiply_add(value, load(projection, at + 2 * LANES), c)
            d = multiply_add(value, load(projection, at + 3 * LANES), d)
        for at in range(image * DIMENSIONS, (image + 1) * DIMENSIONS, LANES):
            store(out, at, a)
            a, b, c = b, c, d
    return out


def points_of(profile: Profile, signatures: Signatures) -> np.ndarray:
    return np.ascontiguousarray(profile.points(signatures.regions[:, VALUES:]), np.float32)


def summaries(profile: Profile, signatures: Signatures) -> np.ndarray:
    """(images, 2 · axes) float32: the mean and spread of each image's points. They need no training."""
    weights = signatures.regions[:, WEIGHT].astype(np.float32)
    return _statistics(points_of(profile, signatures), weights, signatures.offsets)


class Embedding(NamedTuple):
    """The trained maps, all float32.

    words:             (axes, WORDS).
    projection, shift: (features, DIMENSIONS) and (DIMENSIONS,), which give the colour part.
    meaning:           (blocks, the vector's width + 1, DIMENSIONS): the matrix, and in its last row the shift, that
                       gives each block of the meaning part from a vector of length 1.
    """

    words: np.ndarray
    softness: float
    projection: np.ndarray
    shift: np.ndarray
    meaning: np.ndarray = _NONE

    @property
    def dimensions(self) -> int:
        return DIMENSIONS * (1 + len(self.meaning))

    def scaled(self, colour: float, meaning: float) -> "Embedding":
        return self._replace(
            projection=self.projection * colour, shift=self.shift * colour, meaning=self.meaning * meaning
        )

    def features(self, profile: Profile, signatures: Signatures) -> np.ndarray:
        """(images, WORDS + 2 · axes + the profile's features) float32."""
        regions = points_of(profile, signatures), signatures.regions[:, WEIGHT].astype(np.float32), signatures.offsets
        pooled = _pool(*regions, self.words, float(self.softness))
        return np.concatenate([pooled, _statistics(*regions), profile.features(signatures)], axis=1, dtype=np.float32)

    def vectors(self, profile: Profile, signatures: Signatures) -> np.ndarray:
        """(images, dimensions) float32. A query may lack its regions or its vector, and that part is then zero."""
        out = np.zeros((signatures.images, self.dimensions), np.float32)
        if len(signatures.regions):
            out[:, :DIMENSIONS] = _project(self.features(profile, signatures), self.projection, self.shift)
        if len(self.meaning) and VECTOR in signatures.extras:
            units = directions(signatures.extras[VECTOR])
            out[:, DIMENSIONS:] = np.hstack([_project(units, block[:-1], block[-1]) for block in self.meaning])
        return out
