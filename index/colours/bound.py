"""A lower bound on a palette's distance to each stored image, from the images' sketches.

The match costs at least as much as optimal transport. Let one more colour, of even cost, take the free share, so that
all of an image is used. Each region then pays at least its least cost. Beyond that, take one colour with share s, and
one band of its extra cost. If the regions that cost less than some level hold under s, the rest of s is paid at that
level or more. Over the band, that is at least

    Σ amount · (the part of the band that lies under the region's extra cost) − (1 − s) · the band's width.

Both terms are sums over an image's regions, so sixteen of them come from one row of a table for each region.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.colours.cells import BLOCK, BLOCKS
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
from regionmatch.index.store import Sketches, array_of

_FULL = 4095  # A whole band, in the table. Sixteen of these fit in a uint16.
_ROUNDING = 2e-5  # More than float32 can lift a bound by, as a cost of the whole image.
_SPACING = 1.3  # Bands widen with this power of their number.
_SAMPLE, _GUESS = 2048, 4  # The fourth least bound among 2,048 rows is a guess at the distances that matter.


class _Bands(NamedTuple):
    """float32 (`LANES`,) each. Lane 0 is for the regions' least costs.

    colours: (colours + 1, `LANES`): 1 in the lanes of each colour's bands.
    spare:   the share of an image that may lie beyond a band at no cost.
    """

    colours: np.ndarray
    starts: np.ndarray
    widths: np.ndarray
    spare: np.ndarray


@kernel
def _bands(shares: np.ndarray, free_cost: float, top: float) -> _Bands:
    """Divide the lanes among the colours, the larger shares first. The last of `shares` is the free one."""
    counts, colours = np.zeros(len(shares), np.intp), np.zeros((len(shares), LANES), np.float32)
    starts, widths, spare = np.zeros(LANES, np.float32), np.ones(LANES, np.float32), np.zeros(LANES, np.float32)
    for _ in range(1, LANES):
        most, chosen = -1.0, 0
        for colour in range(len(shares)):
            claim = np.sqrt(shares[colour]) / (counts[colour] + 0.01) * (0.3 if colour == len(shares) - 1 else 1.0)
            if claim > most:
                most, chosen = claim, colour
        counts[chosen] += 1
    lane = 1
    for colour in range(len(shares)):
        reach = free_cost if colour == len(shares) - 1 else top
        for band in range(counts[colour]):
            colours[colour, lane], spare[lane] = 1, 1 - shares[colour]
            starts[lane] = reach * (band / counts[colour]) ** _SPACING
            widths[lane] = reach * ((band + 1) / counts[colour]) ** _SPACING - starts[lane]
            lane += 1
    return _Bands(colours, starts, widths, spare)


@kernel
def _table(costs: np.ndarray, blocks: np.ndarray, free_cost: np.float32, bands: _Bands) -> np.ndarray:
    """Flat uint16 (`BLOCKS`, `LANES`): how much of each band lies under each block's extra cost, rounded down.

    `costs` is float32 (colours, blocks), and only the rows of `blocks` are set.
    """
    table, row = aligned(BLOCKS * LANES // 2).view(np.uint16), np.empty(LANES, np.float32)
    gains, first = splat(_FULL) / load(bands.widths, 0), np.zeros(LANES, np.float32)
    first[0] = 2
    for at in range(len(blocks)):
        least, own = splat(free_cost), splat(free_cost) * load(bands.colours, len(costs) * LANES)
        for colour in range(len(costs)):
            cost = splat(costs[colour, at])
            least, own = minimum(cost, least), multiply_add(cost, load(bands.colours, colour * LANES), own)
        under = (multiply_add(least, load(first, 0), own) - least - load(bands.starts, 0)) * gains
        store(row, 0, minimum(under - minimum(under, splat(0.0)), splat(_FULL)))
        for lane in range(LANES):
            table[np.uint64(blocks[at] * LANES + lane)] = np.int32(row[lane])
    return table


@inline
def _term(table: np.ndarray, cells: np.ndarray, amounts: np.ndarray, at: Any) -> Any:
    row = np.intp(cells[np.uint64(at)] & (BLOCK * 8191)) * (LANES // BLOCK)
    return multiply_high(repeat_byte(amounts[np.uint64(at)]), load(table, row))


@kernel
def _fill(
    sketches: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    spare: np.ndarray,
    weights: np.ndarray,
    less: np.float32,
    rows: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = Σ weights · max(0, the mean of the image's rows of the table − spare) − less."""
    allowed, gains = load(spare, 0), load(weights, 0)
    for shard in range(len(sketches)):
        offsets, cells = array_of(sketches, shard, OFFSETS, np.uint32), array_of(sketches, shard, CELLS, np.uint16)
        amounts, scales = array_of(sketches, shard, AMOUNTS, np.uint8), array_of(sketches, shard, SCALES, np.float32)
        first = starts[shard]
        for at in range(edges[shard], edges[shard + 1]):
            row = np.uint64(rows[np.uint64(at)] - first)
            start, stop = np.intp(offsets[row]), np.intp(offsets[row + np.uint64(1)])
            if stop - start == LANES:  # The usual count, for which the loop is unrolled.
                even = odd = zero_sums(table)
                for step in range(0, LANES, 2):
                    even = add_capped(even, _term(table, cells, amounts, start + step))
                    odd = add_capped(odd, _term(table, cells, amounts, start + step + 1))
                sums = floats(add_capped(even, odd))
            else:
                sums = splat(0.0)
                for region in range(start, stop):
                    sums = sums + floats(_term(table, cells, amounts, region))
            means = sums * splat(scales[row])
            out[np.uint64(at)] = total((means - minimum(means, allowed)) * gains) - less


def _bounds(
    sketches: Sketches,
    blocks: np.ndarray,
    costs: np.ndarray,
    shares: np.ndarray,
    guess: float,
    rows: np.ndarray,
    threads: int,
) -> np.ndarray:
    """The bounds hold whatever the `guess` is, and are tightest for distances near it."""
    asked = min(1.0, float(shares.sum()))
    free_cost = np.float32(guess if asked < 1 - _ROUNDING else 2)
    bands = _bands(np.append(shares, (1 - asked) * (free_cost < 2)), float(free_cost), min(1.0, 3 * guess + 0.05))
    weights, less = bands.widths / np.float32(_FULL * asked), np.float32((free_cost * (1 - asked) + _ROUNDING) / asked)
    given = _table(costs, blocks, free_cost, bands), bands.spare * np.float32(_FULL), weights, less
    return sketches.each_row(lambda *each: _fill(sketches.table, sketches.starts, *given, *each), rows, threads)


def palette_bounds(
    sketches: Sketches,
    blocks: np.ndarray,
    costs: Sequence[np.ndarray],
    shares: np.ndarray,
    rows: np.ndarray,
    threads: int,
) -> np.ndarray:
    """float32 (rows,): values that the distances cannot be under. The rows ascend.

    `blocks` lists the blocks of cells that the sketches use, and `costs` has each colour's least cost in each of them.
    """
    given = sketches, blocks, np.array(costs, np.float32), shares.astype(np.float64)
    sample = _bounds(*given, 0.2, rows[:: len(rows) // _SAMPLE + 1].copy(), 1)
    guess = np.partition(sample, place := min(_GUESS, len(sample)) - 1)[place]
    return _bounds(*given, float(np.clip(guess, 0.01, 1)), rows, threads)
