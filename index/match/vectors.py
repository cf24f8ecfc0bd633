"""Whole images' vectors: storing them in 8 bits, their cosine distance, and joining that with the regions'."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regionmatch.index.match.scorer import UNPRUNED, Flows, RegionScorer
from regionmatch.index.match.signatures import Block, Signatures
from regionmatch.index.runtime import kernel

VECTOR = "vector"
"""The name of the extra that holds an image's vector."""

FURTHEST_PART = 0.7
"""For a part, a cosine distance beyond this counts as this.

An image's vector says whether the part is its subject. If it is not, the part may still be a small thing in the image,
and only the regions can tell.
"""


def quantised(vectors: np.ndarray) -> np.ndarray:
    """(n, width) int8: each vector, scaled so that its largest value is ±127. Only its direction counts."""
    largest = np.abs(vectors).max(axis=1, keepdims=True, initial=0)
    return np.rint(vectors / np.where(largest > 0, largest, 1) * 127).astype(np.int8)


def directions(vectors: np.ndarray) -> np.ndarray:
    """Stored vectors as float32, of length 1."""
    floats = vectors.astype(np.float32)
    return floats / np.sqrt(np.einsum("ij,ij->i", floats, floats).clip(1))[:, None]


def _vector_share(apart: np.ndarray, weight: float) -> np.ndarray:
    eighth = np.square(np.square(np.square(apart)))
    return np.float32(1 - weight) * (apart / 4 + np.float32(0.8) * eighth / (eighth + np.float32(0.02)))


def joined(apart: np.ndarray, regions: np.ndarray, weight: float) -> np.ndarray:
    """(1 − weight) · (g/4 + 0.8 g⁸/(g⁸ + 0.02)) + weight · d, from cosine distances g and the regions' distances d.

    The first term is steep only from 0.5 to 0.75, where one kind of thing ends. So colour decides among things of one
    kind, such as shirts, and among unrelated things, but seldom between the two.
    """
    return _vector_share(apart, weight) + np.float32(weight) * regions


@kernel
def cosine_distances(query: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(n,) float32: 1 − cos between an int8 query (width,) and vectors (n, width). The sums are exact."""
    out, own = np.empty(len(vectors), np.float32), 0
    for at in range(len(query)):
        own += np.int64(query[at]) * query[at]
    for row in range(len(vectors)):
        vector, product, square = vectors[row], np.int32(0), np.int32(0)
        for at in range(len(query)):
            value = np.int32(vector[at])
            product = np.int32(product + np.int32(value * np.int32(query[at])))
            square = np.int32(square + np.int32(value * value))
        out[row] = max(0.0, 1 - product / np.sqrt(max(1.0, np.float64(own) * square)))
    return out


def _apart(queries: Signatures, asking: np.ndarray, block: Signatures, spans: np.ndarray) -> np.ndarray:
    pairs = zip(queries.extras[VECTOR][asking], spans.tolist(), strict=True)
    return np.array([cosine_distances(query, block.extras[VECTOR][start:stop]) for query, (start, stop) in pairs])


def joined_matcher(regions: Callable[..., np.ndarray], weight: float) -> Callable[..., np.ndarray]:
    """The `Matcher` for a colour weight under 1, from one for the regions that takes what is `added`."""

    def match(queries: Signatures, asking: np.ndarray, block: Signatures, spans: np.ndarray, best: Any) -> np.ndarray:
        apart = _apart(queries, asking, block, spans)
        if not weight:
            return apart
        return regions(queries, asking, block, spans, best, _vector_share(np.minimum(apart, 2), weight), weight)

    return match


class VectorScorer:
    """A `Scorer` by the vectors' cosine distance alone. It matches no regions."""

    extras: tuple[str, ...] = (VECTOR,)
    width = 4

    def __init__(self, query: Signatures) -> None:
        self._vector, self._regions = np.array(query.extras[VECTOR][0]), len(query.regions)

    def distances(self, block: Block, best: np.ndarray = UNPRUNED) -> np.ndarray:
        return cosine_distances(self._vector, block.extras[VECTOR])

    def flows(self, image: Signatures) -> Flows:
        distance, nothing = float(self.distances(image)[0]), np.zeros((self._regions, len(image.regions)), np.float32)
        return Flows(distance, nothing, nothing, {VECTOR: distance})


class JoinedScorer:
    """A `Scorer` by `joined`, for a colour weight between 0 and 1. A `part` is matched as `FURTHEST_PART` says."""

    extras: tuple[str, ...] = (VECTOR,)

    def __init__(self, vector: VectorScorer, regions: RegionScorer, weight: float, part: bool = False) -> None:
        self._vector, self.regions, self.weight, self.width = vector, regions, weight, regions.width
        self._furthest, self.in_place = np.float32(FURTHEST_PART if part else 2), regions.in_place

    def added(self, block: Block) -> np.ndarray:
        """What the vector adds to each image's distance, which is this + `weight` · the regions' distance."""
        return _vector_share(np.minimum(self._vector.distances(block), self._furthest), self.weight)

    def distances(self, block: Block, best: np.ndarray = UNPRUNED) -> np.ndarray:
        return self.regions.distances(block, best, (self.added(block), np.float32(self.weight)))

    def flows(self, image: Signatures) -> Flows:
        (distance, weights, costs, _), [added] = self.regions.flows(image), self.added(image)
        weight = np.float32(self.weight)
        return Flows(float(added + weight * np.float32(distance)), weights, costs * weight, {VECTOR: float(added)})
