"""Gaussian regions from a mixture that chooses its own number of components."""

import numpy as np

from regionmatch.index.encode.papers import fit_mixture
from regionmatch.index.errors import UsageError
from regionmatch.index.images import Picture
from regionmatch.index.profiles.gaussian import GaussianProfile
from regionmatch.index.profiles.parameters import Parameter, Parameters


class MixtureProfile(GaussianProfile):
    name = "mixture"
    settings = GaussianProfile.settings | {
        "k_min": Parameter(1, 1, 64),
        "k_max": Parameter(12, 1, 64),
        "tolerance": Parameter(1e-4, 1e-7, 0.1),
        "seed": Parameter(0, 0, 2**32 - 1),
    }

    def __init__(self, parameters: Parameters | None = None) -> None:
        super().__init__(parameters)
        if (least := self.parameters["k_min"]) > (most := self.parameters["k_max"]):
            raise UsageError(f"k_min ({least}) must not be above k_max ({most}); set both")

    def label(self, picture: Picture, image: np.ndarray) -> np.ndarray:
        """Fit each distinct colour once, weighted by its count of pixels. That gives the same mixture sooner."""
        visible = np.flatnonzero(picture.mask)
        codes = picture.pixels.reshape(-1, 3)[visible] @ np.array([1 << 16, 1 << 8, 1], np.int32)
        _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
        examples = np.empty_like(counts)
        examples[inverse] = visible
        options = {name: self.parameters[name] for name in ("k_min", "k_max", "ridge", "tolerance", "seed")}
        labels = np.full(picture.mask.shape, -1)
        labels[picture.mask] = fit_mixture(image.reshape(-1, 3)[examples], counts, **options).labels[inverse]
        return labels
