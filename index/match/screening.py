"""Skipping the images that a cheap bound rules out, before their costs are filled."""

from collections.abc import Callable

import numpy as np

from regionmatch.index.match.costs import Bounds
from regionmatch.index.match.irm import SLACK
from regionmatch.index.match.signatures import Signatures
from regionmatch.index.runtime import kernel

_FEWEST = 128  # A smaller block is matched sooner than it is screened.


@kernel
def take_images(offsets: np.ndarray, regions: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and regions of some images."""
    ends, width = np.empty(len(places) + 1, np.intp), regions.shape[1]
    ends[0] = 0
    for at in range(len(places)):
        ends[at + 1] = ends[at] + offsets[places[at] + 1] - offsets[places[at]]
    kept = np.empty((ends[-1], width), regions.dtype)
    source, target = regions.reshape(-1), kept.reshape(-1)
    for at in range(len(places)):
        start, end = offsets[places[at]] * width, ends[at] * width
        for index in range(ends[at + 1] * width - end):
            target[np.uint64(end + index)] = source[np.uint64(start + index)]
    return ends, kept


def screened(
    block: Signatures,
    best: np.ndarray,
    bounds: Bounds,
    demand: np.ndarray,
    match: Callable[[Signatures, np.ndarray], np.ndarray],
) -> np.ndarray:
    """As `match(block, best)`, which keeps the k distances in `best` up to date. A skipped image gets infinity."""
    ceiling = float(best[-1]) * SLACK if len(best) else np.inf
    if ceiling == np.inf or block.images < _FEWEST:
        return match(block, best)
    [places] = (bounds(block, demand, ceiling) <= ceiling).nonzero()
    if 4 * len(places) > 3 * block.images:  # Copying so many would cost more than it saves.
        return match(block, best)
    out = np.full(block.images, np.inf, np.float32)
    if len(places):
        out[places] = match(Signatures(*take_images(block.offsets, block.regions, places)), best)
    return out
