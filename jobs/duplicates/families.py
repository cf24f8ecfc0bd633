"""Families of images that may be copies, from the stored hashes and 8×8 thumbnails alone.

Each of several orders sorts the images by a hash of their thumbnails, whose bits tell the sides of random planes
(Charikar, 2002). Copies share most bits, so they are neighbours in some order. An image is compared only with the
next few, which keeps the work linear however many images look alike.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import numpy as np

from regionmatch.index.encode.papers import root_of
from regionmatch.index.runtime import inline, kernel
from regionmatch.jobs.core import Job
from regionmatch.jobs.duplicates.stores import Stores

_ORDERS, _BITS, _WINDOW = 10, 40, 12
_TASK_IMAGES = 1 << 16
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


def _codes(stores: Stores, numbers: np.ndarray) -> np.ndarray:
    """(images, _ORDERS) uint64. The low bits hold the brightness, which alone places a blank in every second order."""
    (planes, weights), grey = _planes(), stores.column("thumbnails", numbers).astype(np.float32)
    parts = np.zeros((len(grey), _ORDERS, 8), np.uint8)
    parts[..., : _BITS // 8] = np.packbits((grey @ planes > 0).reshape(-1, _ORDERS, _BITS), axis=2)
    parts[grey.std(axis=1) < _BLANK, ::2] = 0
    return parts.view(">u8")[..., 0] | (grey @ weights).astype(np.uint64)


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
    """(pairs, 2) numbers, from images that follow one another in an order."""
    followers = _nearest_followers(stores.column("thumbnails", stretch))
    return np.column_stack([stretch, stretch[followers]])[followers >= 0]


@kernel
def _join(leaders: np.ndarray, pairs: np.ndarray) -> None:
    """Join the sets of each of uint32 (pairs, 2) in a union-find."""
    for at in range(len(pairs)):
        first, second = root_of(leaders, pairs[at, 0]), root_of(leaders, pairs[at, 1])
        leaders[max(first, second)] = min(first, second)


def _similar(job: Job, stores: Stores, numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Arrays of pairs of these images whose thumbnails are alike."""

    def run(work: Callable[..., np.ndarray], tasks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if len(numbers) > _TASK_IMAGES:
            return job.map(partial(work, stores), tasks, len)
        return ((task, work(stores, task)) for task in tasks)  # Sooner done than a cluster is started.

    job.stage("hashing", len(numbers))
    codes = np.empty((len(numbers), _ORDERS), np.uint64)
    for task, part in run(_codes, np.array_split(numbers, -(-len(numbers) // _TASK_IMAGES))):
        codes[np.searchsorted(numbers, task)] = part
    job.stage("sorting", _ORDERS * len(numbers), "places")
    orders = (numbers[np.argsort(column, kind="stable")] for column in codes.T)
    starts = range(0, len(numbers), _TASK_IMAGES)
    stretches = (order[start : start + _TASK_IMAGES + _WINDOW] for order in orders for start in starts)
    return (pairs for _, pairs in run(_pairs, stretches))


def find_families(job: Job, stores: Stores, numbers: np.ndarray) -> list[list[int]]:
    """The families among some ascending numbers. With two stores, only those that have images in both."""
    if len(numbers) < 2:
        return []
    _, firsts, contents = np.unique(stores.column("hashes", numbers).view("V16")[:, 0], True, True)
    leaders = np.arange(numbers[-1] + 1, dtype=np.uint32)
    leaders[numbers] = numbers[firsts[contents]]
    for pairs in _similar(job, stores, numbers[np.sort(firsts)]):
        _join(leaders, pairs.astype(np.uint32))
    while (leaders[leaders] != leaders).any():
        leaders = leaders[leaders]
    labels = leaders[numbers]
    sizes, own = np.bincount(labels)[labels], np.bincount(labels, numbers < stores.offset)[labels]
    wanted = (sizes > 1) if stores.other is None else (own > 0) & (own < sizes)
    families: dict[int, list[int]] = {}
    for label, number in zip(labels[wanted].tolist(), numbers[wanted].tolist(), strict=True):
        families.setdefault(label, []).append(number)
    return list(families.values())
