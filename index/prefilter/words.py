"""The words by which a box is sought. Each stands for a range of regions, wherever in the frame they lie.

They are the leaves of a tree of k-means with sixteen branches, so a region finds its word in three short steps.
"""

from typing import NamedTuple

import numpy as np

from regionmatch.index.match import VALUES
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import (
    LANES,
    first_equal,
    floats,
    kernel,
    load,
    load_one,
    lowest,
    multiply_add,
    splat,
    zero_sums,
)

_DEEPEST, _LEAST_PER_WORD = 3, 16
_ITERATIONS = 8
_TILE = 256


@kernel
def _descend(children: np.ndarray, points: np.ndarray, nodes: np.ndarray) -> None:
    """Move each point from its node to the nearest child, whose number is 16 times the node's plus its own.

    children is int16 (nodes, pairs of axes, 16, 2), and points uint8 (n, axes). The sums are exact.
    """
    axes, flat = points.shape[1], points.reshape(-1)
    tile = np.empty(_TILE * axes, np.int16)
    for first in range(0, len(points), _TILE):
        count = min(_TILE, len(points) - first)
        for index in range(count * axes):
            tile[index] = flat[np.uint64(first * axes + index)]
        for at in range(count):
            node, sums = np.intp(nodes[np.uint64(first + at)]), zero_sums(children)
            for axis in range(0, axes, 2):
                gap = load(children, (node * axes + axis) * LANES) - load_one(tile, at * axes + axis)
                sums = multiply_add(gap, gap, sums)
            squares = floats(sums)
            nodes[np.uint64(first + at)] = node * LANES + first_equal(squares, splat(lowest(squares)))


@kernel
def _move_to_means(points: np.ndarray, nodes: np.ndarray, centres: np.ndarray) -> None:
    """Set each centre that has points to their rounded mean."""
    sums, counts = np.zeros(centres.shape, np.int32), np.zeros(len(centres), np.int32)
    for at in range(len(points)):
        counts[nodes[at]] += 1
        for axis in range(points.shape[1]):
            sums[nodes[at], axis] += points[at, axis]
    for node in range(len(centres)):
        for axis in range(points.shape[1] if counts[node] else 0):
            centres[node, axis] = (sums[node, axis] + counts[node] // 2) // counts[node]


def _paired(centres: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(centres.reshape(-1, LANES, centres.shape[1] // 2, 2).swapaxes(1, 2), np.int16)


def has_words(profile: Profile) -> bool:
    """Whether a profile's regions can be given words. Their values must be bytes."""
    return profile.has_regions and np.dtype(profile.dtype) == np.uint8


def _columns(profile: Profile) -> list[int]:
    """The columns that a part is matched by. One may come twice, to make their number even."""
    columns = [VALUES + at for at, name in enumerate(profile.columns) if name not in profile.placed]
    return columns + columns[: len(columns) % 2]


class Tree(NamedTuple):
    """`levels` has the uint8 centres (nodes, `columns`) at each depth. The last are the words."""

    columns: list[int]
    levels: list[np.ndarray]

    @classmethod
    def train(cls, profile: Profile, regions: np.ndarray, random: np.random.Generator) -> "Tree":
        tree, nodes = cls(_columns(profile), []), np.zeros(len(regions), np.uint16)
        points = regions.take(tree.columns, axis=1)
        while (depth := len(tree.levels)) < _DEEPEST and (
            not depth or len(points) >= _LEAST_PER_WORD * LANES ** (depth + 1)
        ):
            order, counts = np.argsort(nodes, kind="stable"), np.bincount(nodes, minlength=LANES**depth)
            picks = (counts.cumsum() - counts)[:, None] + random.random((len(counts), LANES)) * counts[:, None]
            centres = points[order.take(picks.astype(np.intp).ravel(), mode="clip")]
            parents = nodes
            for _ in range(_ITERATIONS):
                _descend(_paired(centres), points, nodes := parents.copy())
                _move_to_means(points, nodes, centres)
            tree.levels.append(centres)
        return tree

    def dump(self) -> bytes:
        return np.concatenate(self.levels).tobytes()

    @classmethod
    def load(cls, profile: Profile, data: np.ndarray) -> "Tree":
        centres, ends = data.reshape(-1, len(columns := _columns(profile))), np.cumsum(LANES ** np.arange(1, _DEEPEST))
        return cls(columns, np.split(centres, ends[ends < len(centres)]))

    def words_of(self, regions: np.ndarray) -> np.ndarray:
        """uint16 (regions,): each one's word."""
        points, nodes = regions.take(self.columns, axis=1), np.zeros(len(regions), np.uint16)
        for centres in self.levels:
            _descend(_paired(centres), points, nodes)
        return nodes

    def regions(self, profile: Profile) -> np.ndarray:
        """Each word as a region."""
        regions = np.zeros((len(self.levels[-1]), VALUES + len(profile.columns)), np.uint8)
        regions[:, self.columns] = self.levels[-1]
        return regions
