"""IRM under Euclidean costs on bytes, for images that stay where they lie.

Each image is read once, while later ones are on their way from memory. It is dropped as soon as the cost of sending
each query region to its nearest partner passes the ceiling. That needs only each lane's least square, so only the
images that are left have their costs filled.

Leaving columns out only shortens a distance. So where nearly every image is dropped, a first pass uses only the
columns in which the query differs most from the stored regions.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray

from regionmatch.index.match.distances.squares import add_square, cost_of, four_squares, lanes_of
from regionmatch.index.match.irm import SLACK, match_block
from regionmatch.index.match.signatures import VALUES
from regionmatch.index.runtime import (
    LANES,
    aligned,
    floats,
    inline,
    kernel,
    load,
    minimum,
    pointer,
    prefetch,
    prefetch_bytes,
    splat,
    store,
    total,
    zero_sums,
)

_AHEAD = 8  # Images requested from memory before their turn.
_RUN = 32  # Images between two decisions: whether to match those that are held, and whether the first pass pays.
_SAMPLE = 32  # Stored regions by which the first pass's columns are chosen.
_COVERED = 0.75  # Those are the fewest that hold this share of the sample's squared distances.


@inline
def _widen(address: int, count: int, width: int, tile: np.ndarray) -> None:
    """Copy an image's regions to `tile`. The last one fills up the last group of four."""
    source = carray(pointer(address), count * width, np.uint8)
    for index in range(count * width):
        tile[index] = source[index]
    for index in range(count * width, (count + 3 & -4) * width):
        tile[np.uint64(index)] = tile[np.uint64(index - width)]


