"""Ward's agglomerative clustering (1963) of weighted colours."""

import numpy as np

from regionmatch.index.runtime import (
    LANES,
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
# are the axes. `_LEAST` is the cost of the cluster's cheapest join, and `_COST` is scratch.
_MASS, _NUMBER, _LEAST, _COST, _TABLE = range(3, 8)
# The notes have a column for each number. `_CHANGED` and `_CHECKED` are times, counted in joins from 1.
_PARENT, _PARTNER, _COLUMN, _CHANGED, _CHECKED, _NOTES = range(6)


@inline
def _first_with(table: np.ndarray, row: int, left: int, value: np.float32) -> np.uint32:
    """The lowest number of the clusters that have `value`, which is the least, in a row of the table."""
    width, first = table.shape[1], splat(_NEVER)
    for at in range(0, left, LANES):
        number = load(table, _NUMBER * width + at)
        first = minimum(where_less(splat(value), load(table, row * width + at), splat(_NEVER), number), first)
    return np.uint32(lowest(first))


@inline
def _cheapest_join(table: np.ndarray, left: int, column: np.intp) -> np.float32:
    """The least cost of joining the cluster in `column` to another. Each one's cost is left in the row `_COST`."""
    width, least = table.shape[1], splat(_NEVER)
    x, y, z = load_one(table, column), load_one(table, width + column), load_one(table, 2 * width + column)
    mass, own = load_one(table, _MASS * width + column), table[0, column]
    table[0, column] = _NEVER
    for at in range(0, left, LANES):
        dx, dy, dz = load(table, at) - x, load(table, width + at) - y, load(table, 2 * width + at) - z
        other = load(table, _MASS * width + at)
        cost = (dx * dx + dy * dy + dz * dz) * (mass * other) / (mass + other)
        store(table, _COST * width + at, cost)
        least = minimum(cost, least)
    table[0, column] = own
    return lowest(least)


@kernel
def ward(points: np.ndarray, masses: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cluster, int32 (n,) and numbered by first point, and the clusters' means, float32 (3, clusters).

    points is float32 (3, n) and masses (n,). Joining two clusters costs m₁m₂/(m₁ + m₂)·‖μ₁ − μ₂‖², and the cheapest
    pair joins until `most` are left. A join never makes another join cheaper, so an out-of-date cost is a lower bound.
    It is computed again only when it is the least. A tie goes to the cluster with the first point.
    """
    count = len(masses)
    width = -(-count // LANES) * LANES
    table, notes = np.empty((_TABLE, width), np.float32), np.empty((_NOTES, count), np.uint32)
    for at in range(0, table.size, LANES):
        store(table, at, splat(_NEVER))
    for one in range(count):
        table[0, one], table[1, one], table[2, one] = points[0, one], points[1, one], points[2, one]
        table[_MASS, one], table[_NUMBER, one], table[_LEAST, one] = masses[one], one, 0
        notes[_PARENT, one] = notes[_PARTNER, one] = notes[_COLUMN, one] = one
        notes[_CHANGED, one], notes[_CHECKED, one] = 1, 0
    left, unchecked, now = count, np.intp(0), np.uint32(1)
    while left > most:
        if unchecked < left == count:  # Until the first join, the next one to check is the first with a cost of 0.
            a = np.uint32(unchecked)
        else:
            low = splat(_NEVER)
            for at in range(0, left, LANES):
                low = minimum(load(table, _LEAST * width + at), low)
            a = _first_with(table, _LEAST, left, lowest(low))
        b = notes[_PARTNER, a]
        if notes[_CHECKED, a] < notes[_CHANGED, a] or notes[_CHECKED, a] < notes[_CHANGED, b]:
            table[_LEAST, notes[_COLUMN, a]] = cost = _cheapest_join(table, left, np.intp(notes[_COLUMN, a]))
            notes[_PARTNER, a], notes[_CHECKED, a] = _first_with(table, _COST, left, cost), now
            unchecked += cost > 0
            continue
        a, b = (a, b) if a < b else (b, a)
        kept, gone, left, now = notes[_COLUMN, a], notes[_COLUMN, b], left - 1, np.uint32(now + 1)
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
