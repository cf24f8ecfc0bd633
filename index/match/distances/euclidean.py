"""Euclidean costs on chosen values. On means and standard deviations, that is Fréchet's for diagonal Gaussians."""

import platform
from functools import cache, partial

import numpy as np

from regionmatch.index.match.costs import CostContext, Distance, Fill, SiftingFill
from regionmatch.index.match.distances.sieve import sift
from regionmatch.index.match.distances.squares import cost_of, four_squares
from regionmatch.index.match.signatures import VALUES
from regionmatch.index.runtime import LANES, aligned, brief_kernel, floats, kernel, store

_TILE = 64  # Stored regions widened to the query's type at a time; they stay in the first-level cache.
_PAIRED = platform.machine() == "x86_64"  # With NEON, pairs take more instructions than floats, for the same bits.


@kernel
def fill_euclidean(
    query: np.ndarray, columns: np.ndarray, regions: np.ndarray, knee: np.float32, out: np.ndarray
) -> None:
    """out[j, i] = d, or d/(d + knee) if knee > 0, with d = ‖regions[j, columns] − query[:, i]‖.

    `query` and `columns` are as `lay_out` gives them.
    """
    (count, width), each = regions.shape, 2 if query.itemsize == 2 else 1
    lanes, flat, tile = query.shape[1] // each, regions.reshape(-1), np.empty(_TILE * width, query.dtype)
    for first in range(0, count, _TILE):
        rows = min(_TILE, count - first)
        for index in range(rows * width):
            tile[index] = flat[np.uint64(first * width + index)]
        tile[rows * width : (rows + -rows % 4) * width] = 0
        for row in range(0, rows, 4):
            for lane in range(0, lanes, LANES):
                a, b, c, d = four_squares(query, columns, lane, tile, row * width, width)
                for at in range(first + row, first + min(row + 4, rows)):
                    store(out, at * lanes + lane, cost_of(floats(a), knee))
                    a, b, c = b, c, d


@brief_kernel
def lay_out(query: np.ndarray, columns: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some columns of a query's regions in one of the forms of `squares.py`, and the `columns` that go with that.

    `sample` has the form's dtype, which is int16 for pairs.
    """
    each, lanes = 4 // sample.itemsize, -(-len(query) // LANES) * LANES
    firsts = np.empty(len(columns) // each, np.int64)
    out = aligned(len(firsts) * lanes).view(sample.dtype).reshape(len(firsts), -1)
    for index in range(len(out)):
        firsts[index] = columns[index * each]
        for place in range(out.shape[1]):
            region = place >> (each - 1)
            column = columns[index * each + place - region * each]
            out[index, place] = query[region, column] if region < len(query) else 0
    return out, firsts


@cache
def layout_of(dtype: np.dtype, columns: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The `columns` and `sample` with which to `lay_out` some values of regions."""
    paired = _PAIRED and dtype == np.uint8 and tuple(at + 1 for at in columns[::2]) == columns[1::2]
    return np.array(columns) + VALUES, np.empty(0, np.int16 if paired else np.float32)


def _fill(query: np.ndarray, columns: np.ndarray, knee: np.float32, regions: np.ndarray, out: np.ndarray) -> None:
    fill_euclidean(query, columns, regions, knee, out)


def saturating(knee: float) -> Distance:
    """The distance d/(d + knee), with d Euclidean on the values that count, in stored units. A knee of 0 gives d."""
    bend = np.float32(knee)

    def distance(query: np.ndarray, context: CostContext) -> Fill:
        laid_out = *lay_out(query, *layout_of(query.dtype, tuple(context.columns.tolist()))), bend
        fill = partial(_fill, *laid_out)
        return SiftingFill(fill, partial(sift, *laid_out, query.shape[1])) if query.dtype == np.uint8 else fill

    return distance
