"""Sets of a thumbnail's 64 cells, as the bits of a uint64. Bit 0 is the top left cell, and bit 7 the top right."""

import numpy as np

from regionmatch.index.runtime import inline


@inline
def cells_beyond(thumbnail: np.ndarray, level: np.float32, reach: np.float32) -> np.uint64:
    """A bit for each cell that is further than `reach` from a level."""
    mask = np.uint64(0)
    for cell in range(64):
        mask |= np.uint64(abs(np.float32(thumbnail[cell]) - level) > reach) << np.uint64(cell)
    return mask


@inline
def outline(marked: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The cells that are marked or are enclosed by marked ones on all four sides; and the same without their rim."""
    one, eight = np.uint64(1), np.uint64(8)
    first_column, last_column = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
    left = right = up = down = marked
    for _ in range(7):
        left, right = left | (left >> one & ~last_column), right | (right << one & ~first_column)
        up, down = up | up >> eight, down | down << eight
    within = left & right & up & down
    inner = within & (within >> one | last_column) & (within << one | first_column)
    return within, inner & (within >> eight | np.uint64(0xFF << 56)) & (within << eight | np.uint64(0xFF))
