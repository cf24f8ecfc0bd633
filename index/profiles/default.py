"""The default profile: up to 16 regions of like colour, described by colour, texture and setting.

`python -m benchmarks.tuning` fits the constants in default.json.
"""

import functools
import json
from pathlib import Path

import numpy as np

from regionmatch.index.encode.colour import warped_planes
from regionmatch.index.encode.features import FEATURES, GAUSSIAN, region_features
from regionmatch.index.encode.projection import Projection, project
from regionmatch.index.images import Picture
from regionmatch.index.match.euclidean import saturating
from regionmatch.index.profiles.profile import Parameter, Parameters, Profile
from regionmatch.index.signatures import VALUES

KNEE = 24.0  # The distance between two regions, in stored units, that costs ½.
EDGE_ATTENTION = 0.1  # What a pixel at the edge of the picture counts for. One in the middle counts for 1 more.
LOOKS = tuple(f"look_{number}" for number in range(1, 13))  # Mixes of a region's own colour and texture.
SETTINGS = tuple(f"setting_{number}" for number in range(1, 9))  # These also mix in its place and the whole picture.
COLUMNS = (*GAUSSIAN, *LOOKS, *SETTINGS)
CONSTANTS = Path(__file__).with_suffix(".json")


@functools.cache
def fitted() -> Projection:
    """The file has a row for each feature: its exponent in the weight, and then its part in each column."""
    table = json.loads(CONSTANTS.read_bytes())
    rows = np.array([table[name] for name in FEATURES], np.float64)
    return Projection(rows[:, 1:].copy(), np.array(table["offsets"], np.float64), rows[:, 0].copy())


def _segment(picture: Picture, _: Parameters) -> tuple[np.ndarray, np.ndarray]:
    labels, areas, features = region_features(picture.pixels, picture.mask, EDGE_ATTENTION)
    return labels, project(features, areas, fitted())


def _gaussians(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In warped Lab. Each of the first six columns is one feature, scaled and shifted."""
    plain = (values[:, :6] - fitted().offsets[:6]) / fitted().matrix.diagonal()[:6]
    return plain[:, :3], plain[:, 3:, None] ** 2 * np.eye(3)


def _colours(colours: np.ndarray, _: Parameters) -> np.ndarray:
    features = np.zeros((len(colours), len(FEATURES)))
    features[:, :3] = warped_planes(np.array(colours, np.uint8)).T
    return project(features, np.ones(len(colours)), fitted())[:, VALUES : VALUES + 3].astype(np.float32)


DEFAULT = Profile(
    name="default",
    revision=1,
    settings={"size": Parameter(128, 16, 512)},
    columns=COLUMNS,
    dtype="uint8",
    segment=_segment,
    distances={"frechet": saturating(KNEE)},
    gaussians=_gaussians,
    points=lambda values: values.astype(np.float32),
    colours=_colours,
    placed=SETTINGS,
)
