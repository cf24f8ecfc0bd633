"""Integrated Region Matching (Wang, Li and Wiederhold, 2001), and the bound that prunes it.

A block of cost matrices is float32 (stored regions, query regions padded to whole lanes). `demand` holds the query's
weights, with 0 in the padding. An image's `supply` holds its regions' weights. The two sum to 1, except in a one-way
match, where the supply is the larger and may be left over.
"""

from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.runtime import (
    LANES,
    aligned,
    brief_kernel,
    first_equal,
    inline,
    kernel,
    load,
    lowest,
    minimum,
    multiply_add,
    splat,
    store,
    total,
    where_less,
)

_NEVER = np.float32(np.inf)
_FAR = np.float32(1e30)  # Keeps the padding out of a minimum, and still gives 0 when multiplied by its weight.
SLACK = 1.0001  # More than float32 rounding can lift a bound above the distance that it bounds.
_UNMATCHED = 1e-5  # More weight than rounding can leave without a partner.

ALONE = np.empty(0, np.float32), np.float32(1)
"""The `added` and `weight` of a distance that is IRM and nothing else."""

_BATCH = 32  # Images matched in turns. While one image's step waits on its last, the processor works on another's.

_GROUP = 4

_NEAREST, _PADDING = range(2)  # Rows of the bounds' scratch array, each with a value for every query region.


class _Batch(NamedTuple):
    """The matches in progress, each in a slot.

    images, starts, counts:  (slots,): each image's place in the block, its first row of costs, and its number of rows.
    ceilings:                (slots,): the sum beyond which each image is given up.
    supply:                  (slots, most regions): the weight that each stored region has left.
    left, partners, nearest: flat (slots, query regions): the weight that each query region has left, the nearest stored
                             region that has weight left too, and the cost between the two.
    groups:                  (slots, most regions / `_GROUP`, 2, query regions): that cost and that partner within each
                             group of stored regions. When a region is emptied, only its own group is searched again.
    """

    images: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    ceilings: np.ndarray
    supply: np.ndarray
    left: np.ndarray
    partners: np.ndarray
    nearest: np.ndarray
    groups: np.ndarray


@inline
def _scratch(demand: np.ndarray) -> np.ndarray:
    scratch = np.empty((2, len(demand)), np.float32)
    for region in range(len(demand)):
        scratch[_PADDING, region] = 0 if demand[region] > 0 else _FAR
    return scratch


@inline
def _search_group(costs: np.ndarray, width: int, batch: _Batch, slot: int, group: int) -> None:
    """Note each query region's least cost in a group, and the first row with it. The last row pads the group."""
    start, last, first = batch.starts[slot], batch.counts[slot] - 1, group * _GROUP
    at = (np.intp(slot) * batch.groups.shape[1] + group) * 2 * width
    for lane in range(0, width, LANES):
        nearest, partner = load(costs, (start + first) * width + lane), splat(0.0)
        for row in range(1, _GROUP):
            cost = load(costs, (start + min(first + row, last)) * width + lane)
            partner, nearest = where_less(cost, nearest, splat(row), partner), minimum(cost, nearest)
        store(batch.groups, at + lane, nearest)
        store(batch.groups, at + width + lane, partner + splat(first))


@inline
def _nearest_group(groups: np.ndarray, at: int, width: int, count: int) -> tuple[Any, Any]:
    nearest, partner = load(groups, at), load(groups, at + width)
    for group in range(1, count):
        cost, row = load(groups, at + 2 * group * width), load(groups, at + (2 * group + 1) * width)
        partner, nearest = where_less(cost, nearest, row, partner), minimum(cost, nearest)
    return nearest, partner


