"""Telling from a query's candidates whether it needs more of them. This file does not load faiss."""

import numpy as np

from regionmatch.index.runtime import brief_kernel, inline, kernel
from regionmatch.index.store import least

TOP = 10
"""Recall is that of this many nearest images."""

FEWEST_SCORED = 100
"""The places of fewer candidates say too little."""

_STALL = 0.02  # Among ordinary images, the last third of the candidates takes up 0.07 to 0.2 of the estimates' rise.
_LEAST_RISE = 0.08  # Of the last estimate. Among ordinary images, the rise from the tenth is twice that or more.
_TIMES_LAST, _TIMES_MEAN, _TIMES_CROWD = 1.6, 7.0, 3.0


def watched_among(images: int, filtered: bool) -> int:
    """How many nearest candidates a search watches the places of: 12 up to 70,000 images, and 21 at a million.

    Each must be matched exactly. In a larger store more of them are near copies of each other, which come early or late
    together. Under a filter they may all be unlike the query, and the prefilter orders those less well.
    """
    return round(max(TOP + 2, 1.3 * images**0.2) * (1.6 if filtered else 1))


@inline
def _stalls(estimates: np.ndarray, place: int) -> bool:
    here = estimates[place]
    return place >= FEWEST_SCORED - 1 and here - estimates[place * 2 // 3] <= _STALL * (here - estimates[TOP])


@kernel
def stalled(estimates: np.ndarray) -> np.ndarray:
    """For each of the prefilter's ascending estimates: whether they have stopped rising there, as inside a crowd."""
    out = np.empty(len(estimates), np.bool_)
    for place in range(len(out)):
        out[place] = _stalls(estimates, place)
    return out


@kernel
def is_crowded(estimates: np.ndarray, count: int) -> bool:
    """Whether the prefilter can hardly tell its first `count` candidates apart, or they end in a crowd."""
    last = estimates[count - 1]
    return last - estimates[TOP] <= _LEAST_RISE * last or _stalls(estimates, count - 1)


@brief_kernel
def wanted(estimates: np.ndarray, distances: np.ndarray, watched: int) -> int:
    """How many candidates a query needs, judging by the exact `distances` to its first ones.

    The later the `watched` nearest come, the worse the prefilter's order suits the query. A crowd hides what is behind
    it, so candidates that end in one are never enough.
    """
    limit, count, total, last = distances[least(distances, watched)[-1]], 0, 0, 0
    for place in range(len(distances)):
        if distances[place] <= limit:
            count, total, last = count + 1, total + place + 1, place + 1
    crowd = _TIMES_CROWD * len(distances) if is_crowded(estimates, len(distances)) else 0.0
    return int(max(_TIMES_LAST * last, _TIMES_MEAN * total / count, crowd))


@kernel
def are_enough(estimates: np.ndarray, distances: np.ndarray, watched: int) -> np.ndarray:
    """For each row of both tables: whether that query needs no more candidates than it has `distances` for."""
    out = np.empty(len(distances), np.bool_)
    for query in range(len(out)):
        out[query] = wanted(estimates[query], distances[query], watched) <= distances.shape[1]
    return out