@kernel
def _telling(
    query: np.ndarray, columns: np.ndarray, demand: np.ndarray, addresses: np.ndarray, counts: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The query and its columns for the first pass."""
    spreads, tile = np.zeros(len(columns), np.float32), np.empty(4 * width, query.dtype)
    for image in range(0, len(addresses), len(addresses) // _SAMPLE + 1):
        _widen(addresses[image] + image % counts[image] * width, 1, width, tile)
        for index in range(len(columns)):
            for lane in range(0, len(demand), LANES):
                squares = add_square(zero_sums(query), lanes_of(query, index, lane), tile, columns[index])
                spreads[index] += total(floats(squares) * load(demand, lane))
    fewer, chosen, count = np.empty_like(query), np.empty_like(columns), 0
    for index in range(len(columns)):
        larger = whole = np.float32(0)
        for other in range(len(columns)):
            larger, whole = larger + (spreads[other] if spreads[other] > spreads[index] else 0), whole + spreads[other]
        for place in range(query.shape[1]):
            fewer[count, place] = query[index, place]
        chosen[count] = columns[index]
        count += int(larger <= _COVERED * whole)
    return fewer[:count], chosen[:count]


@inline
def _nearest_cost(
    query: np.ndarray,
    columns: np.ndarray,
    knee: np.float32,
    demand: np.ndarray,
    tile: np.ndarray,
    count: int,
    width: int,
    squares: Any,
    row: int,
) -> float:
    """Σ demand · the cost of each query region's nearest partner. `squares`, unless None, is filled from `row` on."""
    cost, lanes = 0.0, len(demand)
    for lane in range(0, lanes, LANES):
        least = splat(np.inf)
        for region in range(0, count, 4):
            a, b, c, d = four_squares(query, columns, lane, tile, region * width, width)
            least = minimum(floats(minimum(minimum(a, b), minimum(c, d))), least)
            if squares is not None:
                for at in range(row + region, row + region + 4):
                    store(squares, at * lanes + lane, floats(a))
                    a, b, c = b, c, d
        cost += total(cost_of(least, knee) * load(demand, lane))
    return cost


class _Held(NamedTuple):
    """The images that are left, until they are matched. Each has its place in the block, and rows up to its end.

    costs is (rows, padded query regions), and weights (rows, `VALUES`).
    """

    places: np.ndarray
    ends: np.ndarray
    costs: np.ndarray
    weights: np.ndarray


@inline
def _hold(held: _Held, slot: int, image: int, tile: np.ndarray, count: int, width: int, knee: np.float32) -> None:
    """Keep an image whose squares follow those of the last one, and turn them into costs."""
    row, lanes = held.ends[slot], held.costs.shape[1]
    held.places[slot], held.ends[slot + 1] = image, row + count
    for at in range(row * lanes, (row + count) * lanes, LANES):
        store(held.costs, at, cost_of(load(held.costs, at), knee))
    for region in range(count):
        for value in range(VALUES):
            held.weights[np.uint64(row + region), value] = tile[np.uint64(region * width + value)]


@inline
def _read_ahead(addresses: np.ndarray, counts: np.ndarray, image: int, width: int) -> None:
    at = np.uint64(min(image, len(counts) - 1))
    prefetch_bytes(addresses[at], counts[at] * width)


@kernel
def sift(
    query: np.ndarray,
    columns: np.ndarray,
    knee: np.float32,
    width: int,
    addresses: np.ndarray,
    counts: np.ndarray,
    demand: np.ndarray,
    column: int,
    capacity: float,
    best: np.ndarray,
    added: np.ndarray,
    weight: np.float32,
) -> np.ndarray:
    """(images,) float32, as `match_block` gives it. Image i has `counts[i]` regions of `width` bytes."""
    out, most, room = np.empty(len(counts), np.float32), 4, 2 * _RUN
    for image in range(len(out)):
        out[image], most = np.inf, max(most, counts[image] + 3)
    for image in range(min(_AHEAD, len(out))):
        _read_ahead(addresses, counts, image, width)
    costs, tile = aligned(room * most * len(demand)).reshape(-1, len(demand)), aligned(most * width).view(query.dtype)
    ends, weights = np.empty(room + 1, np.intp), np.empty((len(costs), VALUES), np.uint8)
    held, found, more = _Held(np.empty(room, np.intp), ends, costs, weights), np.empty(room, np.float32), aligned(room)
    fewer, chosen, screening, slots, ends[0] = query[:0], columns[:0], False, 0, 0
    for first in range(0, len(out), _RUN):
        furthest, passed = best[-1] * SLACK if len(best) else np.inf, 0
        for image in range(first + _AHEAD, min(first + _AHEAD + _RUN, len(out))):
            prefetch(addresses[np.uint64(image)])  # Here their pages are looked up together, and not in turn.
        for image in range(first, min(first + _RUN, len(out))):
            _read_ahead(addresses, counts, image + _AHEAD, width)
            ceiling, count = (furthest - added[image]) / weight if len(added) else furthest, counts[image]
            if ceiling >= 0:
                _widen(addresses[image], count, width, tile)
                if not screening or _nearest_cost(fewer, chosen, knee, demand, tile, count, width, None, 0) <= ceiling:
                    bound = _nearest_cost(query, columns, knee, demand, tile, count, width, costs, ends[slots])
                    passed += screening or bound <= ceiling
                    if bound <= ceiling:
                        _hold(held, slots, image, tile, count, width, knee)
                        slots += 1
        if slots >= _RUN or (slots and first + _RUN >= len(out)):
            for slot in range(slots if len(added) else 0):
                more[slot] = added[held.places[slot]]
            outputs = costs[:0], found[:slots], more[: slots if len(added) else 0]
            match_block(costs, ends, weights, demand, column, capacity, best, *outputs, weight)
            for slot in range(slots):
                out[held.places[slot]] = found[slot]
            slots = 0
        screening = passed <= (_RUN // 2 if screening else _RUN // 16) and first + 4 * _RUN < len(out)
        if screening and not len(chosen):
            fewer, chosen = _telling(query, columns, demand, addresses, counts, width)
    return out
