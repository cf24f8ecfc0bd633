"""Telling from a query's candidates whether it needs more of them. This file does not load faiss."""

import numpy as np

TOP = 10
"""Recall is that of this many nearest images."""

_STALL = 0.02  # Among ordinary images, the last third of the candidates takes up 0.07 to 0.2 of the estimates' rise.
_FIRST_STALL = 100
_LEAST_RISE = 0.15  # Of the last estimate. Among ordinary images, the rise from the tenth is 0.3 of it or more.
_LATEST, _LATEST_MEAN = 2 / 3, 1 / 4  # Of the candidates.
_EARLY_MEAN = 1 / 7

WATCHED = 2 * TOP
"""`come_early` looks at the places of this many nearest candidates."""


def stalled(estimates: np.ndarray, places: np.ndarray | int) -> np.ndarray:
    """Whether the prefilter's ascending estimates have stopped rising at some places, as they do inside a crowd."""
    here = estimates[places]
    return (here - estimates[places * 2 // 3] <= _STALL * (here - estimates[TOP])) & (places >= _FIRST_STALL)


def is_crowded(estimates: np.ndarray) -> np.ndarray:
    """Along the last axis: whether the prefilter can hardly tell its candidates apart, or they end in a crowd."""
    estimates = estimates.T
    return (estimates[-1] - estimates[TOP] <= _LEAST_RISE * estimates[-1]) | stalled(estimates, len(estimates) - 1)


def is_enough(estimates: np.ndarray, distances: np.ndarray) -> bool:
    """Whether the nearest images are unlikely to lie beyond some candidates, which are in the prefilter's order.

    They may if the nearest candidates come late, for then the order suits this query badly. They may also if the
    prefilter can hardly tell the candidates apart, or if they end in a crowd, which hides what is behind it.
    """
    places = np.flatnonzero(distances <= np.partition(distances, TOP - 1)[TOP - 1])[:TOP].tolist()
    late = places[-1] >= _LATEST * len(distances) or sum(places) >= _LATEST_MEAN * TOP * len(distances)
    return not (late or is_crowded(estimates))


def come_early(distances: np.ndarray, watched: int = WATCHED) -> np.ndarray:
    """A stricter test that the nearest candidates do not come late, along the last axis.

    It holds for any number of candidates, and for a filter that allows only images unlike the query. The prefilter
    orders those less well than the near ones that it was calibrated on.
    """
    count = distances.shape[-1]
    near = distances <= np.partition(distances, watched - 1)[..., watched - 1 : watched]
    total = near.sum(axis=-1)
    return ~near[..., int(_LATEST * count) :].any(axis=-1) & (near @ np.arange(count) <= _EARLY_MEAN * count * total)
