"""Signatures as arrays.

An image's *regions* are one array, (regions, 2 + values), of its profile's dtype. A row holds the region's weight, its
area, and then the values that the profile names. Weights and areas are relative: readers divide them by their sums.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

WEIGHT = 0
AREA = 1
VALUES = 2


class Signatures(NamedTuple):
    """The signatures of one or more images.

    Image i has the regions `regions[offsets[i]:offsets[i + 1]]`, and at least one. `extras` holds named arrays that
    describe whole images, such as `moments`, each with a row for every image. A reader asks for those that it needs.
    """

    offsets: np.ndarray
    regions: np.ndarray
    extras: Mapping[str, np.ndarray] = {}

    @classmethod
    def of(cls, images: Sequence[np.ndarray], extras: Mapping[str, np.ndarray] | None = None) -> Signatures:
        """Join the regions of one or more images."""
        return cls(np.array([0, *accumulate(map(len, images))]), np.concatenate(images), extras or {})

    @property
    def images(self) -> int:
        return len(self.offsets) - 1

    def image(self, index: int) -> np.ndarray:
        """One image's regions."""
        return self.regions[self.offsets[index] : self.offsets[index + 1]]

    def only(self, index: int) -> Signatures:
        """One image's regions and extras."""
        return self.of([self.image(index)], {name: rows[index : index + 1] for name, rows in self.extras.items()})


class Scattered(NamedTuple):
    """Images whose regions stay where they lie, as in a mapped shard.

    Image i has `counts[i]` regions at `addresses[i]`. Both are int64, and `extras` is as in `Signatures`.
    """

    addresses: np.ndarray
    counts: np.ndarray
    extras: Mapping[str, np.ndarray]

    @property
    def images(self) -> int:
        return len(self.counts)


Block = Signatures | Scattered


def scattered(block: Signatures) -> Scattered:
    """A block's images by their addresses. Its `regions` must be contiguous, and must outlive the result."""
    starts = block.offsets[:-1].astype(np.int64, copy=False)
    addresses = block.regions.ctypes.data + starts * block.regions.itemsize * block.regions.shape[1]
    return Scattered(addresses, block.offsets[1:] - starts, block.extras)
