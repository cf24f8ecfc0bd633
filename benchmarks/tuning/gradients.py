"""IRM between pairs of images, and its gradient while the order of its matches stays fixed.

An image has `LANES` rows of float32 values, in units of the knee, and as many weights, with 0 for the rows it lacks.
"""

import numpy as np

from regionmatch.index.match.distances.euclidean import fill_euclidean
from regionmatch.index.match.irm import ALONE, match_block
from regionmatch.index.profiles.profile import UNLIMITED
from regionmatch.index.runtime.kernels import kernel
from regionmatch.index.runtime.simd import LANES

_NEGLIGIBLE = 2e-4


@kernel
def match(values: np.ndarray, weights: np.ndarray, pairs: np.ndarray, one_way: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's distance, and its matches (pairs, 2·`LANES`, 3): place in the cost matrix, flow and cost."""
    distances, matches = np.empty(len(pairs), np.float32), np.zeros((len(pairs), 2 * LANES, 3), np.float32)
    costs, columns, unpruned = np.empty((LANES, LANES), np.float32), np.arange(values.shape[2]), np.empty(0, np.float32)
    queries, capacity = values.transpose(0, 2, 1).copy(), UNLIMITED if one_way else 1.0
    for pair, (a, b) in enumerate(pairs):
        fill_euclidean(queries[a], columns, values[b], np.float32(1), costs)
        offsets, supply, flows = np.array([0, np.count_nonzero(weights[b])]), weights[b], np.zeros_like(costs)
        out = distances[pair : pair + 1]
        match_block(costs.copy(), offsets, supply.reshape(-1, 1), weights[a], 0, capacity, unpruned, flows, out, *ALONE)
        found = 0
        for j in range(LANES):
            for i in range(LANES):
                if flows[j, i] > 0:
                    matches[pair, found] = np.float32(j * LANES + i), flows[j, i], costs[j, i]
                    found += 1
    return distances, matches


@kernel
def pull_back(
    values: np.ndarray, pairs: np.ndarray, matches: np.ndarray, slopes: np.ndarray, one_way: bool
) -> tuple[np.ndarray, np.ndarray]:
    """From a loss's slope along each pair's distance, its gradients along the values and along the weights.

    The matches form a tree. A weight's slope is its region's potential, where u + v = cost for each match; each match
    uses up one of its regions, so going from the last to the first gives one new potential at a time.
    """
    along_values, along_weights = np.zeros_like(values), np.zeros(values.shape[:2], np.float32)
    for pair, (a, b) in enumerate(pairs):
        if abs(slopes[pair]) < _NEGLIGIBLE:
            continue
        u, v = np.full(LANES, np.nan), np.full(LANES, 0.0 if one_way else np.nan)
        for step in np.argsort(-matches[pair, :, 2]):
            place, flow, cost = matches[pair, step]
            j, i = divmod(int(place), LANES)
            if flow == 0:
                continue
            if np.isnan(u[i]):
                u[i] = cost / 2 if np.isnan(v[j]) else cost - v[j]
            if np.isnan(v[j]):
                v[j] = cost - u[i]
            gain = np.float32(slopes[pair] * flow * (1 - cost) ** 3 / (cost + 1e-6))  # As cost = d/(d + 1).
            for column in range(values.shape[2]):
                pull = gain * (values[a, i, column] - values[b, j, column])
                along_values[a, i, column] += pull
                along_values[b, j, column] -= pull
        for region in range(LANES):
            along_weights[a, region] += 0 if np.isnan(u[region]) else slopes[pair] * u[region]
            along_weights[b, region] += 0 if np.isnan(v[region]) else slopes[pair] * v[region]
    return along_values, along_weights
