"""Skipping the images that a cheap bound rules out, before their costs are filled."""

from collections.abc import Callable

import numpy as np

from regionmatch.index.match.irm import SLACK
from regionmatch.index.match.signatures import Signatures
from regionmatch.index.runtime import kernel

_FIRST = 2  # While there is no k-th best distance, this many times k images with the lowest bounds are matched first.


@kernel
def _between(
    offsets: np.ndarray, regions: np.ndarray, bounds: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places, offsets and regions of the images with low < bound ≤ high."""
    places, ends, count = np.empty(len(offsets), np.intp), np.empty(len(offsets), np.intp), 0
    ends[0] = 0
    for image in range(len(bounds)):
        places[count], ends[count + 1] = image, ends[count] + offsets[image + 1] - offsets[image]
        count += (low < bounds[image]) & (bounds[image] <= high)
    width = regions.shape[1]
    kept = np.empty((ends[count], width), regions.dtype)
    source, target = regions.reshape(-1), kept.reshape(-1)
    for at in range(count):
        start, end = offsets[places[at]] * width, ends[at] * width
        for index in range(ends[at + 1] * width - end):
            target[np.uint64(end + index)] = source[np.uint64(start + index)]
    return places[:count], ends[: count + 1], kept


def screened(
    block: Signatures,
    best: np.ndarray,
    bounds_for: Callable[[Signatures], np.ndarray],
    match: Callable[[Signatures, np.ndarray], np.ndarray],
) -> np.ndarray:
    """As `match(block, best)`, which keeps the k distances in `best` up to date. A skipped image gets infinity."""
    if not len(best) or (best[-1] == np.inf and block.images <= 2 * _FIRST * len(best)):
        return match(block, best)
    bounds, out, done = bounds_for(block), np.full(block.images, np.inf, np.float32), -1.0

    def match_between(low: float, high: float) -> None:
        places, offsets, regions = _between(block.offsets, block.regions, bounds, low, high)
        if len(places):
            out[places] = match(Signatures(offsets, regions), best)

    if best[-1] == np.inf:
        done = float(np.partition(bounds, _FIRST * len(best))[_FIRST * len(best)])
        match_between(-1.0, done)
    match_between(done, float(best[-1]) * SLACK)
    return out
