"""Superpixels by scikit-image's SLIC (Achanta and others, 2012), and smoothing that respects a mask."""

import numpy as np


def _extended(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The image with each masked pixel replaced by the nearest visible one, so that masked colours never count."""
    from scipy.ndimage import distance_transform_edt

    if mask.all():
        return image
    return image[tuple(distance_transform_edt(~mask, return_distances=False, return_indices=True))]


def smooth(image: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """float32 (height, width, 3) under a Gaussian blur of `sigma` pixels."""
    if not sigma:
        return image
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(_extended(image, mask), (sigma, sigma, 0))


def superpixels(image: np.ndarray, mask: np.ndarray, segments: int, compactness: float) -> np.ndarray:
    """Labels (height, width) for about `segments` superpixels over the visible part of an image, and −1 elsewhere.

    `compactness` is in the image's own units. Some labels may go unused.
    """
    from skimage.segmentation import slic

    rows, columns = np.nonzero(mask)
    box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    # SLIC's own `mask` is not used, since it leaves pixels of thin masks unlabelled. SLIC scales the values to span 1,
    # so `compactness` is scaled to match.
    part = _extended(image[box], mask[box]).astype(np.float64)
    wanted = round(segments / mask[box].mean())
    labels = np.full(mask.shape, -1)
    labels[box] = slic(part, wanted, compactness / max(np.ptp(part), 1e-6), convert2lab=False, start_label=0)
    return np.where(mask, labels, -1)
