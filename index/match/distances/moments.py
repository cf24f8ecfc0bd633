"""The distances between colour moments that Khidher and Ismail (2007) compare."""

import math
from collections.abc import Callable

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.match.costs import CostContext, Distance, Fill
from regionmatch.index.match.signatures import VALUES

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The query's float64 values (columns, 1) and the stored ones (columns, regions) → the distances (regions,)."""

_LEAST_SPREAD = 1e-6  # A moment that varies less over the collection is constant but for rounding.


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """above/below, and 0 where that would divide by 0."""
    return above / np.where(below > 0, below, np.inf)


def euclidean(_: CostContext) -> Measure:
    """√Σ(Q − T)²."""
    return lambda q, t: np.linalg.norm(q - t, axis=0)


def chi_square(_: CostContext) -> Measure:
    """Σ(Q − m)²/m, with m = (Q + T)/2."""
    return lambda q, t: _ratio((q - t) ** 2, 2 * (q + t)).sum(axis=0)


def weighted_mean_variance(context: CostContext) -> Measure:
    """Σ|Q − T|/s, with s each moment's standard deviation over the collection. A constant moment is left out."""
    spread = np.asarray(context.spread(), np.float64)[context.columns, None]
    scale = 1 / np.where(spread > _LEAST_SPREAD, spread, np.inf)
    return lambda q, t: (np.abs(q - t) * scale).sum(axis=0)


def cosine(_: CostContext) -> Measure:
    """1 − Q·T/(‖Q‖‖T‖), as half the squared distance of the unit vectors. Black is at 1 from any other colour."""

    def measure(q: np.ndarray, t: np.ndarray) -> np.ndarray:
        q_length, t_length = np.sqrt(sum(q * q)), np.sqrt(sum(t * t))  # Row by row, so both round alike.
        half = ((_ratio(q, q_length) - _ratio(t, t_length)) ** 2).sum(axis=0) / 2
        return np.where((q_length > 0) == (t_length > 0), half, 1)

    return measure


def minkowski(context: CostContext) -> Measure:
    """(Σ|Q − T|ᵖ)^(1/p), with p after the colon in `minkowski:3`."""
    try:
        p = float(context.argument)
    except ValueError:
        p = math.nan
    if not p >= 0.1:
        raise UsageError(f"minkowski needs a p from 0.1 to inf, as in minkowski:3, not {context.argument!r}")

    def measure(q: np.ndarray, t: np.ndarray) -> np.ndarray:
        gaps = np.abs(q - t)
        largest = gaps.max(axis=0)  # Taken out first, or a large p would underflow.
        return largest * (_ratio(gaps, largest) ** p).sum(axis=0) ** (1 / p)

    return measure


def _between(make: Callable[[CostContext], Measure]) -> Distance:
    def distance(query: np.ndarray, context: CostContext) -> Fill:
        measure, columns = make(context), context.columns + VALUES

        def fill(regions: np.ndarray, out: np.ndarray) -> None:
            stored = regions.T[columns].astype(np.float64)
            out[:] = 0
            for column, values in enumerate(query[:, columns].astype(np.float64)):
                out[:, column] = measure(values[:, None], stored)

        return fill

    return distance


MOMENT_DISTANCES = {
    "euclidean": _between(euclidean),
    "chi-square": _between(chi_square),
    "wmv": _between(weighted_mean_variance),
    "cosine": _between(cosine),
    "minkowski": _between(minkowski),
}
