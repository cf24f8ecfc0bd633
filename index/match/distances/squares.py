"""The inner steps of Euclidean costs, which several kernels share.

A query is float32 (columns, padded regions). For bytes it may be int16 (pairs of columns, 2 · padded regions), so that
one instruction squares and adds two columns, and `columns` then lists the first of each pair. On bytes every sum is an
exact integer in either form, so all machines agree to the bit.
"""

from typing import Any

import numpy as np

from regionmatch.index.runtime import inline, load, load_one, multiply_add, splat, sqrt, zero_sums


@inline
def cost_of(squares: Any, knee: np.float32) -> Any:
    """d, or d/(d + knee) if knee > 0, from lanes of d²."""
    gap = sqrt(squares)
    return gap / (gap + splat(knee)) if knee > 0 else gap


@inline
def lanes_of(query: np.ndarray, index: int, lane: int) -> Any:
    """One column, or pair of columns, of sixteen query regions. Numba's `itemsize` is no constant, so do not divide."""
    return load(query, index * query.shape[1] + (2 * lane if query.itemsize == 2 else lane))


@inline
def add_square(sums: Any, wanted: Any, tile: np.ndarray, at: int) -> Any:
    step = wanted - load_one(tile, at)
    return multiply_add(step, step, sums)


@inline
def four_squares(query: np.ndarray, columns: np.ndarray, lane: int, tile: np.ndarray, first: int, width: int) -> Any:
    """The squared distances from sixteen query regions to each of the four stored ones that start at `tile[first]`.

    `tile` is flat, has the query's dtype, and has `width` values for each region.
    """
    a = b = c = d = zero_sums(query)
    for index in range(len(columns)):
        wanted, at = lanes_of(query, index, lane), first + columns[index]
        a, b = add_square(a, wanted, tile, at), add_square(b, wanted, tile, at + width)
        c, d = add_square(c, wanted, tile, at + 2 * width), add_square(d, wanted, tile, at + 3 * width)
    return a, b, c, d
