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
def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    """uint8 (height, 3 · width) → (64,): the mean luma over each cell's exact area."""
    height, width = len(pixels), pixels.shape[1] // 3
    out = np.empty(SIDE * SIDE, np.uint8)
    band = np.empty(3 * width, np.int32)
    for down in range(SIDE):
        band[:] = 0
        for y in range(down * height // SIDE, min(height, (down + 1) * height // SIDE + 1)):
            share, line = np.int32(_overlap(y, down, height)), pixels[y]
            for at in range(3 * width):
                band[at] += share * line[at]
        for across in range(SIDE):
            whole = 0
            for x in range(across * width // SIDE, min(width, (across + 1) * width // SIDE + 1)):
                whole += _overlap(x, across, width) * (77 * band[3 * x] + 150 * band[3 * x + 1] + 29 * band[3 * x + 2])
            out[down * SIDE + across] = (whole + 128 * height * width) // (256 * height * width)
    return out


def grey_thumbnail(picture: Picture) -> np.ndarray:
    """(64,) uint8, row by row. Masked pixels count as middle grey."""
    pixels, mask, *_ = picture
    shown = pixels if np.count_nonzero(mask) == mask.size else np.where(mask[..., None], pixels, np.uint8(128))
    return _thumbnail(shown.reshape(len(mask), -1))
