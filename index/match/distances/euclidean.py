"""Euclidean costs on chosen values. On means and standard deviations, that is Fréchet's for diagonal Gaussians."""

from typing import Any

import numpy as np

from regionmatch.index.match.costs import CostContext, Distance, Fill
from regionmatch.index.match.signatures import VALUES
from regionmatch.index.runtime import LANES, inline, kernel, load, multiply_add, padded, splat, sqrt, store

_TILE = 64  # Stored regions turned into float32 at a time; they stay in the first-level cache.


@inline
def _add(squares: Any, wanted: Any, tile: np.ndarray, at: int) -> Any:
    step = wanted - splat(tile[np.uint64(at)])
    return multiply_add(step, step, squares)


@kernel
def fill_euclidean(
    query: np.ndarray, columns: np.ndarray, regions: np.ndarray, knee: np.float32, out: np.ndarray
) -> None:
    """out[j, i] = d, or d/(d + knee) if knee > 0, with d = ‖regions[j, columns] − query[:, i]‖.

    query is float32 (columns, padded regions). Eight stored regions share each load of it. On 8-bit values every
    partial sum is an exact integer, so all machines agree to the bit.
    """
    count, width = regions.shape
    lanes = query.shape[1]
    flat = regions.reshape(-1)
    tile = np.zeros(_TILE * width, np.float32)
    for first in range(0, count, _TILE):
        rows = min(_TILE, count - first)
        part = flat[first * width : (first + rows) * width]
        for index in range(len(part)):
            tile[index] = part[index]
        for row in range(0, rows, 8):
            for lane in range(0, lanes, LANES):
                a = b = c = d = e = f = g = h = splat(0.0)
                for index in range(len(columns)):
                    wanted, at = load(query, index * lanes + lane), row * width + columns[index]
                    a, b = _add(a, wanted, tile, at), _add(b, wanted, tile, at + width)
                    c, d = _add(c, wanted, tile, at + 2 * width), _add(d, wanted, tile, at + 3 * width)
                    e, f = _add(e, wanted, tile, at + 4 * width), _add(f, wanted, tile, at + 5 * width)
                    g, h = _add(g, wanted, tile, at + 6 * width), _add(h, wanted, tile, at + 7 * width)
                for offset in range(min(8, rows - row)):
                    cost = sqrt(a)
                    if knee > 0:
                        cost = cost / (cost + splat(knee))
                    store(out, (first + row + offset) * lanes + lane, cost)
                    a, b, c, d, e, f, g = b, c, d, e, f, g, h


def saturating(knee: float) -> Distance:
    """The distance d/(d + knee), with d Euclidean on the values that count, in stored units. A knee of 0 gives d."""

    def distance(query: np.ndarray, context: CostContext) -> Fill:
        columns = context.columns + VALUES
        across = np.zeros((len(columns), padded(len(query))), np.float32)
        across[:, : len(query)] = query[:, columns].T
        return lambda regions, out: fill_euclidean(across, columns, regions, np.float32(knee), out)

    return distance