@inline
def _find_partners(width: int, batch: _Batch, slot: int) -> float:
    """Note the nearest stored region for each query region that has weight left. A tie goes to the first.

    Return the least that the weight which is left will cost.
    """
    start, count = np.intp(slot) * batch.groups.shape[1] * 2 * width, (batch.counts[slot] + _GROUP - 1) // _GROUP
    rest = splat(0.0)
    for lane in range(0, width, LANES):
        if count == LANES // _GROUP:  # The usual count, for which the loop is unrolled.
            nearest, partner = _nearest_group(batch.groups, start + lane, width, LANES // _GROUP)
        else:
            nearest, partner = _nearest_group(batch.groups, start + lane, width, count)
        at = np.intp(slot) * width + lane
        left = load(batch.left, at)
        nearest = where_less(splat(0.0), left, nearest, splat(_NEVER))
        store(batch.nearest, at, nearest)
        store(batch.partners, at, partner)
        rest = where_less(nearest, splat(_NEVER), multiply_add(left - splat(_UNMATCHED), nearest, rest), rest)
    return total(rest)


@inline
def _closest(nearest: np.ndarray, first: int, width: int) -> tuple[np.float32, int]:
    """The least of `width` costs, and the first place that has it."""
    least = load(nearest, first)
    for lane in range(LANES, width, LANES):
        least = minimum(load(nearest, first + lane), least)
    cost, region = lowest(least), 0
    for lane in range(width - LANES, -1, -LANES):
        found = first_equal(load(nearest, first + lane), splat(cost))
        region = lane + found if found < LANES else region
    return cost, region


@inline
def _greedy(
    costs: np.ndarray,
    width: int,
    batch: _Batch,
    slots: int,
    demand: np.ndarray,
    flows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Σ flow · cost. Each step takes the closest pair of regions that both have weight left, and moves all it can.

    Sets `out` for the images in the first `slots` of the batch, and uses up their supply and their rows of `costs`. An
    image is given up once its sum must pass its ceiling. `flows`, unless it is empty, is shaped like `costs` and
    receives each pair's weight.
    """
    sums, lists = np.empty((_BATCH, 2)), np.empty((3, _BATCH), np.uint64)  # The sum so far, and its least end.
    unfinished, emptied_slots, emptied_rows = lists[0], lists[1], lists[2]
    for slot in range(slots):
        for lane in range(0, width, LANES):
            store(batch.left, slot * width + lane, load(demand, lane))
        sums[slot, 0], unfinished[slot], emptied_slots[slot] = 0.0, slot, slot
        for group in range((batch.counts[slot] + _GROUP - 1) // _GROUP):
            _search_group(costs, width, batch, slot, group)
    emptied = np.uint64(slots)
    while slots:
        for turn in range(emptied):
            slot = emptied_slots[turn]
            sums[slot, 1] = sums[slot, 0] + _find_partners(width, batch, slot)
        going = emptied = np.uint64(0)
        for turn in range(slots):
            slot = unfinished[turn]
            first = int(np.intp(slot)) * width
            cost, region = _closest(batch.nearest, first, width)
            if not cost < _NEVER:
                out[batch.images[slot]] = sums[slot, 0]
                continue
            if sums[slot, 1] > batch.ceilings[slot]:
                continue
            at = np.uint64(first + region)
            partner = np.uint32(batch.partners[at])
            wanted, offered = batch.left[at], batch.supply[slot, partner]
            flow = min(wanted, offered)
            batch.left[at], batch.supply[slot, partner] = wanted - flow, offered - flow
            batch.nearest[at] = _NEVER  # Either it is full, or its partner is empty and it looks for another.
            sums[slot, 0] += np.float64(flow) * cost
            if len(flows):
                flows[batch.starts[slot] + partner, region] = flow
            unfinished[going] = slot
            # Always written, and counted only if the partner is now empty: no processor could predict that branch.
            emptied_slots[emptied], emptied_rows[emptied] = slot, partner
            going += np.uint64(1)
            emptied += np.uint64(offered <= wanted)
        for turn in range(emptied):
            slot, row = emptied_slots[turn], np.intp(emptied_rows[turn])
            for lane in range(0, width, LANES):
                store(costs, (batch.starts[slot] + row) * width + lane, splat(_NEVER))
            _search_group(costs, width, batch, slot, int(row) // _GROUP)
        slots = int(np.intp(going))


@inline
def _one_way_bound(costs: np.ndarray, start: int, count: int, demand: np.ndarray, scratch: np.ndarray) -> float:
    """The cost when each query region sends all its weight to its nearest partner, which `scratch` then holds."""
    width = costs.shape[1]
    bound = 0.0
    for lane in range(0, width, LANES):
        nearest = splat(_NEVER)
        for row in range(start, start + count):
            nearest = minimum(load(costs, row * width + lane), nearest)
        store(scratch, _NEAREST * width + lane, nearest)
        bound += total(nearest * load(demand, lane))
    return bound


@inline
def _return_bound(costs: np.ndarray, start: int, count: int, supply: np.ndarray, scratch: np.ndarray) -> float:
    """What the other direction adds: each stored region's weight times its least cost beyond those in `scratch`.

    The two bounds together are a feasible point of the transport problem's dual. So their sum is at most the cost of
    optimal transport, which is at most IRM.
    """
    width = costs.shape[1]
    bound = np.float32(0)
    for row in range(count):
        least = splat(_NEVER)
        for lane in range(0, width, LANES):
            beyond = load(costs, (start + row) * width + lane) - load(scratch, _NEAREST * width + lane)
            least = minimum(beyond + load(scratch, _PADDING * width + lane), least)
        bound += supply[row] * lowest(least)
    return float(bound)


@inline
def _weigh(regions: np.ndarray, start: int, count: int, column: int, capacity: float, supply: np.ndarray) -> None:
    """Scale a column of an image's regions to sum to `capacity`. Column −1 weighs them all alike."""
    whole = 0.0
    for row in range(count):
        supply[row] = 1 if column < 0 else regions[np.uint64(start + row), np.uint64(column)]
        whole += supply[row]
    scale = np.float32(capacity / whole)
    for row in range(count):
        supply[row] *= scale


@brief_kernel
def demand_of(query: np.ndarray, column: int) -> np.ndarray:
    """A query's weights, padded with zeros. They sum to 1, and are rounded just as a stored image's are."""
    demand = np.empty(-(-len(query) // LANES) * LANES, np.float32)
    store(demand, len(demand) - LANES, splat(0.0))
    _weigh(query, 0, len(query), column, 1.0, demand)
    return demand


@kernel
def match_block(
    costs: np.ndarray,
    offsets: np.ndarray,
    regions: np.ndarray,
    demand: np.ndarray,
    column: int,
    capacity: float,
    best: np.ndarray,
    flows: np.ndarray,
    out: np.ndarray,
    added: np.ndarray,
    weight: np.float32,
) -> None:
    """Set `out` (images,) float32 to the IRM distance between a query and each image of a block. Overwrites `costs`.

    An image supplies `column` of its regions, scaled to sum to `capacity`.
    `best` (k,) float32 holds the k smallest distances so far, ascending, and is kept up to date. An image that is
    surely beyond them all gets infinity. When `best` is empty, nothing is pruned.
    Unless `added` (images,) float32 is empty, an image's distance is its `added` + `weight` · IRM, in `best` too.
    """
    scratch = _scratch(demand)
    most = 0
    for image in range(len(out)):
        most = max(most, offsets[image + 1] - offsets[image])
    places, state = np.empty((3, _BATCH), np.intp), aligned(3 * _BATCH * len(demand)).reshape(3, -1)
    supplies = np.empty((_BATCH, most), np.float32)
    groups = aligned(_BATCH * -(-most // _GROUP) * 2 * len(demand)).reshape(_BATCH, -1, 2, len(demand))
    batch = _Batch(places[0], places[1], places[2], np.empty(_BATCH), supplies, state[0], state[1], state[2], groups)
    image = 0
    while image < len(out):
        furthest, slots = best[-1] * SLACK if len(best) else np.inf, 0
        while image < len(out) and slots < _BATCH:
            start, count = offsets[image], offsets[image + 1] - offsets[image]
            batch.images[slots], batch.starts[slots], batch.counts[slots], out[image] = image, start, count, _NEVER
            batch.ceilings[slots] = ceiling = (furthest - added[image]) / weight if len(added) else furthest
            image += 1
            bound = _one_way_bound(costs, start, count, demand, scratch) if ceiling < _NEVER else 0.0
            if bound > ceiling:
                continue
            supply = batch.supply[slots]
            _weigh(regions, start, count, column, capacity, supply)
            if ceiling < _NEVER and capacity <= 1:  # This part of the bound holds only in a two-way match.
                bound += _return_bound(costs, start, count, supply, scratch)
            slots += bound <= ceiling
        if len(demand) == LANES:  # With the width a constant, the compiler drops every loop over it.
            _greedy(costs, LANES, batch, slots, demand, flows, out)
        else:
            _greedy(costs, len(demand), batch, slots, demand, flows, out)
        for slot in range(slots):
            if len(added):
                out[batch.images[slot]] = added[batch.images[slot]] + weight * out[batch.images[slot]]
            distance, place = out[batch.images[slot]], len(best) - 1
            if place >= 0 and distance < best[place]:
                while place > 0 and best[place - 1] > distance:
                    best[place] = best[place - 1]
                    place -= 1
                best[place] = distance
