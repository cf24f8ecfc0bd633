"""A file's print: a small picture that tells look-alikes apart far better than the store's thumbnail."""

import cv2
import numpy as np

from regionmatch.index.copies.residual import premultiplied
from regionmatch.index.copies.specimen import Specimen

_SIDE, _COLOUR_SIDE, _CELLS = 64, 12, 4
_COARSE = 3 * _CELLS * _CELLS
_MOST_CELL_GAP = 8  # In levels. No copy's mean colour over a sixteenth of the picture is further off.


def _shrunk(pixels: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)


def print_of(specimen: Specimen, fine: bool) -> np.ndarray:
    """A uint8 vector: the mean of the frames in 4×4 colours and, if `fine`, in 12×12 colours and 64×64 greys.

    It decodes every frame, and raises `ImageError`.
    """
    mean = np.zeros((_SIDE, _SIDE, 3), np.float32)
    for frame in specimen.all_frames():
        mean += _shrunk(premultiplied(frame.pixels)[0], _SIDE) / np.float32(specimen.frames)
    parts = _shrunk(mean, _CELLS), _shrunk(mean, _COLOUR_SIDE), cv2.cvtColor(mean, cv2.COLOR_RGB2GRAY)
    return np.rint(np.concatenate(parts if fine else parts[:1], axis=None)).astype(np.uint8)


def may_be_copies(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two prints are near enough for their files to be worth comparing."""
    return bool(cv2.absdiff(first[:_COARSE], second[:_COARSE]).max() <= _MOST_CELL_GAP)
