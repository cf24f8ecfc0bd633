"""Euclidean costs on chosen values. On means and standard deviations, that is Fréchet's for diagonal Gaussians."""

import numpy as np

from regionmatch.index.kernels import kernel
from regionmatch.index.lanes import LANES, load, multiply_add, padded, splat, sqrt, store
from regionmatch.index.match.costs import Distance, Fill, Setting
from regionmatch.index.signatures import VALUES

_TILE = 64  # Stored regions turned into float32 at a time; they stay in the first-level cache.


@kernel
def fill_euclidean(
    query: np.ndarray, columns: np.ndarray, regions: np.ndarray, knee: np.float32, out: np.ndarray
) -> None:
    """out[j, i] = d, or d/(d + knee) if knee > 0, with d = ‖regions[j, columns] − query[:, i]‖.

    query is float32 (columns, padded regions). Four stored regions share each load of it. On 8-bit values every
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
        for row in range(0, rows, 4):
            for lane in range(0, lanes, LANES):
                a = b = c = d = splat(0.0)
                for index in range(len(columns)):
                    wanted = load(query, index * lanes + lane)
                    at = row * width + columns[index]
                    step = wanted - splat(tile[np.uint64(at)])
                    a = multiply_add(step, step, a)
                    step = wanted - splat(tile[np.uint64(at + width)])
                    b = multiply_add(step, step, b)
                    step = wanted - splat(tile[np.uint64(at + 2 * width)])
                    c = multiply_add(step, step, c)
                    step = wanted - splat(tile[np.uint64(at + 3 * width)])
                    d = multiply_add(step, step, d)
                for offset in range(min(4, rows - row)):
                    cost = sqrt(a)
                    if knee > 0:
                        cost = cost / (cost + splat(knee))
                    store(out, (first + row + offset) * lanes + lane, cost)
                    a, b, c = b, c, d


def saturating(knee: float) -> Distance:
    """The distance d/(d + knee), with d Euclidean on the values that count, in stored units. A knee of 0 gives d."""

    def distance(query: np.ndarray, setting: Setting) -> Fill:
        columns = setting.columns + VALUES
        across = np.zeros((len(columns), padded(len(query))), np.float32)
        across[:, : len(query)] = query[:, columns].T
        return lambda regions, out: fill_euclidean(across, columns, regions, np.float32(knee), out)

    return distance
