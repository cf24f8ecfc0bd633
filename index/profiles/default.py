"""The default profile: up to 16 regions of like colour, described by colour, texture and setting.

`python -m benchmarks.tuning` fits the constants in default.json.
"""

import functools
import json
from pathlib import Path
from typing import ClassVar

import numpy as np

from regionmatch.index.encode import unwarped_planes, warped_planes
from regionmatch.index.encode.default import FEATURES, GAUSSIAN, Projection, project, region_features
from regionmatch.index.images import Picture
from regionmatch.index.match import VALUES, Rule
from regionmatch.index.match.distances import Matcher, saturating, saturating_matcher
from regionmatch.index.profiles.parameters import Parameter
from regionmatch.index.profiles.profile import Profile

KNEE = 24.0  # The distance between two regions, in stored units, that costs ½.
EDGE_ATTENTION = 0.1  # What a pixel at the edge of the picture counts for. One in the middle counts for 1 more.
LOOKS = tuple(f"look_{number}" for number in range(1, 13))  # Mixes of a region's own colour and texture.
SETTINGS = tuple(f"setting_{number}" for number in range(1, 9))  # These also mix in its place and the whole picture.
CONSTANTS = Path(__file__).with_suffix(".json")


@functools.cache
def fitted() -> Projection:
    """Read default.json. Each feature has a row: its exponent in the weight, then its coefficient in each value."""
    table = json.loads(CONSTANTS.read_bytes())
    rows = np.array([table[name] for name in FEATURES], np.float64)
    return Projection(rows[:, 1:].copy(), np.array(table["offsets"], np.float64), rows[:, 0].copy())


class DefaultProfile(Profile):
    """Its colour space is warped Lab. Each of the first six columns is one feature, scaled and shifted."""

    name = "default"
    settings: ClassVar = {"size": Parameter(128, 16, 512)}
    dtype = "uint8"
    columns = (*GAUSSIAN, *LOOKS, *SETTINGS)
    placed = SETTINGS
    distances: ClassVar = {"frechet": saturating(KNEE)}
    knee = KNEE

    def segment(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        labels, areas, features = region_features(picture.pixels, picture.mask, EDGE_ATTENTION)
        return labels, project(features, areas, fitted())

    def matcher(self, rule: Rule) -> Matcher | None:
        """A subclass may score in another way, so it does not inherit this."""
        plain = not (callable(rule.distance) or rule.part) and rule.colour_weight in (None, 1)
        return saturating_matcher(KNEE, rule.weight_column) if plain and type(self) is DefaultProfile else None

    def gaussians(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        plain = (values[:, :6] - fitted().offsets[:6]) / fitted().matrix.diagonal()[:6]
        return plain[:, :3], plain[:, 3:, None] ** 2 * np.eye(3)

    @functools.cached_property
    def _shift_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        zero, one = self.gaussians(np.outer([0.0, 1.0], np.ones(6)))[0]
        return zero.astype(np.float32), (one - zero).astype(np.float32)

    def lab(self, regions: np.ndarray) -> np.ndarray:
        return unwarped_planes(regions, VALUES, *self._shift_and_scale)

    def flat_colours(self, colours: np.ndarray) -> np.ndarray:
        features = np.zeros((len(colours), len(FEATURES)))
        features[:, :3] = warped_planes(np.array(colours, np.uint8)).T
        return project(features, np.ones(len(colours)), fitted())[:, VALUES : VALUES + 3].astype(np.float32)
