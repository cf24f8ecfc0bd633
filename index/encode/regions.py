"""The statistics of labelled pixels, for every profile."""

import numpy as np

from regionmatch.index.runtime import kernel


@kernel
def region_sums(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """float64 (count, columns): the sums of `values` (n, columns) under each of `labels` (n,). Label −1 is left out."""
    sums = np.zeros((count, values.shape[1]))
    for at in range(len(labels)):
        if labels[at] >= 0:
            for column in range(values.shape[1]):
                sums[labels[at], column] += values[at, column]
    return sums


def region_statistics(labels: np.ndarray, image: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Areas in pixels (count,), means (count, c) and population covariances (count, c, c) of an image (..., c).

    `labels` (...) is int32, −1 where a pixel does not count, and every label below `count` has a pixel.
    """
    channels = image.shape[-1]
    values = np.ones((labels.size, channels + 1))
    values[:, 1:] = image.reshape(-1, channels)
    products = np.einsum("ni,nj->nij", values, values).reshape(labels.size, -1)
    sums = region_sums(labels.ravel(), products, count).reshape(count, channels + 1, channels + 1)
    areas = sums[:, 0, 0]
    moments = sums / areas[:, None, None]
    means = moments[:, 0, 1:]
    return areas, means, moments[:, 1:, 1:] - means[:, :, None] * means[:, None, :]
