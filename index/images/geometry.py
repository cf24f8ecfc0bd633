"""Sizes, windows and orientations, and the steps by which an image is shrunk."""

import numpy as np

# Cheap steps shrink an image to no less than this many times its final size. The filter does the rest, so every
# picture is equally sharp, whatever its format and size were.
JPEG_GAP = 1.5
BOX_GAP = 3
THIN = 16  # The cheap steps leave at least this many pixels across a thin image.
STRIP_PIXELS = 2**20  # A large image is converted in strips of this size, so that it is in memory only once.

_MIRRORED, _FLIPPED = (2, 3, 6, 7), (3, 4, 7, 8)  # left to right, and top to bottom, once the axes are swapped

Size = tuple[int, int]
Edges = tuple[int, int, int, int]
"""Left, top, right and bottom, in stored pixels."""
Window = tuple[float, ...]
"""Left, top, right and bottom, as shares of the upright image's width and height."""


def fit(size: Size, side: int) -> Size:
    """`size`, shrunk if need be so that its longest side is `side`."""
    longest = max(size)
    if longest <= side:
        return size
    return max(1, round(size[0] * side / longest)), max(1, round(size[1] * side / longest))


def edges_of(window: Window, turn: int, size: tuple[float, float]) -> Edges:
    """Where a window lies in an image that is stored with the EXIF orientation `turn`. It holds at least one pixel."""
    left, top, right, bottom = window
    across = (1 - right, 1 - left) if turn in _MIRRORED else (left, right)
    down = (1 - bottom, 1 - top) if turn in _FLIPPED else (top, bottom)
    shares = np.transpose([down, across] if turn > 4 else [across, down])
    starts, ends = np.rint(shares * size).astype(int)
    starts = np.minimum(starts, np.ceil(size).astype(int) - 1)
    return *starts.tolist(), *np.maximum(ends, starts + 1).tolist()


def size_of(edges: Edges) -> Size:
    return edges[2] - edges[0], edges[3] - edges[1]


def window_size(window: Window | None, turn: int, size: Size) -> Size:
    """The size of a window in stored pixels. No window means the whole image."""
    return size_of(edges_of(window, turn, size)) if window else size


def jpeg_scale(size: Size, side: int) -> int:
    """The factor by which the JPEG decoder may shrink a picture of this size."""
    return next((s for s in (8, 4, 2) if max(size) >= JPEG_GAP * side * s and min(size) >= THIN * s), 1)


def box_size(size: Size, side: int) -> Size:
    """The width and height of the boxes of pixels that may be averaged before the filter."""
    box = max(1, max(size) // (BOX_GAP * side))
    return min(box, max(1, size[0] // THIN)), min(box, max(1, size[1] // THIN))


def strips(edges: Edges, tall: int = 1) -> list[Edges]:
    """Cut an area into strips of about `STRIP_PIXELS`, each a multiple of `tall` rows high."""
    left, top, right, bottom = edges
    step = tall * max(1, STRIP_PIXELS // (tall * (right - left)))
    return [(left, row, right, min(row + step, bottom)) for row in range(top, bottom, step)]


def upright(array: np.ndarray, turn: int) -> np.ndarray:
    """Undo an EXIF orientation."""
    if turn == 1:
        return array
    if turn > 4:
        array = array.swapaxes(0, 1)
    return array[:: -1 if turn in _FLIPPED else 1, :: -1 if turn in _MIRRORED else 1].copy()
