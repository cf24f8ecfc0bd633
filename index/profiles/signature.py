"""One image's signature, as users see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from regionmatch.index.encode import srgb
from regionmatch.index.errors import UsageError
from regionmatch.index.match import AREA, VALUES, WEIGHT, Signatures
from regionmatch.index.profiles.profile import Profile


@dataclass(frozen=True, eq=False, repr=False)
class Signature:
    """What a profile keeps of one image: its regions, and `extras` such as the colour moments, by name."""

    profile: Profile
    regions: np.ndarray
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, profile: Profile, image: Signatures) -> "Signature":
        return cls(profile, image.regions, {name: np.array(rows[0]) for name, rows in image.extras.items()})

    def arrays(self, profile: Profile) -> Signatures:
        """This signature as scorers take it. Raises `UsageError` if it was made by another profile."""
        if self.profile != profile:
            theirs, ours = self.profile.told_from(profile), profile.told_from(self.profile)
            raise UsageError(f"a signature of profile {theirs} cannot be compared with those of {ours}; make it again")
        extras = {name: row[None] for name, row in self.extras.items()}
        return Signatures(np.array((0, len(self.regions))), np.array(self.regions, order="C"), extras)

    def __len__(self) -> int:
        return len(self.regions)

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Signature) and self.profile == other.profile):
            return False
        same_extras = (np.array_equal(row, other.extras.get(name, row)) for name, row in self.extras.items())
        return np.array_equal(self.regions, other.regions) and all(same_extras)

    def __repr__(self) -> str:
        return f"Signature(profile={self.profile.name!r}, regions={len(self)})"

    @property
    def weights(self) -> np.ndarray:
        """(regions,): what each region counts for in IRM. They sum to 1."""
        return self.regions[:, WEIGHT] / self.regions[:, WEIGHT].sum(dtype=np.float64)

    @property
    def areas(self) -> np.ndarray:
        """(regions,): each region's share of the visible pixels. They sum to 1."""
        return self.regions[:, AREA] / self.regions[:, AREA].sum(dtype=np.float64)

    @property
    def colours(self) -> np.ndarray:
        """(regions, 3) uint8: each region's mean colour in sRGB, whatever the profile."""
        return srgb(self.lab)

    @property
    def lab(self) -> np.ndarray:
        """(regions, 3): each region's mean colour in CIE Lab, whatever the profile."""
        return self.profile.lab(self.regions).T.astype(np.float64)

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
        """(regions, 3): each region's mean colour in the profile's own colour space."""
        return self.profile.gaussians(self.values)[0]

    @property
    def covariances(self) -> np.ndarray:
        """(regions, 3, 3): the covariance of each region's colours, in that space."""
        return self.profile.gaussians(self.values)[1]


class Segmentation(NamedTuple):
    """An image's signature, and `labels` (height, width): each working pixel's region, or −1 if it is masked."""

    labels: np.ndarray
    signature: Signature
