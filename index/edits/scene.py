"""A decoded picture, with what the checks for edits derive from it."""

import math
from functools import cached_property

import cv2
import numpy as np

from regionmatch.index.edits.surround import Box, backdrop, inner_box, near
from regionmatch.index.images import decode

SIDE = 512
"""The longest side at which pictures are looked at. It leaves enough of a photo inside a phone's screenshot."""

_MIDDLE_GREY = 128  # What transparent pixels count as, here and in the store's thumbnails.
_LEAST_BACKDROP = 0.3  # The share of the outline that must have one colour.
_PAGE = 0.7  # The share of backdrop round the inner box, from which all that matters is inside it.


def scaling(across: float, down: float, left: float = 0.0, top: float = 0.0) -> np.ndarray:
    """The 3×3 matrix that scales a point and then shifts it."""
    return np.array([[across, 0, left], [0, down, top], [0, 0, 1]], np.float64)


def moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (n, 2) under an affine 3×3 matrix."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def shrunk(pixels: np.ndarray, scale: float) -> np.ndarray:
    """The pixels at a scale, by averaging. A scale near or over 1 leaves them as they are."""
    if scale > 0.95:
        return pixels
    size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


class Scene:
    """`pixels` (height, width, 3) uint8 sRGB, and `mask` (height, width), false where they are transparent.

    `data` is its file, if it has one. Points are (x, y) in these pixels, with (0, 0) at the picture's top left corner.
    """

    def __init__(self, pixels: np.ndarray, mask: np.ndarray, data: bytes | None = None) -> None:
        self.pixels, self.mask, self.cut_out, self.data = pixels, mask, not mask.all(), data
        self.height, self.width = mask.shape
        self._scaled: dict[float, np.ndarray] = {}

    @classmethod
    def of(cls, data: bytes) -> "Scene":
        """Decode a file's first frame. Raises `ImageError`."""
        picture = decode(data, SIDE)
        scene = cls(picture.pixels, picture.mask, data)
        return cls(scene.on(_MIDDLE_GREY).pixels, scene.mask, data) if scene.cut_out else scene

    def on(self, colour: np.ndarray | int) -> "Scene":
        """The scene with its transparent pixels in one colour."""
        return Scene(np.where(self.mask[..., None], self.pixels, colour).astype(np.uint8), np.ones_like(self.mask))

    def scaled(self, scale: float) -> np.ndarray:
        """The pixels within 9% of a scale. A picture that meets many others is then shrunk only a few times."""
        scale = 2 ** (round(4 * math.log2(scale)) / 4)
        if scale not in self._scaled:
            self._scaled[scale] = shrunk(self.pixels, scale)
        return self._scaled[scale]

    @property
    def corners(self) -> np.ndarray:
        """(4, 2), clockwise from the top left."""
        return np.array([[0, 0], [self.width, 0], [self.width, self.height], [0, self.height]], np.float64)

    @property
    def units(self) -> np.ndarray:
        """The matrix from shares of the width and height to pixels."""
        return scaling(self.width, self.height)

    @cached_property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)

    @cached_property
    def miniature(self) -> np.ndarray:
        """(32, 32) float32: the whole picture in grey."""
        return cv2.resize(self.grey, (32, 32), interpolation=cv2.INTER_AREA).astype(np.float32)

    @cached_property
    def backdrop(self) -> tuple[np.ndarray, float]:
        """The commonest colour along the outline, and its share of the outline."""
        return backdrop(self.pixels)

    @cached_property
    def inner(self) -> Box | None:
        """The photo inside a frame or a page, or the object on a plain backdrop."""
        colour, share = self.backdrop
        return inner_box(self.pixels, colour) if share >= _LEAST_BACKDROP else None

    @cached_property
    def subject(self) -> Box:
        """The inner box if little but backdrop lies round it, or else the whole picture."""
        if self.inner:
            left, top, right, bottom = self.inner
            plain = near(self.pixels, self.backdrop[0])
            outside = plain.size - (right - left) * (bottom - top)
            if np.count_nonzero(plain) - np.count_nonzero(plain[top:bottom, left:right]) >= _PAGE * outside:
                return self.inner
        return 0, 0, self.width, self.height
