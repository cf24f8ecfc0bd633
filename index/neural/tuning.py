"""A few corrections that let a transformer give, from a small picture, nearly its vector of a large one.

A network that was trained on 256 patches attends too sharply among 69, and gives its class token the wrong share.
`python -m benchmarks.neural_tuning` fits the corrections to the network's own vectors at 224 pixels, with no labels.
They are part of the profile's recipe: to change them changes every stored vector.
"""

import json
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

FILE = Path(__file__).with_name("tuning.json")


class Tuning(NamedTuple):
    """The corrections for one model at one size.

    corners:   a patch is left out if it is fewer than this many steps from a corner of the grid.
    pooled:    how much of the patches' mean is added to the class token. It knows more of a scene than of its subject.
    inputs:    (3,) factors on what the pixels give a token, on the positions' mean, and on their spread around it.
    sharpness: (layers, heads) factors on the scores of attention.
    offsets:   (layers, heads) added to the score that each token gives the class token.
    branches:  (layers, 2) factors on what a layer's attention and its feed-forward part add to the tokens.
    """

    corners: int
    pooled: float
    inputs: np.ndarray
    sharpness: np.ndarray
    offsets: np.ndarray
    branches: np.ndarray

    @classmethod
    def none(cls, layers: int, heads: int) -> Self:
        inputs, sharpness, branches = (np.ones(shape, np.float32) for shape in (3, (layers, heads), (layers, 2)))
        return cls(0, 0, inputs, sharpness, np.zeros_like(sharpness), branches)

    @classmethod
    def fitted(cls, weights: str, grid: int) -> Self | None:
        """Those for the weights of that SHA-256 on `grid` × `grid` patches, if there are any."""
        fit = json.loads(FILE.read_bytes())
        if (fit["weights"], fit["grid"]) != (weights, grid):
            return None
        return cls(fit["corners"], fit["pooled"], *(np.array(fit[name], np.float32) for name in cls._fields[2:]))

    def patches(self, grid: int) -> np.ndarray:
        """The numbers of the patches that are kept."""
        from_edge = np.minimum(np.arange(grid), np.arange(grid)[::-1])
        return np.flatnonzero(from_edge[:, None] + from_edge >= self.corners)
