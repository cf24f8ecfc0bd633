"""The prefilter's vectors, whose Euclidean distances follow IRM.

An image's features are its regions pooled over a vocabulary of words, the mean and the spread of their values, and what
its profile adds, such as the colour moments. A linear map, which `training` fits to the store, turns them into a short
vector. Queries have a map of their own, so that an image which is near to many others can come early for all of them.
Where a profile has a vector of its own, another map shortens that, and it follows as the meaning part.
"""

from typing import NamedTuple

import numpy as np

from regionmatch.index.match import VALUES, VECTOR, WEIGHT, Signatures, directions
from regionmatch.index.match.distances import fill_euclidean
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import LANES, kernel, load, lowest, minimum, multiply_add, splat, sqrt, store, total

DIMENSIONS = 4 * LANES
_NONE = np.empty((0, 0, DIMENSIONS), np.float32)


@kernel
def _statistics(points: np.ndarray, regions: np.ndarray, offsets: np.ndarray, out: np.ndarray, first: int) -> None:
    """From column `first` of `out` on: the weighted mean of each image's points, and then their standard deviation."""
    axes, weights = points.shape[1], regions[:, WEIGHT]
    sums = np.empty((2, axes))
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
            out[image, first + axis] = mean
            out[image, first + axes + axis] = np.sqrt(max(sums[1, axis] / whole - mean * mean, 0.0))


@kernel
def _features(
    points: np.ndarray, regions: np.ndarray, offsets: np.ndarray, words: np.ndarray, soft: float, own: np.ndarray
) -> np.ndarray:
    """For each image: a value for each word, then its `_statistics`, and then its row of `own`.

    A word's value is √(Σ weight · a/‖a‖), where a region's a is about exp(−distance/soft) for each word.
    points is float32 (regions, axes), and words (axes, words).
    """
    count, weights, others = words.shape[1], regions[:, WEIGHT], words.shape[1] + 2 * len(words)
    pooled = np.zeros((len(offsets) - 1, others + own.shape[1]), np.float32)
    _statistics(points, regions, offsets, pooled, count)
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
                at = image * pooled.shape[1] + word
                store(pooled, at, multiply_add(load(shares, region * count + word), scale, load(pooled, at)))
        for at in range(image * pooled.shape[1], image * pooled.shape[1] + count, LANES):
            store(pooled, at, sqrt(load(pooled, at)))
        for at in range(own.shape[1]):
            pooled[image, others + at] = own[image, at]
    return pooled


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
    points = points_of(profile, signatures)
    out = np.empty((signatures.images, 2 * points.shape[1]), np.float32)
    _statistics(points, signatures.regions, signatures.offsets, out, 0)
    return out


def features_of(profile: Profile, signatures: Signatures, words: np.ndarray, softness: float) -> np.ndarray:
    """(images, words + 2 · axes + the profile's features) float32."""
    own = np.ascontiguousarray(profile.features(signatures), np.float32)
    return _features(points_of(profile, signatures), signatures.regions, signatures.offsets, words, softness, own)


class Embedding(NamedTuple):
    """The trained maps, all float32.

    words:                         (axes, words).
    projection, shift:             (features, DIMENSIONS) and (DIMENSIONS,), which give a stored image's colour part.
    query_projection, query_shift: the same for a query.
    meaning:                       (blocks, the vector's width + 1, DIMENSIONS): the matrix, and in its last row the
                                   shift, that gives each block of the meaning part from a vector of length 1.
    """

    words: np.ndarray
    softness: float
    projection: np.ndarray
    shift: np.ndarray
    query_projection: np.ndarray
    query_shift: np.ndarray
    meaning: np.ndarray = _NONE

    @property
    def dimensions(self) -> int:
        return DIMENSIONS * (1 + len(self.meaning))

    def for_queries(self) -> "Embedding":
        """The embedding whose `vectors` are those of queries."""
        return self._replace(projection=self.query_projection, shift=self.query_shift)

    def turned(self, turns: np.ndarray) -> "Embedding":
        """The embedding whose vectors have each block multiplied by its matrix in `turns`."""
        colour = self.projection, self.shift, self.query_projection, self.query_shift
        stored, shift, asked, asked_shift = (it @ turns[0] for it in colour)
        return Embedding(self.words, self.softness, stored, shift, asked, asked_shift, self.meaning @ turns[1:])

    def vectors(self, profile: Profile, signatures: Signatures) -> np.ndarray:
        """(images, dimensions) float32. A query may lack its regions or its vector, and that part is then zero."""
        if len(signatures.regions):
            features = features_of(profile, signatures, self.words, self.softness)
            colour = _project(features, self.projection, self.shift)
        else:
            colour = np.zeros((signatures.images, DIMENSIONS), np.float32)
        if not len(self.meaning):
            return colour
        if VECTOR not in signatures.extras:
            return np.pad(colour, ((0, 0), (0, self.dimensions - DIMENSIONS)))
        units = directions(signatures.extras[VECTOR])
        return np.concatenate([colour, *(_project(units, block[:-1], block[-1]) for block in self.meaning)], axis=1)
