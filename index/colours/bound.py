"""A lower bound on a palette's distance to each stored image, from the images' sketches.

If the shares sum to 1, all of an image is used, so each region pays at least its least cost. A colour's *extra cost* is
what it adds to that, or all its cost if some share is left free. Take one colour with share s. If the regions whose
extra cost is under some level hold less than s, the rest of s is paid at that level or more. Over one band of levels,
that comes to at least

    Σ amount · (the part of the band that lies under the region's extra cost) − (1 − s) · the band's width.

Both terms are sums over an image's regions, so sixteen of them come from one row of a table for each region.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.colours.counted import AMOUNTS, CELLS, LARGEST, OFFSETS, SCALES, SLOTS
from regionmatch.index.runtime import (
    LANES,
    add_capped,
    aligned,
    floats,
    inline,
    kernel,
    load,
    minimum,
    multiply_add,
    multiply_high,
    repeat_short,
    shorts,
    splat,
    store,
    total,
    zero_sums,
)
from regionmatch.index.store import AHEAD, Sketches, array_of, read_ahead, shift_of

_FULL = 65535  # A whole band, in the table.
_ROUNDING = 2e-5  # More than float32 can lift a bound by, as a cost of the whole image.
_SPACING = 1.3  # Bands widen with this power of their number.
_TOP = 0.7  # The extra cost at which a colour's last band ends, at most.
_TIMES_NEAR, _LEAST_TOP = 4, 0.03  # Where the hits are near, it ends at this multiple of their distance, plus so much.


class _Bands(NamedTuple):
    """What each lane sums, as float32 (`LANES`,).

    colours: (colours + 1, `LANES`): 1 in the lanes of each colour's bands, and last in the lane of the least costs.
    spare:   the share of an image that may lie beyond a band at no cost.
    asked:   the sum of the palette's shares.
    """

    colours: np.ndarray
    starts: np.ndarray
    widths: np.ndarray
    spare: np.ndarray
    asked: float


@kernel
def _bands(shares: np.ndarray, top: float) -> _Bands:
    """Divide the lanes among the colours, the larger shares first. Lane 0 has the least costs, if they count."""
    counts, colours = np.zeros(len(shares), np.intp), np.zeros((len(shares) + 1, LANES), np.float32)
    starts, widths, spare = np.zeros(LANES, np.float32), np.ones(LANES, np.float32), np.zeros(LANES, np.float32)
    asked = 0.0
    for share in shares:
        asked += share
    colours[-1, 0] = lane = int(asked > 1 - _ROUNDING / 10)
    for _ in range(lane, LANES):
        most, chosen = 0.0, 0
        for colour in range(len(shares)):
            claim = np.sqrt(shares[colour]) / (counts[colour] + 0.01)
            if claim > most:
                most, chosen = claim, colour
        counts[chosen] += 1
    for colour in range(len(shares)):
        for band in range(counts[colour]):
            colours[colour, lane], spare[lane] = 1, 1 - shares[colour]
            starts[lane] = top * (band / counts[colour]) ** _SPACING
            widths[lane] = top * ((band + 1) / counts[colour]) ** _SPACING - starts[lane]
            lane += 1
    return _Bands(colours, starts, widths, spare, asked)


@kernel
def _table(costs: np.ndarray, groups: np.ndarray, bands: _Bands) -> np.ndarray:
    """Flat uint16 (cells or blocks, `LANES`): how much of each band lies under each one's extra cost, rounded down.

    `costs` is float32 (colours, groups), and only the rows of the ascending `groups` are set.
    """
    table = aligned((groups[-1] + 1) * LANES // 2).view(np.uint16)
    gains, first = splat(_FULL) / load(bands.widths, 0), load(bands.colours, len(costs) * LANES)
    for at in range(len(groups)):
        least, own = splat(bands.colours[-1, 0]), splat(0.0)
        for colour in range(len(costs)):
            cost = splat(costs[colour, at])
            least, own = minimum(cost, least), multiply_add(cost, load(bands.colours, colour * LANES), own)
        under = (multiply_add(least, first + first, own) - least - load(bands.starts, 0)) * gains
        store(table, groups[at] * LANES, shorts(minimum(under - minimum(under, splat(0.0)), splat(_FULL))))
    return table


@inline
def _bound(sums: Any, spare: Any, gains: Any, less: np.float32) -> np.float32:
    """From an image's uint16 sums: Σ gain · max(0, sum − spare) − less."""
    means = floats(sums)
    return total((means - minimum(means, spare)) * gains) - less


