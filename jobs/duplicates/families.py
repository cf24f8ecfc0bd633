"""Families of images that may be copies, from the stored hashes and 8×8 thumbnails alone.

Each of several orders sorts the images by a hash of their thumbnails, whose bits tell the sides of random planes
(Charikar, 2002). Copies share most bits, so they are neighbours in some order. An image is compared only with the
next few, which keeps the work linear however many images look alike.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from regionmatch.index.encode.papers import root_of
from regionmatch.index.runtime import inline, kernel
from regionmatch.jobs.core import Job
from regionmatch.jobs.duplicates.stores import Stores

_ORDERS, _BITS, _WINDOW = 10, 40, 12
_STRETCH = 1 << 16  # The images whose thumbnails are gathered at a time.
_BLANK = 4.0  # A thumbnail whose levels spread less than this is hashed mostly by its noise.
# In grey levels, two thumbnails of copies differ by rounding and a share of their contrast, up to a limit.
_ROUNDING, _CONTRAST_SHARE, _MOST_GAP = 1.0, 0.05, 3.2
# Scaling and coding clip thin black lines on white, which takes some contrast and moves the mean.
_MOST_FADING, _MOST_SHIFT = 1.2, 8.0


@cache
def _planes() -> tuple[np.ndarray, np.ndarray]:
    """Planes that are blind to a thumbnail's mean, and a weighting of its cells for each order.

    They hold small whole numbers, so float32 products are exact, and every machine gives the same codes.
    """
    random = np.random.default_rng(0)
    planes = random.permuted(np.tile(np.linspace(-63, 63, 64), (_ORDERS * _BITS, 1)), axis=1)
    return planes.T.astype(np.float32), random.integers(1, 256, (64, _ORDERS)).astype(np.float32)


def _codes(thumbnails: np.ndarray, orders: slice) -> np.ndarray:
    """(images, orders) uint64. The low bits hold the brightness, which alone places a blank in every second order."""
    (planes, weights), grey = _planes(), thumbnails.astype(np.float32)
    sides = grey @ planes[:, orders.start * _BITS : orders.stop * _BITS] > 0
    parts = np.zeros((len(grey), orders.stop - orders.start, 8), np.uint8)
    parts[..., : _BITS // 8] = np.packbits(sides.reshape(len(grey), -1, _BITS), axis=2)
    if (even := parts[:, orders.start % 2 :: 2]).size:
        even[grey.std(axis=1) < _BLANK] = 0
    return parts.view(">u8")[..., 0] | (grey @ weights[:, orders]).astype(np.uint64)


@inline
def _gap(a: np.ndarray, b: np.ndarray) -> float:
    """How far apart two uint8 (64,) thumbnails are. Up to 1, they may be copies."""
    cells = len(a)
    sum_a = sum_b = squares_a = squares_b = products = np.int32(0)
    for at in range(cells):
        x, y = np.int32(a[at]), np.int32(b[at])
        sum_a, sum_b, products = np.int32(sum_a + x), np.int32(sum_b + y), np.int32(products + x * y)
        squares_a, squares_b = np.int32(squares_a + x * x), np.int32(squares_b + y * y)
    mean_a, mean_b = float(sum_a) / cells, float(sum_b) / cells
    shift = abs(mean_a - mean_b)
    if shift > _MOST_SHIFT:  # Most pairs end here.
        return np.inf
    spread_a, spread_b = squares_a / cells - mean_a**2, squares_b / cells - mean_b**2
    gain = min(max(np.sqrt((spread_b + 1) / (spread_a + 1)), 1 / _MOST_FADING), _MOST_FADING)
    residual = np.sqrt(max(spread_a * gain + spread_b / gain - 2 * (products / cells - mean_a * mean_b), 0.0))
    allowed = min(_ROUNDING + _CONTRAST_SHARE * np.sqrt(max(spread_a, spread_b, 0.0)), _MOST_GAP)
    return max(residual / allowed, shift / _MOST_SHIFT)


@kernel
def _nearest_followers(thumbnails: np.ndarray) -> np.ndarray:
    """(images,): for each of uint8 (images, 64), the closest of the next _WINDOW that may be its copy, or −1."""
    found = np.full(len(thumbnails), -1)
    for first in range(len(found)):
        least = 1.0
        for second in range(first + 1, min(first + 1 + _WINDOW, len(found))):
            apart = _gap(thumbnails[first], thumbnails[second])
            if apart < least:
                least, found[first] = apart, second
    return found


def _pairs(stores: Stores, stretch: np.ndarray) -> np.ndarray:
    """(pairs, 2) uint32 numbers, from images that follow one another in an order."""
    followers = _nearest_followers(stores.column("thumbnails", stretch))
    return np.column_stack([stretch, stretch[followers]])[followers >= 0].astype(np.uint32)


@kernel
def _join(leaders: np.ndarray, pairs: np.ndarray) -> None:
    """Join the sets of each of uint32 (pairs, 2) in a union-find."""
    for at in range(len(pairs)):
        first, second = root_of(leaders, pairs[at, 0]), root_of(leaders, pairs[at, 1])
        leaders[max(first, second)] = min(first, second)


def _stretches(numbers: np.ndarray, overlap: int = 0) -> Iterator[np.ndarray]:
    return (numbers[start : start + _STRETCH + overlap] for start in range(0, len(numbers), _STRETCH))


def _repeats(stores: Stores) -> np.ndarray:
    """(pairs, 2) uint32: the first image with some bytes, and each later one that has them too."""
    numbers = np.flatnonzero(stores.live())
    heads = np.concatenate([stores.column("hashes", it).view("<u8")[:, 0].copy() for it in _stretches(numbers)])
    order = np.argsort(heads)
    heads.sort()
    if not len(same := np.flatnonzero(heads[1:] == heads[:-1])):
        return np.empty((0, 2), np.uint32)
    numbers = numbers[np.union1d(order[same], order[same + 1])]
    _, firsts, contents = np.unique(stores.column("hashes", numbers).view("V16")[:, 0], True, True)
    pairs = np.column_stack([numbers[firsts[contents]], numbers]).astype(np.uint32)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def _similar(stores: Stores, repeated: np.ndarray, orders: slice) -> np.ndarray:
    """(pairs, 2) uint32: the images whose thumbnails are alike in some orders. Those that are `repeated` stay out."""
    taking = stores.live()
    taking[repeated] = False
    numbers = np.flatnonzero(taking)
    codes = np.concatenate([_codes(stores.column("thumbnails", it), orders) for it in _stretches(numbers)])
    ordered = (numbers[np.argsort(column, kind="stable")] for column in codes.T)
    return np.concatenate([_pairs(stores, it) for order in ordered for it in _stretches(order, _WINDOW)])


def _alike(job: Job, stores: Stores) -> Iterator[np.ndarray]:
    """Arrays of pairs of images that have the same bytes, or thumbnails that are alike. Each order is one task."""
    job.stage("hashing")
    yield (repeats := job.call(partial(_repeats, stores), stores.images))
    job.stage("sorting", _ORDERS, "orders")
    work = partial(_similar, stores, repeats[:, 1])
    if job.is_small(stores.images):
        yield work(slice(0, _ORDERS))
    else:
        yield from (pairs for _, pairs in job.map(work, (slice(at, at + 1) for at in range(_ORDERS)), lambda _: 1))


def find_families(job: Job, stores: Stores) -> list[list[int]]:
    """The families among the stores' images. With two stores, only those that have images in both."""
    if stores.images < 2:
        return []
    leaders = np.arange(sum(snapshot.starts[-1] for snapshot in stores.snapshots), dtype=np.uint32)
    paired = np.zeros(len(leaders), bool)
    for pairs in _alike(job, stores):
        _join(leaders, pairs)
        paired[pairs] = True
    numbers = np.flatnonzero(paired)
    labels = leaders[numbers]
    while (leaders[labels] != labels).any():
        labels = leaders[numbers] = leaders[labels]
    families: dict[int, list[int]] = {}
    for label, number in zip(labels.tolist(), numbers.tolist(), strict=True):
        families.setdefault(label, []).append(number)
    return [it for it in families.values() if stores.other is None or it[0] < stores.offset <= it[-1]]
