"""Gaussian mixtures that choose their own number of components (Figueiredo and Jain, 2002).

The points lie in a float32 *table*, (blocks, rows, LANES). Its rows are the three coordinates, how often each point
occurs, its anchor, and then each component's density at it, divided by 2^anchor. An anchor follows its point's largest
density, so that float32 neither overflows nor loses an outlier. Updating a component recomputes only its own row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.encode.papers.exponential import LIMIT, exp2, log2
from regionmatch.index.runtime import (
    LANES,
    first_equal,
    inline,
    kernel,
    load,
    minimum,
    padded,
    splat,
    store,
    total,
    where_less,
)

FREE = 9
"""N, the parameters of one component: three in its mean and six in its covariance."""

_COUNT, _ANCHOR, _DENSITY = 3, 4, 5
_DRIFT = 2 ** (LIMIT / 2)  # How far a point's density may stray from its anchor.
_SWEEPS = 1000  # At most, for one number of components.


class Mixture(NamedTuple):
    """`weights` (k,), `means` (k, 3), `covariances` (k, 3, 3), its `cost` in nats, and each point's likeliest label."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    cost: float
    labels: np.ndarray


@kernel
def _set_shape(shape: np.ndarray, mean: np.ndarray, s: np.ndarray, ridge: float) -> None:
    """Write the mean, the triangle W and the peak for which log₂ density = peak − ‖W(x − mean)‖².

    W comes from the Cholesky factor of the covariance `s`, whose pivots only rounding can take below the ridge.
    """
    a = math.sqrt(max(s[0, 0], ridge))
    b, d = s[1, 0] / a, s[2, 0] / a
    c = math.sqrt(max(s[1, 1] - b * b, ridge))
    e = (s[2, 1] - b * d) / c
    f = math.sqrt(max(s[2, 2] - d * d - e * e, ridge))
    for at, value in enumerate((1 / a, -b / (a * c), 1 / c, (b * e - c * d) / (a * c * f), -e / (c * f), 1 / f)):
        shape[3 + at] = value * math.sqrt(0.5 / math.log(2))
    shape[0], shape[1], shape[2] = mean[0], mean[1], mean[2]
    shape[9] = -math.log2(a * c * f * (2 * math.pi) ** 1.5)


@inline
def _offsets(table: np.ndarray, at: int, shapes: np.ndarray, m: int) -> tuple[Any, Any, Any]:
    """The points of the block that starts at flat index `at`, less the mean of component m."""
    x, y, z = load(table, at), load(table, at + LANES), load(table, at + 2 * LANES)
    return x - splat(shapes[m, 0]), y - splat(shapes[m, 1]), z - splat(shapes[m, 2])


@inline
def _log_density(table: np.ndarray, at: int, shapes: np.ndarray, m: int) -> Any:
    x, y, z = _offsets(table, at, shapes, m)
    u = x * splat(shapes[m, 3])
    v = x * splat(shapes[m, 4]) + y * splat(shapes[m, 5])
    w = x * splat(shapes[m, 6]) + y * splat(shapes[m, 7]) + z * splat(shapes[m, 8])
    return splat(shapes[m, 9]) - (u * u + v * v + w * w)


@inline
def _write_density(table: np.ndarray, at: int, shapes: np.ndarray, m: int) -> None:
    anchored = _log_density(table, at, shapes, m) - load(table, at + _ANCHOR * LANES)
    store(table, at + (_DENSITY + m) * LANES, exp2(anchored))


@kernel
def _anchor(table: np.ndarray, at: int, shapes: np.ndarray) -> None:
    """Anchor a block's points at their largest log₂ densities, and write all their densities again."""
    least = splat(np.inf)
    for m in range(len(shapes)):
        least = minimum(splat(0.0) - _log_density(table, at, shapes, m), least)
    store(table, at + _ANCHOR * LANES, splat(0.0) - least)
    for m in range(len(shapes)):
        _write_density(table, at, shapes, m)


