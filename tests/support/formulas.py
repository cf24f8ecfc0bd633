"""The papers' formulas as they are printed, in plain NumPy and SciPy."""

import numpy as np
from scipy.linalg import inv, sqrtm
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def gaussian_square(name, x, a, y, b):
    """D² between N(x, a) and N(y, b)."""
    gap = x - y
    if name == "mahalanobis":
        return gap @ (inv(a) + inv(b)) @ gap / 2
    if name == "bhattacharyya":
        return gap @ inv(a + b) @ gap / 2
    root = sqrtm(a)
    beyond_means = {
        "euclidean": 0,
        "frechet": np.trace(a + b - 2 * sqrtm(root @ b @ root).real),
        "frobenius": np.linalg.norm(a - b) ** 2,
        "kl": (np.trace(inv(b) @ a) + np.trace(inv(a) @ b) - 6) / 2,
        "jensen-shannon": (np.trace(2 * inv(a + b) @ a) + np.trace(2 * inv(a + b) @ b)) / 2,
    }
    return gap @ gap + beyond_means[name]


def log_joint(points, weights, means, covariances):
    """(k, n): log of each component's weight times its density."""
    parts = zip(weights, means, covariances, strict=True)
    return np.array([np.log(weight) + multivariate_normal(mean, s).logpdf(points) for weight, mean, s in parts])


def message_length(points, weights, means, covariances):
    likelihood = logsumexp(log_joint(points, weights, means, covariances), axis=0).sum()
    return -likelihood + 4.5 * np.log(weights).sum() + 5 * len(weights) * np.log(len(points))


def figueiredo_jain(points, starts, ridge, tolerance):
    """The (cost, weights, means, covariances) of lowest cost, with everything computed afresh at each step."""
    weights, means = np.full(len(starts), 1 / len(starts)), points[starts]
    covariances = np.array([np.eye(3) * (points.var(axis=0).max() / 10 + ridge)] * len(starts))
    models = []

    def without(m):
        left = np.delete(weights, m)
        return left / left.sum(), np.delete(means, m, 0), np.delete(covariances, m, 0)

    while True:
        cost = np.inf
        while True:
            m, before = 0, len(weights)
            while m < len(weights):
                joint = log_joint(points, weights, means, covariances)
                responsibility = np.exp(joint[m] - logsumexp(joint, axis=0))
                if responsibility.sum() <= 4.5:
                    weights, means, covariances = without(m)
                    continue
                weights[m] = (responsibility.sum() - 4.5) / (len(points) - 4.5 * len(weights))
                weights /= weights.sum()
                means[m] = np.average(points, axis=0, weights=responsibility)
                covariances[m] = np.cov(points.T, aweights=responsibility, bias=True) + ridge * np.eye(3)
                m += 1
            previous, cost = cost, message_length(points, weights, means, covariances)
            if len(weights) == before and abs(previous - cost) <= tolerance * abs(cost):
                break
        models.append((cost, weights.copy(), means.copy(), covariances.copy()))
        if len(weights) == 1:
            return min(models, key=lambda model: model[0])
        weights, means, covariances = without(weights.argmin())
