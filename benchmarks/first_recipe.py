"""The first recipe, in plain NumPy: the baseline that the default profile must beat.

It partitions finely, joins the pieces by Ward's criterion, and describes a region by twelve values whose scales come
from a coordinate search.
"""

from typing import ClassVar

import numpy as np

from regionmatch.index.encode.colour import lab
from regionmatch.index.encode.default.agglomeration import ward
from regionmatch.index.encode.papers.graph import grid_edges, partition
from regionmatch.index.encode.regions import region_sums
from regionmatch.index.images.picture import Picture
from regionmatch.index.match.distances.euclidean import saturating
from regionmatch.index.profiles.default import DefaultProfile

COLUMNS = ("l", "a", "b", "l_spread", "a_spread", "b_spread", "across", "down", "y", "x", "fineness", "evenness")
SCALES = np.array([1, 1, 1, 1.5, 1.5, 1.5, 8, 8, 21, 12, 12, 20])
ZEROS = np.array([0, 128, 128, 0, 0, 0, 32, 32, 0, 0, 128, 192])
STEP = 0.4


def _warp(colours: np.ndarray) -> np.ndarray:
    light = colours[..., :1]
    chroma = colours[..., 1:] * (66 / (light + 16)) ** 0.3
    chroma *= ((np.hypot(chroma[..., :1], chroma[..., 1:]) + 2) / 22) ** -0.4
    return np.concatenate([0.4 * light, chroma], axis=-1)


def _changes(plane: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """|∂/∂x|, |∂/∂y| and |Laplacian|. A hidden neighbour counts as the pixel itself."""
    wide, seen = np.pad(plane, 1), np.pad(mask, 1)
    sides = np.s_[1:-1, :-2], np.s_[1:-1, 2:], np.s_[:-2, 1:-1], np.s_[2:, 1:-1]
    left, right, up, down = (np.where(seen[side], wide[side], plane) for side in sides)
    return abs(right - left) / 2, abs(down - up) / 2, abs(left + right + up + down - 4 * plane)


def _box(plane: np.ndarray) -> np.ndarray:
    wide = np.pad(plane, 2)
    rows = np.add.reduce([wide[at : at + plane.shape[0]] for at in range(5)])
    return np.add.reduce([rows[:, at : at + plane.shape[1]] for at in range(5)])


def _segment(picture: Picture) -> tuple[np.ndarray, np.ndarray]:
    mask, colours = picture.mask, lab(picture.pixels)
    pieces, count = partition(grid_edges(colours, mask, 4), mask, 8.0, 20)
    light, warped = colours[..., 0], _warp(colours)
    across, down, laplacian = _changes(light, mask)
    coarse = _changes(_box(light * mask) / np.maximum(_box(mask.astype(np.float32)), 1), mask)
    y, x = (np.indices(mask.shape) + 0.5) / np.reshape(mask.shape, (2, 1, 1))
    planes = [mask, warped, warped**2, across, down, y, abs(x - 0.5), laplacian, coarse[0] + coarse[1]]
    values = np.dstack([*planes, np.log1p(across + down)]).reshape(mask.size, -1)
    sums = region_sums(pieces.ravel(), values, count)
    points = np.ascontiguousarray((sums[:, 1:4] / sums[:, :1]).T, np.float32)
    clusters, _ = ward(points, sums[:, 0].astype(np.float32), 16)
    sums = region_sums(clusters, sums, clusters.max() + 1)
    area, means = sums[:, 0], sums[:, 1:] / sums[:, :1]
    gradient = means[:, 6] + means[:, 7]
    described = np.column_stack(
        [
            means[:, :3],
            np.sqrt(np.maximum(means[:, 3:6] - means[:, :3] ** 2, 0)),
            np.log(means[:, 6:8] + 0.5),
            means[:, 8:10],
            np.log((means[:, 10] + 0.5) / (means[:, 11] + 0.5)),
            means[:, 12] - np.log1p(gradient),
        ]
    )
    weight = area**0.35 * (np.hypot(means[:, 1], means[:, 2]) + 5) ** 0.2 * (gradient + 1) ** 0.25
    weight *= np.clip(means[:, 0] / 10, 0.3, 1) ** 0.5
    shares = [np.maximum(np.rint(255 * share / share.max()), 1) for share in (weight, area)]
    labels = np.where(mask, clusters[pieces], np.int32(-1))
    return labels, np.column_stack([*shares, np.clip(np.rint(described * SCALES / STEP + ZEROS), 0, 255)]).astype(
        np.uint8
    )


class FirstRecipe(DefaultProfile):
    """It serves to rank, and for nothing else."""

    name, columns, placed = "first-recipe", COLUMNS, ("y", "x")
    distances: ClassVar = {"frechet": saturating(4 / STEP)}

    def segment(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        return _segment(picture)


FIRST_RECIPE = FirstRecipe()
