"""Slow, plain versions of the matching kernels."""

import numpy as np


def plain_costs(first, second, knee):
    """d/(d + knee) between the values of two images' regions."""
    apart = np.linalg.norm(first[:, None, 2:].astype(float) - second[None, :, 2:], axis=2)
    return apart / (apart + knee)


def plain_irm(costs, first, second):
    """Take the closest pair that has weight left on both sides, until there is none."""
    costs, first, second = costs.astype(float), first.astype(float), second.astype(float)
    distance = 0.0
    while np.isfinite(costs).any():
        i, j = np.unravel_index(costs.argmin(), costs.shape)
        flow = min(first[i], second[j])
        distance += flow * costs[i, j]
        first[i] -= flow
        second[j] -= flow
        if first[i] <= 0:
            costs[i] = np.inf
        if second[j] <= 0:
            costs[:, j] = np.inf
    return distance


def shares(regions, column=0):
    return regions[:, column] / regions[:, column].sum(dtype=float)
