"""Ward's agglomerative clustering (1963) of weighted colours."""

import numpy as np

from regionmatch.index.runtime import (
    LANES,
    aligned,
    inline,
    kernel,
    load,
    load_one,
    lowest,
    minimum,
    splat,
    store,
    where_less,
)

_NEVER = np.float32(np.inf)

# The table has a column for each cluster that is left, in no order, and then columns of infinity. Its first three rows
# are the axes. `_COST` is scratch.
_MASS, _NUMBER, _COST, _TABLE = range(3, 7)
# The notes have a column for each number. `_CHANGED` and `_CHECKED` are times, counted in joins from 1.
_PARENT, _PARTNER, _COLUMN, _CHANGED, _CHECKED, _NOTES = range(6)


@inline
def _cheapest_join(table: np.ndarray, left: int, column: np.intp) -> tuple[np.float32, np.uint32]:
    """The least cost of joining the cluster in `column` to another, and the lowest number that has that cost."""
    width, least, first = table.shape[1], splat(_NEVER), splat(_NEVER)
    x, y, z = load_one(table, column), load_one(table, width + column), load_one(table, 2 * width + column)
    mass, own = load_one(table, _MASS * width + column), table[0, column]
    table[0, column] = _NEVER
    for at in range(0, left, LANES):
        dx, dy, dz = load(table, at) - x, load(table, width + at) - y, load(table, 2 * width + at) - z
        other = load(table, _MASS * width + at)
        cost = (dx * dx + dy * dy + dz * dz) * (mass * other) / (mass + other)
        store(table, _COST * width + at, cost)
        least = minimum(cost, least)
    table[0, column], low = own, lowest(least)
    for at in range(0, left, LANES):
        number = load(table, _NUMBER * width + at)
        first = minimum(where_less(splat(low), load(table, _COST * width + at), splat(_NEVER), number), first)
    return low, np.uint32(lowest(first))


@inline
def _enter(tree: np.ndarray, number: np.uint32, cost: np.float32) -> None:
    """Set a cluster's cost in a tournament, whose node i holds the lesser of nodes 2i and 2i + 1.

    An entry is the cost's bits and then the number, so node 1 has the first cluster of least cost.
    """
    u = np.uint64
    node, entry = u(len(tree) // 2 + number), u(np.float32(cost).view(np.uint32)) << u(32) | u(number)
    while node:
        tree[node] = entry
        node, entry = node >> u(1), min(entry, tree[node ^ u(1)])


@kernel
def ward(points: np.ndarray, masses: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cluster, int32 (n,) and numbered by first point, and the clusters' means, float32 (3, clusters).

    points is float32 (3, n) and masses (n,). Joining two clusters costs m₁m₂/(m₁ + m₂)·‖μ₁ − μ₂‖², and the cheapest
    pair joins until `most` are left. A join never makes another join cheaper, so an out-of-date cost is a lower bound.
    It is computed again only when it is the least. A tie goes to the cluster with the first point.
    """
    count = len(masses)
    width = -(-count // LANES) * LANES
    table, notes = aligned(_TABLE * width).reshape(_TABLE, width), np.empty((_NOTES, count), np.uint32)
    tree = np.full(2 * width, ~np.uint64(0))
    for at in range(0, table.size, LANES):
        store(table, at, splat(_NEVER))
    for one in range(count):
        table[0, one], table[1, one], table[2, one] = points[0, one], points[1, one], points[2, one]
        table[_MASS, one], table[_NUMBER, one] = masses[one], one
        notes[_PARENT, one] = notes[_PARTNER, one] = notes[_COLUMN, one] = one
        notes[_CHANGED, one], notes[_CHECKED, one] = 1, 0
        _enter(tree, np.uint32(one), np.float32(0))
    left, unchecked, now = count, np.intp(0), np.uint32(1)
    while left > most:
        # Until the first join, the next one to check is known without waiting for the last one's cost.
        a = np.uint32(unchecked) if unchecked < left == count else np.uint32(tree[1])
        b = notes[_PARTNER, a]
        if notes[_CHECKED, a] < notes[_CHANGED, a] or notes[_CHECKED, a] < notes[_CHANGED, b]:
            cost, notes[_PARTNER, a] = _cheapest_join(table, left, np.intp(notes[_COLUMN, a]))
            notes[_CHECKED, a] = now
            _enter(tree, a, cost)
            unchecked += cost > 0
            continue
        a, b = (a, b) if a < b else (b, a)
        kept, gone, left, now = notes[_COLUMN, a], notes[_COLUMN, b], left - 1, np.uint32(now + 1)
        _enter(tree, b, _NEVER)
        table[_MASS, kept] += table[_MASS, gone]
        for axis in range(3):
            table[axis, kept] += (table[axis, gone] - table[axis, kept]) * (table[_MASS, gone] / table[_MASS, kept])
        notes[_PARENT, b], notes[_CHANGED, a], notes[_CHANGED, b] = a, now, now
        notes[_COLUMN, np.uint32(table[_NUMBER, left])] = gone
        for row in range(_COST):
            table[row, gone] = table[row, left]
            table[row, left] = _NEVER
    clusters, means, found = np.empty(count, np.int32), np.empty((3, left), np.float32), 0
    for one in range(count):
        if notes[_PARENT, one] == one:
            for axis in range(3):
                means[axis, found] = table[axis, notes[_COLUMN, one]]
            clusters[one] = found
            found += 1
        else:
            clusters[one] = clusters[notes[_PARENT, one]]
    return clusters, means