@inline
def _mixed(table: np.ndarray, at: int, shapes: np.ndarray, shares: np.ndarray) -> Any:
    """Σ weight · density for a block, of points. If that has drifted too far from the anchor, anchor them again."""
    for again in range(2):
        mixed = splat(0.0)
        for m in range(len(shares)):
            mixed = mixed + splat(shares[m]) * load(table, at + (_DENSITY + m) * LANES)
        held = where_less(mixed, splat(_DRIFT), where_less(splat(1 / _DRIFT), mixed, mixed, splat(0.0)), splat(0.0))
        if again or first_equal(held, splat(0.0)) == LANES:
            break
        _anchor(table, at, shapes)
    return mixed


@kernel
def _gather(table: np.ndarray, shapes: np.ndarray, shares: np.ndarray, m: int, sums: np.ndarray) -> None:
    """`sums` (4, 4), below its diagonal = Σ responsibility of m · vvᵀ, with v = (1, point − mean of m)."""
    n = sx = sy = sz = xx = xy = xz = yy = yz = zz = splat(0.0)
    for at in range(0, table.size, table.shape[1] * LANES):
        mixed = _mixed(table, at, shapes, shares)
        r = load(table, at + _COUNT * LANES) * load(table, at + (_DENSITY + m) * LANES) / mixed
        x, y, z = _offsets(table, at, shapes, m)
        rx, ry, rz = r * x, r * y, r * z
        n, sx, sy, sz = n + r, sx + rx, sy + ry, sz + rz
        xx, xy, xz, yy, yz, zz = xx + rx * x, xy + rx * y, xz + rx * z, yy + ry * y, yz + ry * z, zz + rz * z
    sums[0, 0], sums[1, 0], sums[2, 0], sums[3, 0] = total(n), total(sx), total(sy), total(sz)
    sums[1, 1], sums[2, 1], sums[3, 1] = total(xx), total(xy), total(xz)
    sums[2, 2], sums[3, 2], sums[3, 3] = total(yy), total(yz), total(zz)


@kernel
def _cost(table: np.ndarray, shapes: np.ndarray, shares: np.ndarray, points: float) -> float:
    """−log L + (N/2) Σ log αₘ + ((N + 1)/2) k log n."""
    bits = 0.0
    for at in range(0, table.size, table.shape[1] * LANES):
        mixed = _mixed(table, at, shapes, shares)
        bits += total((log2(mixed) + load(table, at + _ANCHOR * LANES)) * load(table, at + _COUNT * LANES))
    cost = (FREE + 1) / 2 * len(shares) * math.log(points) - bits * math.log(2)
    for share in shares:
        cost += FREE / 2 * math.log(share)
    return cost


@inline
def _reweigh(shares: np.ndarray, m: int, share: float) -> None:
    shares[m] = share
    whole = 0.0
    for other in shares:
        whole += other
    for index in range(len(shares)):
        shares[index] /= whole


