"""What the profiles of Vergés-Llahí and Sanfeliu (2005) share: a full Gaussian for each region's colours.

They differ in their segmenter, whose default parameters are those that benchmarks/paper_defaults.py chooses.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from regionmatch.index.encode import region_statistics
from regionmatch.index.errors import ImageError
from regionmatch.index.images import Picture
from regionmatch.index.match import VALUES
from regionmatch.index.match.distances import GAUSSIAN_DISTANCES
from regionmatch.index.profiles.parameters import Parameter
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.profiles.spaces import SPACES, from_srgb, to_lab

MOST_REGIONS = 4096  # The costs between two such images take 64 MB.

_UPPER = np.triu_indices(3)


class GaussianProfile(Profile):
    settings: ClassVar = {
        "size": Parameter(128, 8, 1024),
        "space": Parameter("lab", choices=SPACES),
        # Rounding to float32 moves an eigenvalue by under 0.002 in any of the spaces, so covariances stay definite.
        "ridge": Parameter(1.0, 0.01, 1000),
    }
    columns = (*(f"mean_{axis}" for axis in range(3)), *(f"covariance_{i}{j}" for i, j in zip(*_UPPER, strict=True)))
    distances = GAUSSIAN_DISTANCES

    @abstractmethod
    def label(self, picture: Picture, image: np.ndarray) -> np.ndarray:
        """Each pixel's label, or −1 where it is masked. `image` is in the colour space. Some labels may go unused."""

    def segment(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        image = self.flat_colours(picture.pixels)
        found = self.label(picture, image)
        used = np.bincount(found[picture.mask]) > 0
        labels, count = np.where(picture.mask, used.cumsum()[found] - 1, -1).astype(np.int32), int(used.sum())
        if count > MOST_REGIONS:
            raise ImageError(f"it has {count} regions, above the limit of {MOST_REGIONS}; set coarser parameters")
        areas, means, covariances = region_statistics(labels, image, count)
        shares, covariances = areas / areas.sum(), covariances + self.parameters["ridge"] * np.eye(3)
        return labels, np.column_stack([shares, shares, means, covariances[:, *_UPPER]]).astype(np.float32, order="C")

    def points(self, values: np.ndarray) -> np.ndarray:
        """The mean and Σ^½. Their distance is Fréchet's where covariances commute, and always within √2 of it."""
        means, covariances = self.gaussians(values.astype(np.float64))
        variances, axes = np.linalg.eigh(covariances)
        roots = axes * np.sqrt(np.maximum(variances, 0))[:, None] @ axes.mT
        return np.column_stack([means, (roots * np.sqrt(2 - np.eye(3)))[:, *_UPPER]]).astype(np.float32)

    def gaussians(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values[:, :3], values[:, [[3, 4, 5], [4, 6, 7], [5, 7, 8]]]

    def lab(self, regions: np.ndarray) -> np.ndarray:
        return to_lab(regions[:, VALUES : VALUES + 3], self.parameters["space"])

    def flat_colours(self, colours: np.ndarray) -> np.ndarray:
        return from_srgb(colours, self.parameters["space"])
