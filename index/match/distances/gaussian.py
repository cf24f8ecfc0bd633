"""The seven distances between Gaussian regions of Vergés-Llahí and Sanfeliu (2005).

A region's values are its mean (3) and the upper triangle of its covariance, row by row (6). Sums are taken in float64:
in float32, nearly singular covariances and nearly equal regions lose most of their digits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from regionmatch.index.match.costs import CostContext, Distance, Fill
from regionmatch.index.match.distances.euclidean import saturating
from regionmatch.index.match.signatures import VALUES
from regionmatch.index.runtime import LANES, inline, kernel, load, minimum, splat, sqrt, store, where_less, with_lane

Vector = tuple[float, float, float]
Symmetric = tuple[float, float, float, float, float, float]

_TILE = 64  # Stored regions described at a time; they stay in the first-level cache.
_TERMS = 17


class Gaussian(NamedTuple):
    """A region, with what is worth computing only once: Σ⁻¹, det Σ and its root."""

    mean: Vector
    covariance: Symmetric
    inverse: Symmetric
    determinant: float
    volume: float


@inline
def _invert(s: Symmetric) -> tuple[Symmetric, float]:
    """S⁻¹ and det S."""
    a, b, c, d, e, f = s
    first, second, third = d * f - e * e, c * e - b * f, b * e - c * d
    determinant = a * first + b * second + c * third
    r = 1 / determinant
    inverse = first * r, second * r, third * r, (a * f - c * c) * r, (b * c - a * e) * r, (a * d - b * b) * r
    return inverse, determinant


@inline
def _add(s: Symmetric, t: Symmetric, k: float) -> Symmetric:
    """S + k·T."""
    return s[0] + k * t[0], s[1] + k * t[1], s[2] + k * t[2], s[3] + k * t[3], s[4] + k * t[4], s[5] + k * t[5]


@inline
def _dot(s: Symmetric, t: Symmetric) -> float:
    """tr S·T."""
    return s[0] * t[0] + s[3] * t[3] + s[5] * t[5] + 2 * (s[1] * t[1] + s[2] * t[2] + s[4] * t[4])


@inline
def _trace(s: Symmetric) -> float:
    return s[0] + s[3] + s[5]


@inline
def _gap(x: Gaussian, y: Gaussian) -> Symmetric:
    """Δ·Δᵀ, with Δ the difference of the means. Its trace is ‖Δ‖², and its product with S is Δᵀ·S·Δ."""
    u, v, w = x.mean[0] - y.mean[0], x.mean[1] - y.mean[1], x.mean[2] - y.mean[2]
    return u * u, u * v, u * w, v * v, v * w, w * w


def euclidean(x: Gaussian, y: Gaussian) -> float:
    """D² = ‖Δ‖²."""
    return _trace(_gap(x, y))


def mahalanobis(x: Gaussian, y: Gaussian) -> float:
    """D² = Δᵀ·½(Σx⁻¹ + Σy⁻¹)·Δ."""
    return _dot(_gap(x, y), _add(x.inverse, y.inverse, 1.0)) / 2


def frobenius(x: Gaussian, y: Gaussian) -> float:
    """D² = ‖Δ‖² + ‖Σx − Σy‖²."""
    change = _add(x.covariance, y.covariance, -1.0)
    return _trace(_gap(x, y)) + _dot(change, change)


def bhattacharyya(x: Gaussian, y: Gaussian) -> float:
    """D² = ½Δᵀ(Σx + Σy)⁻¹Δ. The paper leaves out the term in the determinants."""
    return _dot(_gap(x, y), _invert(_add(x.covariance, y.covariance, 1.0))[0]) / 2


def kullback_leibler(x: Gaussian, y: Gaussian) -> float:
    """D² = ‖Δ‖² + ½(tr Σy⁻¹Σx + tr Σx⁻¹Σy − 6), as ½ tr (Σx − Σy)(Σy⁻¹ − Σx⁻¹), which is 0 for equal regions."""
    return _trace(_gap(x, y)) + _dot(_add(x.covariance, y.covariance, -1.0), _add(y.inverse, x.inverse, -1.0)) / 2


def jensen_shannon(x: Gaussian, y: Gaussian) -> float:
    """D² = ‖Δ‖² + 3: the paper's two traces add up to the dimension, whatever the covariances."""
    return _trace(_gap(x, y)) + 3


@inline
def _describe(regions: np.ndarray, tile: np.ndarray) -> None:
    """Write the terms of each region's `Gaussian` down a column of the flat (_TERMS, _TILE) `tile`."""
    for row in range(len(regions)):
        for term in range(9):
            tile[np.uint64(term * _TILE + row)] = regions[row, VALUES + term]
    for row in range(len(regions)):
        inverse, determinant = _invert(_symmetric(tile, 3, row))
        for term in range(6):
            tile[np.uint64((9 + term) * _TILE + row)] = inverse[term]
        tile[np.uint64(15 * _TILE + row)], tile[np.uint64(16 * _TILE + row)] = determinant, np.sqrt(determinant)


@inline
def _vector(tile: np.ndarray, term: int, row: int) -> Vector:
    at = term * _TILE + row
    return tile[np.uint64(at)], tile[np.uint64(at + _TILE)], tile[np.uint64(at + 2 * _TILE)]


@inline
def _symmetric(tile: np.ndarray, term: int, row: int) -> Symmetric:
    return _vector(tile, term, row) + _vector(tile, term + 3, row)


