"""Gaussian regions from SLIC superpixels."""

import numpy as np

from regionmatch.index.encode.papers import smooth, superpixels
from regionmatch.index.images import Picture
from regionmatch.index.profiles.gaussian import GaussianProfile
from regionmatch.index.profiles.parameters import Parameter


class SlicProfile(GaussianProfile):
    name = "slic"
    settings = GaussianProfile.settings | {
        "segments": Parameter(32, 1, 2000),
        "compactness": Parameter(20.0, 0.01, 1e4),
        "sigma": Parameter(0.0, 0, 20),
    }

    def label(self, picture: Picture, image: np.ndarray) -> np.ndarray:
        given, mask = self.parameters, picture.mask
        return superpixels(smooth(image, mask, given["sigma"]), mask, given["segments"], given["compactness"])
