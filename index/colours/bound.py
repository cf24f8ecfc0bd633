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

from regionmatch.index.colours.cells import BLOCK
from regionmatch.index.colours.counted import AMOUNTS, CELLS, OFFSETS, SCALES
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
    repeat_byte,
    splat,
    store,
    total,
    zero_sums,
)
from regionmatch.index.store import AHEAD, Sketches, array_of, read_ahead

_FULL = 4095  # A whole band, in the table. Sixteen of these fit in a uint16.
_ROUNDING = 2e-5  # More than float32 can lift a bound by, as a cost of the whole image.
_SPACING = 1.3  # Bands widen with this power of their number.
_TOP = 0.7  # The extra cost at which a colour's last band ends.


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
    asked: np.float32


@kernel
def _bands(shares: np.ndarray) -> _Bands:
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
            starts[lane] = _TOP * (band / counts[colour]) ** _SPACING
            widths[lane] = _TOP * ((band + 1) / counts[colour]) ** _SPACING - starts[lane]
            lane += 1
    return _Bands(colours, starts, widths, spare, np.float32(asked))


@kernel
def _table(costs: np.ndarray, groups: np.ndarray, bands: _Bands) -> np.ndarray:
    """Flat uint16 (cells or blocks, `LANES`): how much of each band lies under each one's extra cost, rounded down.

    `costs` is float32 (colours, groups), and only the rows of the ascending `groups` are set.
    """
    table, row = aligned((groups[-1] + 1) * LANES // 2).view(np.uint16), np.empty(LANES, np.float32)
    gains, first = splat(_FULL) / load(bands.widths, 0), load(bands.colours, len(costs) * LANES)
    for at in range(len(groups)):
        least, own = splat(bands.colours[-1, 0]), splat(0.0)
        for colour in range(len(costs)):
            cost = splat(costs[colour, at])
            least, own = minimum(cost, least), multiply_add(cost, load(bands.colours, colour * LANES), own)
        under = (multiply_add(least, first + first, own) - least - load(bands.starts, 0)) * gains
        store(row, 0, minimum(under - minimum(under, splat(0.0)), splat(_FULL)))
        for lane in range(LANES):
            table[np.uint64(groups[at] * LANES + lane)] = np.int32(row[lane])
    return table


@inline
def _term(table: np.ndarray, cells: np.ndarray, amounts: np.ndarray, at: Any, size: int) -> Any:
    row = np.intp(cells[np.uint64(at)] & -size) * (LANES // size)
    return multiply_high(repeat_byte(amounts[np.uint64(at)]), load(table, row))


@inline
def _fill(
    size: int,
    sketches: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    bands: _Bands,
    rows: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = (Σ width · max(0, the mean of the image's rows of the table − spare)) / asked."""
    allowed, gains = load(bands.spare, 0) * splat(_FULL), load(bands.widths, 0) / splat(_FULL * bands.asked)
    less = np.float32(_ROUNDING / bands.asked)
    for shard in range(len(sketches)):
        offsets, cells = array_of(sketches, shard, OFFSETS, np.uint32), array_of(sketches, shard, CELLS, np.uint16)
        amounts, scales = array_of(sketches, shard, AMOUNTS, np.uint8), array_of(sketches, shard, SCALES, np.float32)
        first, last = starts[shard], edges[shard + 1] - 1
        for at in range(edges[shard], edges[shard + 1]):
            soon = offsets[np.uint64(rows[np.uint64(min(at + AHEAD, last))] - first)]
            read_ahead(cells, soon)
            read_ahead(amounts, soon)
            row = np.uint64(rows[np.uint64(at)] - first)
            start, stop = np.intp(offsets[row]), np.intp(offsets[row + np.uint64(1)])
            if stop - start == LANES:  # The usual count, for which the loop is unrolled.
                even = odd = zero_sums(table)
                for step in range(0, LANES, 2):
                    even = add_capped(even, _term(table, cells, amounts, start + step, size))
                    odd = add_capped(odd, _term(table, cells, amounts, start + step + 1, size))
                sums = floats(add_capped(even, odd))
            else:
                sums = splat(0.0)
                for region in range(start, stop):
                    sums = sums + floats(_term(table, cells, amounts, region, size))
            means = sums * splat(scales[row])
            out[np.uint64(at)] = total((means - minimum(means, allowed)) * gains) - less


@kernel
def _fill_by_blocks(*arguments: Any) -> None:
    """With the size a constant, a region's row takes one instruction to find."""
    _fill(BLOCK, *arguments)


@kernel
def _fill_by_cells(*arguments: Any) -> None:
    _fill(1, *arguments)


def palette_bounds(
    sketches: Sketches,
    size: int,
    groups: np.ndarray,
    costs: Sequence[np.ndarray],
    shares: np.ndarray,
    rows: np.ndarray,
    threads: int,
) -> np.ndarray:
    """float32 (rows,): values that the distances cannot be under. The rows ascend.

    `groups` lists the cells that the sketches use if `size` is 1, or their blocks if it is `BLOCK`. `costs` has each
    colour's least cost in each of those.
    """
    bands, fill = _bands(shares.astype(np.float64)), _fill_by_cells if size == 1 else _fill_by_blocks
    table = _table(np.array(costs, np.float32), groups, bands)
    return sketches.each_row(partial(fill, sketches.table, sketches.starts, table, bands), rows, threads)
