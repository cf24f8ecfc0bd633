"""From pairs to groups, in such a way that a chain of small changes does not join its two ends."""

import numpy as np

from regionmatch.index.encode.papers import root_of
from regionmatch.index.runtime import kernel
from regionmatch.jobs.duplicates.likeness import gap

_MOST_RADIUS = 2.0


@kernel
def _gaps(thumbnails: np.ndarray, tints: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(pairs,) float32, for int32 (pairs, 2)."""
    out = np.empty(len(pairs), np.float32)
    for at in range(len(pairs)):
        out[at] = gap(thumbnails, tints, pairs[at, 0], pairs[at, 1])
    return out


@kernel
def _join(thumbnails: np.ndarray, tints: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(pairs,) bool: the pairs that join two groups, taken in order.

    A group has a leader, and a radius that bounds the summed gaps from it to any member. Two groups join if their
    leaders pass for copies and the radius stays small. The wider group keeps its leader.
    """
    leaders, radii = np.arange(len(thumbnails)).astype(np.uint32), np.zeros(len(thumbnails))
    joined = np.zeros(len(pairs), np.bool_)
    for at in range(len(pairs)):
        a, b = root_of(leaders, np.uint32(pairs[at, 0])), root_of(leaders, np.uint32(pairs[at, 1]))
        if a != b:
            a, b = (a, b) if radii[a] >= radii[b] else (b, a)
            apart = gap(thumbnails, tints, a, b)
            if apart <= 1 and radii[b] + apart <= _MOST_RADIUS:
                leaders[b], radii[a], joined[at] = a, max(radii[a], radii[b] + apart), True
    return joined


def links(thumbnails: np.ndarray, tints: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The pairs that hold groups together, one fewer than a group has images. The closest pairs join first."""
    pairs = pairs[np.argsort(_gaps(thumbnails, tints, pairs), kind="stable")]
    return pairs[_join(thumbnails, tints, pairs)]


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """(count,): a number that each image shares with those linked to it."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    return connected_components(coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count)), False)[1]
