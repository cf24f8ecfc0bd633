"""Naming what was done to a picture's frame, from where it lies in another."""

import cv2
import numpy as np

from regionmatch.index.edits.scene import Scene, moved
from regionmatch.index.edits.surround import near

_LEAST_TURN = 1.0  # Degrees.
_LEAST_STRETCH = 1.04
_LEAST_OUTSIDE, _LOST_BY_TILTING = 0.04, 0.18  # Shares of a picture's area.
_FRAME, _PAGE = 0.97, 0.45  # The shares of a frame, and of a page, that have one colour.


def _surround(scene: Scene, outline: np.ndarray, tilted: bool) -> str | None:
    """The word for what a scene has outside the other picture's outline, if it has anything."""
    if (
        cv2.intersectConvexConvex(*np.array([scene.corners, outline], np.float32))[0]
        > (1 - _LEAST_OUTSIDE) * scene.mask.size
    ):
        return None
    step = max(1, max(scene.mask.shape) // 96)
    pixels = np.ascontiguousarray(scene.pixels[::step, ::step])
    covered = np.zeros(pixels.shape[:2], np.uint8)
    cv2.fillConvexPoly(covered, np.rint(outline / step).astype(np.int32), 1)
    share = 1 - covered.mean()
    outside = cv2.dilate(covered, np.ones((3, 3), np.uint8)) == 0
    if share < _LEAST_OUTSIDE / 2 or not outside.any():
        return None
    flat = near(pixels, np.median(pixels.reshape(-1, 3)[np.flatnonzero(outside)[::7]], axis=0))[outside].mean()
    if flat >= _FRAME or (tilted and flat >= _PAGE + 0.3):
        return None if tilted else "framed"
    if flat >= _PAGE and scene.inner:
        left, top, right, bottom = (edge // step for edge in scene.inner)
        if outside[top:bottom, left:right].mean() < 0.1:
            return "screenshot" if share > 0.4 else "captioned"
    return None if tilted and share < _LOST_BY_TILTING else "cropped"


def frame_changes(first: Scene, second: Scene, matrix: np.ndarray) -> tuple[list[str], int]:
    """The words for a matrix from the second scene to the first; and above 0 if the first looks like the original.

    An original has more of the picture than its crop, and less round it than a framed one or a screenshot.
    """
    linear = matrix[:2, :2]
    mirrored = np.linalg.det(linear) < 0
    angle = abs(np.degrees(np.arctan2(linear[1, 0], linear[0, 0])))
    longer, shorter = np.linalg.svd(linear, compute_uv=False)
    tilted = abs((angle + 45) % 90 - 45) >= _LEAST_TURN
    named = {
        "mirrored": mirrored,
        "turned": (min(angle, 180 - angle) if mirrored else angle) >= _LEAST_TURN,
        "stretched": longer > shorter * _LEAST_STRETCH,
    }
    round_second = _surround(first, moved(matrix, second.corners), tilted)
    round_first = _surround(second, moved(np.linalg.inv(matrix), first.corners), tilted)
    lead = {None: 0, "cropped": 1}
    words = [word for word, holds in named.items() if holds] + [word for word in (round_first, round_second) if word]
    return words, lead.get(round_second, -1) - lead.get(round_first, -1)
