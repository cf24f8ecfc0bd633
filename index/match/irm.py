"""Integrated Region Matching (Wang, Li and Wiederhold, 2001), and the bound that prunes it.

A block of cost matrices is float32 (stored regions, query regions padded to whole lanes). `demand` holds the query's
weights, with 0 in the padding. An image's `supply` holds its regions' weights. The two sum to 1, except in a one-way
match, where the supply is the larger and may be left over.
"""

import numpy as np

from regionmatch.index.kernels import inline, kernel
from regionmatch.index.lanes import (
    LANES,
    first_equal,
    load,
    lowest,
    minimum,
    splat,
    store,
    total,
    where_less,
    with_lane,
)

_NEVER = np.float32(np.inf)
_FAR = np.float32(1e30)  # Keeps the padding out of a minimum, and still gives 0 when multiplied by its weight.
_SLACK = np.float32(1.0001)  # More than float32 rounding can lift a bound above the distance that it bounds.

# Rows of the scratch array, each with a value for every query region.
_LEFT, _NEAREST, _PARTNER, _SHUT, _PADDING = range(5)


@inline
def _scratch(demand: np.ndarray) -> np.ndarray:
    scratch = np.zeros((5, len(demand)), np.float32)
    for region in range(len(demand)):
        scratch[_PADDING, region] = 0 if demand[region] > 0 else _FAR
    return scratch


@inline
def _find_partners(costs: np.ndarray, start: int, count: int, scratch: np.ndarray) -> None:
    """Note each open query region's nearest stored region, the first of them in a tie."""
    width = costs.shape[1]
    for lane in range(0, width, LANES):
        nearest, partner, number = splat(_NEVER), splat(0.0), splat(0.0)
        for row in range(start, start + count):
            cost = load(costs, row * width + lane)
            partner = where_less(cost, nearest, number, partner)
            nearest = minimum(cost, nearest)
            number = number + splat(1.0)
        store(scratch, _NEAREST * width + lane, nearest + load(scratch, _SHUT * width + lane))
        store(scratch, _PARTNER * width + lane, partner)


@inline
def _greedy(
    costs: np.ndarray,
    start: int,
    count: int,
    demand: np.ndarray,
    supply: np.ndarray,
    ceiling: float,
    scratch: np.ndarray,
    flows: np.ndarray,
) -> float:
    """Σ flow · cost, giving the closest pair that has weight left the smaller of its two remainders, again and again.

    Uses up `supply` and rows start to start + count of `costs`. Gives infinity once the sum must pass `ceiling`.
    `flows`, unless it is empty, is shaped like `costs` and receives each pair's weight.
    """
    width = costs.shape[1]
    unmet = 0.0
    for lane in range(0, width, LANES):
        weights = load(demand, lane)
        unmet += total(weights)
        store(scratch, _LEFT * width + lane, weights)
        store(scratch, _SHUT * width + lane, where_less(splat(0.0), weights, splat(0.0), splat(_NEVER)))
    _find_partners(costs, start, count, scratch)
    distance = 0.0
    while True:
        nearest = load(scratch, _NEAREST * width)
        cost, group = lowest(nearest), 0
        for lane in range(LANES, width, LANES):
            others = load(scratch, _NEAREST * width + lane)
            if lowest(others) < cost:
                nearest, cost, group = others, lowest(others), lane
        if not cost < _NEVER:
            return distance
        if distance + (unmet - 1e-5) * cost > ceiling:  # Costs only rise from here.
            return np.inf
        lane = first_equal(nearest, splat(cost))
        region = np.uint64(group + lane)
        partner = np.uint32(scratch[_PARTNER, region])
        wanted, offered = scratch[_LEFT, region], supply[partner]
        flow = min(wanted, offered)
        scratch[_LEFT, region], supply[partner] = wanted - flow, offered - flow
        distance += np.float64(flow) * cost
        unmet -= flow
        if len(flows):
            flows[start + partner, region] = flow
        if wanted <= offered:
            shut = load(scratch, _SHUT * width + group)
            store(scratch, _SHUT * width + group, with_lane(shut, lane, splat(_NEVER)))
            store(scratch, _NEAREST * width + group, with_lane(nearest, lane, splat(_NEVER)))
        if offered <= wanted:
            for lane in range(0, width, LANES):
                store(costs, (start + partner) * width + lane, splat(_NEVER))
            _find_partners(costs, start, count, scratch)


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

    The two together are a feasible point of the transport problem's dual, so they never pass its cost, nor IRM.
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


@kernel
def demand_of(query: np.ndarray, column: int, share: float) -> np.ndarray:
    """A query's weights, summing to `share` and padded, and rounded just as a stored image's are."""
    demand = np.zeros(-(-len(query) // LANES) * LANES, np.float32)
    _weigh(query, 0, len(query), column, share, demand)
    return demand


@kernel
def match_block(
    costs: np.ndarray,
    offsets: np.ndarray,
    regions: np.ndarray,
    demand: np.ndarray,
    column: int,
    capacity: float,
    one_way: bool,
    best: np.ndarray,
    flows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out` (images,) float32 to the IRM distance between a query and each image of a block. Uses up `costs`.

    An image supplies `column` of its regions, scaled to sum to `capacity`.
    `best` (k,) float32 holds the k smallest distances so far, ascending, and is kept up to date. An image that is
    surely beyond them all gets infinity. When `best` is empty, nothing is pruned.
    """
    scratch = _scratch(demand)
    most = 0
    for image in range(len(out)):
        most = max(most, offsets[image + 1] - offsets[image])
    supply = np.empty(most, np.float32)
    for image in range(len(out)):
        start, count = offsets[image], offsets[image + 1] - offsets[image]
        out[image] = _NEVER
        ceiling = best[-1] * _SLACK if len(best) else _NEVER
        bound = _one_way_bound(costs, start, count, demand, scratch) if ceiling < _NEVER else 0.0
        if bound > ceiling:
            continue
        _weigh(regions, start, count, column, capacity, supply)
        if ceiling < _NEVER and not one_way and bound + _return_bound(costs, start, count, supply, scratch) > ceiling:
            continue
        out[image] = _greedy(costs, start, count, demand, supply, ceiling, scratch, flows)
        place = len(best) - 1
        if place >= 0 and out[image] < best[place]:
            while place > 0 and best[place - 1] > out[image]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = out[image]


@kernel
def lower_bound(costs: np.ndarray, regions: np.ndarray, demand: np.ndarray, column: int) -> float:
    """The bound by which `match_block` prunes one image in a two-way match."""
    scratch, count = _scratch(demand), len(regions)
    supply = np.empty(count, np.float32)
    _weigh(regions, 0, count, column, 1.0, supply)
    return _one_way_bound(costs, 0, count, demand, scratch) + _return_bound(costs, 0, count, supply, scratch)