@kernel
def _drop(table: np.ndarray, shapes: np.ndarray, shares: np.ndarray, covariances: np.ndarray, m: int) -> None:
    """Remove component m by moving the later ones down. The caller must then shorten its arrays by one."""
    _reweigh(shares, m, 0.0)
    for later in range(m, len(shares) - 1):
        shares[later] = shares[later + 1]
        for index in range(10):
            shapes[later, index] = shapes[later + 1, index]
        for index in range(9):
            covariances[later, index // 3, index % 3] = covariances[later + 1, index // 3, index % 3]
        for at in range((_DENSITY + later) * LANES, table.size, table.shape[1] * LANES):
            store(table, at, load(table, at + LANES))


@kernel
def _converge(
    table: np.ndarray,
    shapes: np.ndarray,
    shares: np.ndarray,
    covariances: np.ndarray,
    points: float,
    ridge: float,
    tolerance: float,
) -> tuple[int, float]:
    """Update one component at a time, in place, until the cost settles. Gives how many are left, and the cost.

    shapes is float32 (k, 10), shares float32 (k,) and covariances float64 (k, 3, 3).
    """
    sums, mean, cost = np.zeros((4, 4)), np.empty(3), np.inf
    for _ in range(_SWEEPS):
        m, before = 0, len(shares)
        while m < len(shares):
            _gather(table, shapes, shares, m, sums)
            surplus = sums[0, 0] * shares[m] - FREE / 2
            if surplus <= 0 and len(shares) > 1:
                _drop(table, shapes, shares, covariances, m)
                shapes, shares = shapes[:-1], shares[:-1]
                continue
            _reweigh(shares, m, surplus / max(points - len(shares) * FREE / 2, surplus) if surplus > 0 else 1.0)
            for i in range(3):
                step = sums[i + 1, 0] / sums[0, 0]
                mean[i] = shapes[m, i] + step
                for j in range(i + 1):
                    spread = (sums[i + 1, j + 1] - step * sums[j + 1, 0]) / sums[0, 0] + (ridge if i == j else 0.0)
                    covariances[m, i, j] = covariances[m, j, i] = spread
            _set_shape(shapes[m], mean, covariances[m], ridge)
            for at in range(0, table.size, table.shape[1] * LANES):
                _write_density(table, at, shapes, m)
            m += 1
        previous, cost = cost, _cost(table, shapes, shares, points)
        if len(shares) == before and abs(previous - cost) <= tolerance * abs(cost):
            break
    return len(shares), cost


def _likeliest(table: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return (table[:, _DENSITY : _DENSITY + len(shares)] * shares[:, None]).argmax(axis=1).ravel()


def starting_points(counts: np.ndarray, most: int, seed: int) -> np.ndarray:
    """The indices of up to `most` different points, drawn as often as they occur. NumPy never changes this stream."""
    return np.random.RandomState(seed).choice(len(counts), min(most, len(counts)), False, counts / counts.sum())


def fit_mixture(
    points: np.ndarray, counts: np.ndarray, *, k_min: int, k_max: int, ridge: float, tolerance: float, seed: int
) -> Mixture:
    """The mixture of lowest cost for `points` (n, 3), each of which occurs `counts` (n,) times.

    It converges from `k_max` components, drops the lightest, and converges again, down to `k_min`. Too few points
    for that many components leave fewer. `ridge` is added to each covariance's diagonal.
    """
    whole, starts = float(counts.sum()), starting_points(counts, k_max, seed)
    k, spare = len(starts), padded(len(points)) - len(points)
    table = np.zeros((padded(len(points)) // LANES, _DENSITY + k, LANES), np.float32)
    table[:, :_COUNT] = np.pad(points, ((0, spare), (0, 0)), "edge").reshape(-1, LANES, 3).transpose(0, 2, 1)
    table[:, _COUNT] = np.pad(counts, (0, spare)).reshape(-1, LANES)
    variances = [np.average((axis - np.average(axis, weights=counts)) ** 2, weights=counts) for axis in points.T]
    covariances = np.tile(np.eye(3) * (max(variances) / 10 + ridge), (k, 1, 1))
    shapes, shares = np.empty((k, 10), np.float32), np.full(k, 1 / k, np.float32)
    for shape, start in zip(shapes, starts, strict=True):
        _set_shape(shape, points[start].astype(np.float64), covariances[0], ridge)
    best = None
    while True:
        k, cost = _converge(table, shapes[:k], shares[:k], covariances, whole, ridge, tolerance)
        if best is None or cost < best.cost:
            labels = _likeliest(table, shares[:k])[: len(points)]
            best = Mixture(shares[:k].astype(float), shapes[:k, :3].astype(float), covariances[:k].copy(), cost, labels)
        if k <= k_min:
            return best
        _drop(table, shapes[:k], shares[:k], covariances, int(shares[:k].argmin()))
        k -= 1