@inline
def _gaussian(tile: np.ndarray, row: int) -> Gaussian:
    _, determinant, volume = _vector(tile, 14, row)
    return Gaussian(_vector(tile, 0, row), _symmetric(tile, 3, row), _symmetric(tile, 9, row), determinant, volume)


def frechet(x: Gaussian, tile: np.ndarray, rough: np.ndarray, exact: np.ndarray, out: np.ndarray) -> None:
    """D² = ‖Δ‖² + tr Σx + tr Σy − 2t, with t = tr (ΣxΣy)^½, for each region y of a tile.

    t² = I₁ + 2u and u² = I₂ + 2t√I₃, where I₁, I₂ and I₃ are the invariants of ΣxΣy. Two Newton steps solve that. They
    start from an upper bound whose error is at most D²/2, so a small distance keeps its relative accuracy. Roots and
    quotients are taken in float32, and the second step's residual in float64. The work is split into three short
    loops, so that the processor can work on other regions while it waits for a root.
    """
    for row in range(len(out)):
        y = _gaussian(tile, row)
        rough[0, row] = exact[0, row] = (_trace(x.covariance) + _trace(y.covariance)) / 2
        rough[1, row] = exact[1, row] = _dot(x.covariance, y.covariance)
        rough[2, row] = exact[2, row] = _dot(x.inverse, y.inverse) * (x.determinant * y.determinant)
        rough[3, row] = exact[3, row] = x.volume * y.volume
        change = _add(x.covariance, y.covariance, -1.0)
        exact[4, row], exact[5, row] = _trace(_gap(x, y)), _dot(change, change)
    for at in range(0, len(out), LANES):
        first, second, volume = load(rough, _TILE + at), load(rough, 2 * _TILE + at), load(rough, 3 * _TILE + at)
        t = minimum(load(rough, at), sqrt(splat(3.0) * first))
        u = sqrt(second + (t + t) * volume)
        root = sqrt(first + u + u)
        t = root + (root - t) * volume / (root * u - volume)
        u = sqrt(second + (t + t) * volume)
        store(rough, at, t)
        store(rough, _TILE + at, u)
        store(rough, 2 * _TILE + at, splat(0.5) / (t * u - volume))
    for row in range(len(out)):
        near, middle = np.float64(rough[0, row]), np.float64(rough[1, row])
        residual = middle * (exact[1, row] + middle - near * near) + exact[2, row] + 2 * near * exact[3, row]
        shapes = 2 * (exact[0, row] - near - residual * rough[2, row])
        out[row] = exact[4, row] + (shapes if exact[5, row] > 0 else 0.0)


@inline
def _write_roots(squares: np.ndarray, out: np.ndarray) -> None:
    """out[j, i] = √squares[i, j], from a flat (columns, _TILE) array. Rounding may have left a square below 0."""
    for row in range(len(out)):
        for lane in range(0, out.shape[1], LANES):
            square = splat(0.0)
            for step in range(LANES):
                square = with_lane(square, step, splat(squares[np.uint64((lane + step) * _TILE + row)]))
            store(out, row * out.shape[1] + lane, sqrt(where_less(splat(0.0), square, square, splat(0.0))))


def _between(square: Callable[..., float | None], by_tile: bool = False) -> Distance:
    """Make a distance from its square. `square` takes two `Gaussian`s or, with `by_tile`, the arguments of `frechet`.

    A query that has only mean colours, as a palette has, is matched on those.
    """
    register_jitable(forceinline=True, error_model="numpy")(square)

    def fill(query: np.ndarray, regions: np.ndarray, out: np.ndarray) -> None:
        """out[j, i] = D(query[i], regions[j]), with the stored regions side by side in the processor's vectors."""
        wanted = np.empty((-(-len(query) // _TILE), _TERMS * _TILE))
        for part in range(len(wanted)):
            _describe(query[part * _TILE : (part + 1) * _TILE], wanted[part])
        tile, costs = np.empty(_TERMS * _TILE), np.zeros((out.shape[1], _TILE), np.float32)
        rough, exact = np.ones((4, _TILE), np.float32), np.empty((6, _TILE))
        for first in range(0, len(regions), _TILE):
            stored = regions[first : first + _TILE]
            _describe(stored, tile)
            for column in range(len(query)):
                x = _gaussian(wanted[column // _TILE], column % _TILE)
                if by_tile:
                    square(x, tile, rough, exact, costs[column, : len(stored)])
                else:
                    for row in range(len(stored)):
                        costs[column, row] = square(x, _gaussian(tile, row))
            _write_roots(costs.reshape(-1), out[first : first + _TILE])

    # Numba names its cache files after `__qualname__`, so each distance needs its own.
    fill.__qualname__ = f"fill_{square.__name__}"
    compiled = kernel(fill)

    def distance(query: np.ndarray, context: CostContext) -> Fill:
        if len(context.columns) < 9:
            return saturating(0)(query, context)
        query = np.array(query, np.float32)
        return lambda regions, out: compiled(query, regions, out)

    return distance


GAUSSIAN_DISTANCES = {
    "frechet": _between(frechet, by_tile=True),
    "euclidean": _between(euclidean),
    "mahalanobis": _between(mahalanobis),
    "frobenius": _between(frobenius),
    "bhattacharyya": _between(bhattacharyya),
    "kl": _between(kullback_leibler),
    "jensen-shannon": _between(jensen_shannon),
}
