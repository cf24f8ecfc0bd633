"""Ward's agglomerative clustering (1963) of weighted colours."""

import numpy as np

from regionmatch.index.runtime import LANES, inline, kernel, load, lowest, minimum, splat, where_less, with_lane

_NEVER = np.float32(np.inf)
_NUMBERS = np.arange(LANES, dtype=np.float32)
_MASS = 3  # The row of the table that follows the three axes.


@inline
def _nearest(table: np.ndarray, count: int, one: int) -> tuple[int, np.float32]:
    """The cluster that `one` joins most cheaply, and the cost. Clusters that no longer exist lie at infinity."""
    width = table.shape[1]
    x, y, z, mass = splat(table[0, one]), splat(table[1, one]), splat(table[2, one]), splat(table[_MASS, one])
    least, partner, number = splat(_NEVER), splat(0.0), load(_NUMBERS, 0)
    for at in range(0, count, LANES):
        dx, dy, dz = load(table, at) - x, load(table, width + at) - y, load(table, 2 * width + at) - z
        other = load(table, _MASS * width + at)
        cost = (dx * dx + dy * dy + dz * dz) * (mass * other) / (mass + other)
        if at == one - one % LANES:
            cost = with_lane(cost, one % LANES, splat(_NEVER))
        partner, least = where_less(cost, least, number, partner), minimum(cost, least)
        number = number + splat(LANES)
    best = lowest(least)
    return int(lowest(where_less(splat(best), least, splat(_NEVER), partner))), best


@kernel
def ward(points: np.ndarray, masses: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cluster, int32 (n,) and numbered by first point, and the clusters' means, float32 (3, clusters).

    points is float32 (3, n) and masses (n,). Joining two clusters costs m₁m₂/(m₁ + m₂)·‖μ₁ − μ₂‖², and the cheapest
    pair joins until `most` are left. A join never makes another join cheaper, so an out-of-date cost is a lower bound.
    It is computed again only when it is the least.
    """
    count = len(masses)
    width = -(-count // LANES) * LANES
    table, least = np.full((4, width), _NEVER), np.full(width, _NEVER)
    for one in range(count):
        table[0, one], table[1, one], table[2, one] = points[0, one], points[1, one], points[2, one]
        table[_MASS, one], least[one] = masses[one], 0
    parents, partners = np.arange(count), np.arange(count)
    changed, checked = np.zeros(count, np.int32), np.full(count, -1, np.int32)  # Times, counted in joins.
    joins = 0
    while count - joins > most:
        low, place, number = splat(_NEVER), splat(0.0), load(_NUMBERS, 0)
        for at in range(0, width, LANES):
            place, low = where_less(load(least, at), low, number, place), minimum(load(least, at), low)
            number = number + splat(LANES)
        one = int(lowest(where_less(splat(lowest(low)), low, splat(_NEVER), place)))
        if checked[one] < max(changed[one], changed[partners[one]]):
            partners[one], least[one] = _nearest(table, count, one)
            checked[one] = joins
            continue
        a, b = min(one, partners[one]), max(one, partners[one])
        table[_MASS, a] += table[_MASS, b]
        for axis in range(3):
            table[axis, a] += (table[axis, b] - table[axis, a]) * (table[_MASS, b] / table[_MASS, a])
        joins += 1
        parents[b], table[0, b], least[b], changed[a], changed[b] = a, _NEVER, _NEVER, joins, joins
    clusters, means, found = np.empty(count, np.int32), np.empty((3, count - joins), np.float32), 0
    for one in range(count):
        if parents[one] == one:
            means[0, found], means[1, found], means[2, found] = table[0, one], table[1, one], table[2, one]
            clusters[one] = found
            found += 1
        else:
            clusters[one] = clusters[parents[one]]
    return clusters, means
