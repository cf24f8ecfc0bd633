"""Laying one picture over another, to a fraction of a pixel."""

from typing import NamedTuple

import cv2
import numpy as np

from regionmatch.index.edits.scene import Scene, moved, scaling

_AREA = 192 * 128  # The most pixels that are compared.
_LEAST_SIDE = 16
_LEAST_COVER = 0.6  # One of the pictures must lie in the other by this share.
_MOST_ZOOM = 16.0
_TRACKED, _FEWEST_TRACKED = 48, 5
_CENTRES = scaling(1, 1, 0.5, 0.5)  # From OpenCV's points, which count from the first pixel's centre, to a scene's.
_EDGES = np.linalg.inv(_CENTRES)


class Overlay(NamedTuple):
    """Two pictures on one grid, which is that of the smaller one.

    base, other: (height, width, 3) uint8, the smaller picture and the part of the larger that lies under it.
    shared:      (height, width) bool, where both have pixels, away from their edges.
    matrix:      3×3, from the second scene's pixels to the first's.
    """

    base: np.ndarray
    other: np.ndarray
    shared: np.ndarray
    matrix: np.ndarray


def detail(pixels: np.ndarray) -> np.ndarray:
    """(height, width) float32: the fine detail in grey, without the finest, which resampling and JPEG change."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return cv2.GaussianBlur(grey, (5, 5), 0.9) - cv2.blur(grey, (7, 7))


def _evened(pixels: np.ndarray) -> np.ndarray:
    """uint8: the detail at equal contrast everywhere, so that tracking ignores a change of tone."""
    fine = detail(pixels)
    return cv2.convertScaleAbs(fine / (cv2.blur(np.abs(fine), (13, 13)) + 2), alpha=30, beta=128)


def _warped(pixels: np.ndarray, matrix: np.ndarray, like: np.ndarray, border: int) -> np.ndarray:
    """`pixels` on the grid of `like`. The matrix goes from that grid to theirs."""
    inverse = (_EDGES @ matrix @ _CENTRES)[:2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, inverse, like.shape[1::-1], flags=flags, borderMode=border)


def _correction(base: np.ndarray, other: np.ndarray, corners: np.ndarray) -> np.ndarray | None:
    """The small similarity that takes `base` onto `other`, by tracking corners (Lucas and Kanade, 1981) and RANSAC."""
    tracked, found, _ = cv2.calcOpticalFlowPyrLK(
        base, other, corners, corners.copy(), winSize=(13, 13), maxLevel=2, criteria=(3, 10, 0.03)
    )
    kept = found.ravel() > 0
    if kept.sum() < _FEWEST_TRACKED:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(corners[kept], tracked[kept], ransacReprojThreshold=0.7, maxIters=100)
    if matrix is None or inliers.sum() < max(_FEWEST_TRACKED, 0.3 * len(corners)):
        return None
    return _CENTRES @ np.vstack([matrix, [0, 0, 1]]) @ _EDGES


def _zoom(matrix: np.ndarray) -> float:
    return float(abs(np.linalg.det(matrix)) ** 0.5)


def overlay(first: Scene, second: Scene, guess: np.ndarray) -> Overlay | None:
    """Refine a guess at the matrix from the second scene to the first. None if the pictures do not fit there."""
    zoom = _zoom(guess)
    if not 1 / _MOST_ZOOM < zoom < _MOST_ZOOM:
        return None
    if second.mask.size * zoom**2 > first.mask.size * 1.01:
        turned = overlay(second, first, np.linalg.inv(guess))
        return turned and turned._replace(matrix=np.linalg.inv(turned.matrix))
    outlines = np.array([first.corners, moved(guess, second.corners)], np.float32)
    if cv2.intersectConvexConvex(*outlines)[0] < _LEAST_COVER * second.mask.size * zoom**2:
        return None

    base = second.scaled(min(1, zoom, (_AREA / second.mask.size) ** 0.5))
    source = first.scaled(base.shape[1] / second.width / zoom)
    if min(base.shape[:2]) < _LEAST_SIDE:
        return None
    from_base = scaling(second.width / base.shape[1], second.height / base.shape[0])
    to_source = scaling(source.shape[1] / first.width, source.shape[0] / first.height)
    matrix, evened = to_source @ guess @ from_base, _evened(base)
    corners = cv2.goodFeaturesToTrack(evened[::2, ::2].copy(), _TRACKED, 0.02, evened.size**0.5 / 24)
    if corners is None:
        return None
    corners *= 2
    for _ in range(3):
        correction = _correction(evened, _evened(_warped(source, matrix, base, cv2.BORDER_REPLICATE)), corners)
        if correction is None:
            return None
        matrix = matrix @ correction
        if np.abs(moved(correction, corners[:, 0]) - corners[:, 0]).max() < 1:
            break
    covered = _warped(np.full(source.shape[:2], 255, np.uint8), matrix, base, cv2.BORDER_CONSTANT)
    shared = cv2.erode(covered, np.ones((7, 7), np.uint8), borderValue=0) > 127
    other = _warped(source, matrix, base, cv2.BORDER_REPLICATE)
    return Overlay(base, other, shared, np.linalg.inv(to_source) @ matrix @ np.linalg.inv(from_base))
