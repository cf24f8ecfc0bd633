"""Gaussian regions from a graph partition."""

import numpy as np

from regionmatch.index.encode.papers import grid_edges, partition, smooth
from regionmatch.index.images import Picture
from regionmatch.index.profiles.gaussian import GaussianProfile
from regionmatch.index.profiles.parameters import Parameter


class PartitionProfile(GaussianProfile):
    name = "partition"
    settings = GaussianProfile.settings | {
        "scale": Parameter(10.0, 0, 1e6),
        "smallest": Parameter(100, 1, 2**20),
        "neighbours": Parameter(4, choices=(4, 8)),
        "sigma": Parameter(0.0, 0, 20),
    }

    def label(self, picture: Picture, image: np.ndarray) -> np.ndarray:
        given, mask = self.parameters, picture.mask
        edges = grid_edges(smooth(image, mask, given["sigma"]), mask, given["neighbours"])
        return partition(edges, mask, given["scale"], given["smallest"])[0]
