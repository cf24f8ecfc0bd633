"""Signatures, one at a time and in ragged batches.

An image's *regions* are one array, (regions, 2 + values), of its profile's dtype. A row holds the region's weight, its
area, and then the values that the profile names. Weights and areas are relative: readers divide them by their sums.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from regionmatch.index.profiles.profile import Profile

WEIGHT = 0
AREA = 1
VALUES = 2


class Signatures(NamedTuple):
    """The regions of many images. Image i has `regions[offsets[i]:offsets[i + 1]]`, and at least one."""

    offsets: np.ndarray
    regions: np.ndarray

    @classmethod
    def of(cls, images: Sequence[np.ndarray]) -> Signatures:
        """Join the regions of one or more images."""
        return cls(np.cumsum([0, *map(len, images)]), np.concatenate(images))

    @property
    def images(self) -> int:
        return len(self.offsets) - 1

    def image(self, index: int) -> np.ndarray:
        return self.regions[self.offsets[index] : self.offsets[index + 1]]


@dataclass(frozen=True, eq=False, repr=False)
class Signature:
    """All the regions of one image, each a Gaussian with a weight.

    `moments` are the whole picture's colour moments, which the prefilter needs. A search without them scans.
    """

    profile: Profile
    regions: np.ndarray
    moments: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.regions)

    def __eq__(self, other: object) -> bool:
        same_kind = isinstance(other, Signature) and self.profile == other.profile
        return same_kind and np.array_equal(self.regions, getattr(other, "regions", ()))

    def __repr__(self) -> str:
        return f"Signature(profile={self.profile.name!r}, regions={len(self)})"

    @property
    def weights(self) -> np.ndarray:
        """(regions,): what each region counts for in IRM. They sum to 1."""
        return self.regions[:, WEIGHT] / self.regions[:, WEIGHT].sum(dtype=np.float64)

    @property
    def areas(self) -> np.ndarray:
        """(regions,): each region's share of the visible pixels."""
        return self.regions[:, AREA] / self.regions[:, AREA].sum(dtype=np.float64)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns of `values`."""
        return self.profile.columns

    @property
    def values(self) -> np.ndarray:
        """(regions, columns): the values as they are stored."""
        return self.regions[:, VALUES:].astype(np.float64)

    @property
    def means(self) -> np.ndarray:
        """(regions, 3): each region's mean colour, in the profile's colour space."""
        return self.profile.gaussians(self.values)[0]

    @property
    def covariances(self) -> np.ndarray:
        """(regions, 3, 3): the covariance of each region's colours."""
        return self.profile.gaussians(self.values)[1]


class Segmentation(NamedTuple):
    """An image's signature, and `labels` (height, width): each working pixel's region, or −1 if it is masked."""

    labels: np.ndarray
    signature: Signature
