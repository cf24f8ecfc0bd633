"""Ward's agglomerative clustering (1963) of weighted points."""

import numpy as np

from regionmatch.index.kernels import inline, kernel


@inline
def _nearest(points: np.ndarray, masses: np.ndarray, shut: np.ndarray, one: int, costs: np.ndarray) -> int:
    """The first open cluster that `one` joins most cheaply. Leaves every cluster's cost in `costs`."""
    costs[:] = 0
    for axis in range(len(points)):
        row, own = points[axis], points[axis, one]
        for other in range(len(costs)):
            costs[other] += (row[other] - own) * (row[other] - own)
    mass = masses[one]
    for other in range(len(costs)):
        costs[other] = costs[other] * (mass * masses[other] / (mass + masses[other])) + shut[other]
    costs[one] = np.inf
    return int(np.argmin(costs))


@kernel
def ward(points: np.ndarray, masses: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """Each point's cluster, int32 and numbered by first point, and how many there are. Uses up its float32 arguments.

    points is (axes, n) and masses (n,). Joining two clusters costs m₁m₂/(m₁ + m₂)·‖μ₁ − μ₂‖², and the cheapest pair
    joins until `most` are left.
    """
    count = len(masses)
    parents, partners = np.arange(count).astype(np.int32), np.empty(count, np.int32)
    shut, costs, least = np.zeros(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for one in range(count):
        partners[one] = _nearest(points, masses, shut, one, costs)
        least[one] = costs[partners[one]]
    for _ in range(count - most):
        one = int(np.argmin(least))
        a, b = min(one, partners[one]), max(one, partners[one])
        points[:, a] += (points[:, b] - points[:, a]) * (masses[b] / (masses[a] + masses[b]))
        masses[a] += masses[b]
        parents[b], shut[b], least[b], partners[b], partners[a] = a, np.inf, np.inf, -1, b
        for one in range(count):
            if partners[one] == a or partners[one] == b:
                partners[one] = _nearest(points, masses, shut, one, costs)
                least[one] = costs[partners[one]]
    clusters, found = np.empty(count, np.int32), 0
    for one in range(count):
        clusters[one] = found if parents[one] == one else clusters[parents[one]]
        found += parents[one] == one
    return clusters, found
