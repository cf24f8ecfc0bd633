"""Finding pairs of copies without comparing all pairs.

Each of several orders sorts the images by a hash of their thumbnails, whose bits tell the sides of random planes
(Charikar, 2002). Copies share most bits, so they are neighbours in some order. An image is compared only with the
next few, which keeps the work linear however many images look alike.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from regionmatch.index.runtime import kernel
from regionmatch.index.store import Snapshot
from regionmatch.jobs.duplicates.likeness import HUES, LEAST_CONTRAST, gap, tints

ORDERS = 10
WINDOW = 12

_BITS = 40


class Sketch(NamedTuple):
    """For each image: its place in each order, uint64 (ORDERS,); its tints; and whether it is more than a blank."""

    codes: np.ndarray
    tints: np.ndarray
    detailed: np.ndarray


class Stretch(NamedTuple):
    """Neighbours in one order: their uint32 rows and their tints."""

    rows: np.ndarray
    tints: np.ndarray


@cache
def _planes() -> tuple[np.ndarray, np.ndarray]:
    """Planes for the thumbnail, blind to its mean, and mixes of the tints and that mean.

    They hold small whole numbers, so float32 products are exact, and every machine gives the same codes.
    """
    random = np.random.default_rng(0)
    planes = random.permuted(np.tile(np.linspace(-63, 63, 64), (ORDERS * _BITS, 1)), axis=1)
    return planes.T.astype(np.float32), random.integers(-100, 101, (HUES + 1, ORDERS)).astype(np.float32)


def sketch_of(thumbnails: np.ndarray, colours: np.ndarray) -> Sketch:
    """Below the thumbnail's bits, a code holds a mix of colour and brightness, to order one shape in many colours."""
    (planes, mixes), grey = _planes(), thumbnails.astype(np.float32)
    parts = np.zeros((len(grey), ORDERS, 8), np.uint8)
    parts[..., : _BITS // 8] = np.packbits((grey @ planes > 0).reshape(-1, ORDERS, _BITS), axis=2)
    mixed = np.column_stack([colours, grey.mean(axis=1)]) @ mixes * 16 + (1 << 23)
    return Sketch(parts.view(">u8")[..., 0] | mixed.astype(np.uint64), colours, grey.std(axis=1) >= LEAST_CONTRAST)


def sketch(snapshot: Snapshot, rows: np.ndarray) -> Sketch:
    return sketch_of(snapshot.column("thumbnails", rows), tints(snapshot.profile, snapshot.signatures(rows)))


@kernel
def nearest_followers(thumbnails: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """(images,): for each, the closest of the next WINDOW that passes for its copy, or −1."""
    found = np.full(len(thumbnails), -1)
    for first in range(len(found)):
        least = 1.0
        for second in range(first + 1, min(first + 1 + WINDOW, len(found))):
            apart = gap(thumbnails, colours, first, second)
            if apart < least:
                least, found[first] = apart, second
    return found


def find_pairs(snapshot: Snapshot, stretch: Stretch) -> np.ndarray:
    """A stretch's pairs, each as one int64: the lower row in its high half, and the other in its low half."""
    followers = nearest_followers(snapshot.column("thumbnails", stretch.rows), stretch.tints)
    first, second = stretch.rows[followers >= 0].astype(np.int64), stretch.rows[followers[followers >= 0]]
    return np.minimum(first, second) << 32 | np.maximum(first, second)