@inline
def _terms(bands: _Bands) -> tuple[Any, Any, np.float32]:
    gains = load(bands.widths, 0) / splat(_FULL * bands.asked)
    return load(bands.spare, 0) * splat(_FULL), gains, np.float32(_ROUNDING / bands.asked)


@inline
def _four(table: np.ndarray, slots: np.ndarray, start: int) -> Any:
    """Σ share · row, over four of an image's sixteen slots."""
    sums = zero_sums(table)
    for slot in range(4):
        row = load(table, np.intp(slots[np.uint64(start + 2 * slot)]) * (LANES // 4))
        sums = add_capped(sums, multiply_high(repeat_short(slots[np.uint64(start + 2 * slot + 1)]), row))
    return sums


@kernel
def _fill_by_blocks(
    sketches: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    bands: _Bands,
    rows: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """Bound each row by its largest blocks. If it has more than sixteen, the others count as costing nothing."""
    spare, gains, less = _terms(bands)
    for shard in range(len(sketches)):
        slots, (gapless, shift) = array_of(sketches, shard, LARGEST, np.uint16), shift_of(rows, edges, shard)
        first = starts[shard]
        for at in range(edges[shard], edges[shard + 1]):
            start = ((at + shift if gapless else rows[np.uint64(at)]) - first) * 2 * SLOTS
            read_ahead(slots, start + AHEAD)
            low = add_capped(_four(table, slots, start), _four(table, slots, start + 8))  # LLVM would keep a loop.
            sums = add_capped(low, add_capped(_four(table, slots, start + 16), _four(table, slots, start + 24)))
            out[np.uint64(at)] = _bound(sums, spare, gains, less)


@kernel
def _fill_by_cells(
    sketches: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    bands: _Bands,
    rows: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """Bound each row by the cells of all its regions. The rows lie far apart, so it reads ahead for a whole shard."""
    spare, gains, less = _terms(bands)
    for shard in range(len(sketches)):
        offsets, cells = array_of(sketches, shard, OFFSETS, np.uint32), array_of(sketches, shard, CELLS, np.uint16)
        amounts, scales = array_of(sketches, shard, AMOUNTS, np.uint8), array_of(sketches, shard, SCALES, np.float32)
        for at in range(edges[shard], edges[shard + 1]):
            row = rows[at] - starts[shard]
            read_ahead(scales, row)
            read_ahead(cells, offsets[row])
            read_ahead(amounts, offsets[row])
        for at in range(edges[shard], edges[shard + 1]):
            row, sums = rows[at] - starts[shard], zero_sums(table)
            for region in range(offsets[row], offsets[row + 1]):
                share = repeat_short(np.uint16(np.int32(amounts[region] * scales[row])))
                sums = add_capped(sums, multiply_high(share, load(table, np.intp(cells[region]) * LANES)))
            out[at] = _bound(sums, spare, gains, less)


def palette_bounds(
    sketches: Sketches,
    size: int,
    groups: np.ndarray,
    costs: Sequence[np.ndarray],
    shares: np.ndarray,
    rows: np.ndarray,
    threads: int,
    near: float,
) -> np.ndarray:
    """float32 (rows,): values that the distances cannot be under. The rows ascend.

    `groups` lists the cells that the sketches use if `size` is 1, or their blocks if it is `BLOCK`. `costs` has each
    colour's least cost in each of those. The bounds are tightest for distances of about `near`.
    """
    bands = _bands(shares.astype(np.float64), min(_TOP, _TIMES_NEAR * max(near, 0.0) + _LEAST_TOP))
    fill = _fill_by_cells if size == 1 else _fill_by_blocks
    table = _table(np.array(costs, np.float32), groups, bands)
    return sketches.each_row(partial(fill, sketches.table, sketches.starts, table, bands), rows, threads)
