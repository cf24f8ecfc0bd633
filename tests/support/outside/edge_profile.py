"""A profile from outside the package: the default's regions, and a vector of the directions of edges.

With this folder on the path, the `.dist-info` beside this file registers it, as an installed package's would.
"""

import numpy as np

import regionmatch as rm

DIRECTIONS = 8
USUAL = rm.Rule()


def directions(picture):
    """The square roots of the shares of the picture's edges that run in each direction."""
    down, across = np.gradient(np.pad(picture.pixels.mean(axis=2), 1, "edge"))
    bins = np.rint(np.arctan2(down, across) / np.pi * DIRECTIONS).astype(int) % DIRECTIONS
    strengths = np.bincount(bins.ravel(), np.hypot(down, across).ravel(), DIRECTIONS) + 1e-9
    return np.sqrt(strengths / strengths.sum())


class EdgeScorer:
    """The regions' distance, plus the distance between the vectors."""

    extras = ("edges",)

    def __init__(self, regions, query, weight):
        self.regions, self.width = regions, regions.width
        self.vector, self.weight = query.extras["edges"].astype(np.float32), np.float32(weight)

    def apart(self, block):
        return self.weight * np.linalg.norm(block.extras["edges"] - self.vector, axis=1)

    def distances(self, block, best=None):
        return self.regions.distances(block) + self.apart(block)  # Given `best`, the regions would prune true hits.

    def flows(self, image):
        flows = self.regions.flows(image)
        return flows._replace(distance=float(self.distances(image)[0]), extras={"edges": float(self.apart(image)[0])})


class EdgeProfile(rm.DefaultProfile):
    name = "edges"
    settings = rm.DefaultProfile.settings | {"edge_weight": rm.Parameter(0.5, 0, 10)}
    extras = rm.DefaultProfile.extras | {"edges": rm.Extra("<f2", DIRECTIONS)}

    def describe(self, pictures):
        return super().describe(pictures) | {"edges": np.array([directions(picture) for picture in pictures])}

    def scorer(self, query, rule=USUAL):
        """A search for a part uses only the regions, since the vector describes the whole picture."""
        regions = super().scorer(query, rule)
        return regions if rule.part else EdgeScorer(regions, query, self.parameters["edge_weight"])

    def features(self, signatures):
        return np.hstack([super().features(signatures), signatures.extras["edges"]])
