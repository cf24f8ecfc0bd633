"""Finding the photo inside a frame or a screenshot."""

import cv2
import numpy as np

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""

TOLERANCE = 10  # Levels by which a flat area's pixels may differ, as they do in a JPEG.

_STROKE = 0.025  # Of the shorter side. Whatever is thinner is text, or a rule.
_LEAST_AREA, _MOST_AREA = 0.03, 0.93


def backdrop(pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """The commonest colour along the outline of uint8 (height, width, 3), and its share of the outline."""
    outline = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    cells = (outline >> 4) @ np.array([256, 16, 1])
    colour = outline[cells == np.bincount(cells).argmax()].mean(axis=0).round()
    return colour, float(near(outline[None], colour).mean())


def near(pixels: np.ndarray, colour: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
    """(height, width) bool: the pixels that have about one colour."""
    return cv2.inRange(pixels, colour - tolerance, colour + tolerance) > 0


def inner_box(pixels: np.ndarray, colour: np.ndarray) -> Box | None:
    """The box round the most detailed thing on a backdrop of some colour. None if that is tiny, or nearly all."""
    height, width = pixels.shape[:2]
    stroke = np.ones((2 * int(_STROKE * min(height, width) / 2) + 3,) * 2, np.uint8)
    solid = cv2.morphologyEx((~near(pixels, colour, TOLERANCE / 2)).view(np.uint8), cv2.MORPH_OPEN, stroke)
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = [cv2.boundingRect(outline) for outline in outlines]
    boxes = [box for box in boxes if box[2] * box[3] >= _LEAST_AREA * height * width]
    if not boxes:
        return None
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    varied = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 2
    x, y, across, down = max(boxes, key=lambda box: varied[box[1] :, box[0] :][: box[3], : box[2]].sum())
    return (x, y, x + across, y + down) if across * down <= _MOST_AREA * height * width else None
