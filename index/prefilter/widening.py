"""Telling from a query's candidates whether it needs more of them. This file does not load faiss."""

import numpy as np

TOP = 10
"""Recall is that of this many nearest images."""

_STALL = 0.02  # Among ordinary images, the last third of the candidates takes up 0.07 to 0.2 of the estimates' rise.
_FIRST_STALL = 100
_LEAST_RISE = 0.15  # Of the last estimate. Among ordinary images, the rise from the tenth is 0.3 of it or more.
_LATEST, _LATEST_MEAN = 2 / 3, 1 / 4  # Of the candidates.


def stalled(estimates: np.ndarray, places: np.ndarray | int) -> np.ndarray:
    """Whether the prefilter's ascending estimates have stopped rising at some places, as they do inside a crowd."""
    here = estimates[places]
    return (here - estimates[places * 2 // 3] <= _STALL * (here - estimates[TOP])) & (places >= _FIRST_STALL)


def is_enough(estimates: np.ndarray, distances: np.ndarray) -> bool:
    """Whether the nearest images are unlikely to lie beyond some candidates, which are in the prefilter's order.

    They may if the nearest candidates come late, for then the order suits this query badly. They may also if the
    prefilter can hardly tell the candidates apart, or if they end in a crowd, which hides what is behind it.
    """
    places = np.flatnonzero(distances <= np.partition(distances, TOP - 1)[TOP - 1])[:TOP].tolist()
    late = places[-1] >= _LATEST * len(distances) or sum(places) >= _LATEST_MEAN * TOP * len(distances)
    alike = estimates[-1] - estimates[TOP] <= _LEAST_RISE * estimates[-1]
    return not (late or alike or stalled(estimates, len(estimates) - 1))
