"""A cheap lower bound on IRM, for Euclidean costs on bytes.

Leaving columns out only shortens a distance, so the bound uses the few in which the query differs most from the stored
regions. A byte has only 256 values, so its squared gaps from sixteen query regions come from a table in one load.
"""

from typing import Any

import numpy as np

from regionmatch.index.match.signatures import Signatures
from regionmatch.index.runtime import (
    LANES,
    add_capped,
    floats,
    inline,
    kernel,
    load,
    minimum,
    splat,
    sqrt,
    store,
    total,
    zero_sums,
)

_LEVELS = 256
_SAMPLE = 32  # Stored regions by which the columns are chosen.
_COVERED = 0.75  # The chosen columns are the fewest that hold this share of the sample's squared distances.
_TRIAL = 48  # If most of this many images stay under the ceiling, bounding the rest would not pay.
_ONES = np.ones(LANES, np.uint16)


@inline
def cost_of(squares: Any, knee: np.float32) -> Any:
    """d, or d/(d + knee) if knee > 0, from lanes of d²."""
    gap = sqrt(squares)
    return gap / (gap + splat(knee)) if knee > 0 else gap


@kernel
def _telling(query: np.ndarray, columns: np.ndarray, regions: np.ndarray, demand: np.ndarray) -> np.ndarray:
    """The places in `columns` of those to use."""
    spreads, whole = np.empty(len(columns), np.float32), np.float32(0)
    for index in range(len(columns)):
        sums = splat(0.0)
        for lane in range(0, len(demand), LANES):
            wanted = floats(load(query, index * len(demand) + lane))
            for row in range(0, len(regions), len(regions) // _SAMPLE + 1):
                gap = wanted - splat(regions[row, columns[index]])
                sums = sums + gap * gap * load(demand, lane)
        spreads[index] = total(sums)
        whole += spreads[index]
    chosen, count = np.empty(len(columns), np.intp), 0
    for index in range(len(columns)):
        larger = np.float32(0)
        for other in range(len(columns)):
            larger += spreads[other] if spreads[other] > spreads[index] else np.float32(0)
        chosen[count] = index
        count += 1 if larger <= _COVERED * whole else 0
    return chosen[:count]


@inline
def _add(squares: Any, table: np.ndarray, first: int, flat: np.ndarray, at: int) -> Any:
    return add_capped(squares, load(table, first + np.intp(flat[np.uint64(at)]) * LANES))


@kernel
def _bounds(
    query: np.ndarray,
    columns: np.ndarray,
    chosen: np.ndarray,
    offsets: np.ndarray,
    regions: np.ndarray,
    demand: np.ndarray,
    knee: np.float32,
    ceiling: float,
) -> np.ndarray:
    """The cost rises with the squared distance, so only each lane's least one needs a root and a division.

    The trial is on the last images, because a prefilter puts its least promising candidates there.
    """
    out, flat, width = np.empty(len(offsets) - 1, np.float32), regions.reshape(-1), regions.shape[1]
    table, used = np.empty(len(chosen) * _LEVELS * LANES, np.uint16), np.empty(len(chosen), np.intp)
    out[:], one = 0, load(_ONES, 0)
    for lane in range(0, len(demand), LANES):
        for index in range(len(chosen)):
            used[index], gap = columns[chosen[index]], load(query, chosen[index] * len(demand) + lane)
            for level in range(index * _LEVELS, (index + 1) * _LEVELS):
                store(table, level * LANES, gap * gap)  # A gap below 0 wraps round, and its square is still right.
                gap = gap - one
        under = 0
        for image in range(len(out) - 1, -1, -1):
            first, last = offsets[image] * width, (offsets[image + 1] - 1) * width
            least = zero_sums(table) - one
            while first <= last:  # Four regions at a time. The last stands in for any beyond it.
                second, third, fourth = (
                    min(first + width, last),
                    min(first + 2 * width, last),
                    min(first + 3 * width, last),
                )
                a = b = c = d = zero_sums(table)
                for index in range(len(used)):
                    at, column = index * _LEVELS * LANES, used[index]
                    a, b = _add(a, table, at, flat, first + column), _add(b, table, at, flat, second + column)
                    c, d = _add(c, table, at, flat, third + column), _add(d, table, at, flat, fourth + column)
                first, least = first + 4 * width, minimum(minimum(minimum(a, b), minimum(c, d)), least)
            out[image] += total(cost_of(floats(least), knee) * load(demand, lane))
            under += out[image] <= ceiling
            if image == len(out) - _TRIAL and 2 * under > _TRIAL and lane + LANES == len(demand):
                break
    return out


def euclidean_bounds(
    query: np.ndarray, columns: np.ndarray, knee: np.float32, block: Signatures, demand: np.ndarray, ceiling: float
) -> np.ndarray:
    """(images,) float32: Σ demand · the cost of each query region's nearest partner, on some of the columns.

    query is uint16 (columns, padded regions), and the block's regions are uint8. `Bounds` describes the rest.
    """
    chosen = _telling(query, columns, block.regions, demand)
    return _bounds(query, columns, chosen, block.offsets, block.regions, demand, knee, ceiling)
