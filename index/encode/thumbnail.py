"""The 8×8 grey thumbnail by which copies of a picture are found."""

import numpy as np

from regionmatch.index.images import Picture
from regionmatch.index.runtime import inline, kernel

SIDE = 8


@inline
def _overlap(pixel: int, cell: int, length: int) -> int:
    """How much of a pixel lies in a cell, in eighths of a pixel."""
    return max(0, min((pixel + 1) * SIDE, (cell + 1) * length) - max(pixel * SIDE, cell * length))


@kernel
def _thumbnail(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """uint8 (height, 3 · width) and (height, width) → (64,): the mean luma over each cell's exact area."""
    height, width = mask.shape
    out = np.empty(SIDE * SIDE, np.uint8)
    band = np.empty(width, np.int32)
    for down in range(SIDE):
        band[:] = 0
        for y in range(down * height // SIDE, min(height, (down + 1) * height // SIDE + 1)):
            share, line, seen = _overlap(y, down, height), pixels[y], mask[y]
            for x in range(width):
                luma = 77 * line[3 * x] + 150 * line[3 * x + 1] + 29 * line[3 * x + 2]
                band[x] += share * (luma if seen[x] else 128 * 256)
        for across in range(SIDE):
            whole = 0
            for x in range(across * width // SIDE, min(width, (across + 1) * width // SIDE + 1)):
                whole += _overlap(x, across, width) * band[x]
            out[down * SIDE + across] = (whole + 128 * height * width) // (256 * height * width)
    return out


def grey_thumbnail(picture: Picture) -> np.ndarray:
    """(64,) uint8, row by row. Masked pixels count as middle grey."""
    return _thumbnail(picture.pixels.reshape(len(picture.mask), -1), picture.mask.view(np.uint8))
