"""The nearest neighbours within a few hundred images, without matching every pair.

The mean of each image's regions proposes pairs. Those are measured by IRM's relaxation, in which every region of both
images goes to its nearest partner. That makes as good a graph as IRM does, several times as fast. Where the
profile has a vector, its distance is joined to both steps.
"""

from typing import NamedTuple

import numpy as np

from regionmatch.index.match import VALUES, VECTOR, WEIGHT, Signatures, directions, joined
from regionmatch.index.match.distances import fill_euclidean
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import (
    LANES,
    inline,
    kernel,
    load,
    lowest,
    minimum,
    multiply_add,
    splat,
    sqrt,
    store,
    total,
    where_less,
)

PROPOSALS = 24  # For each image.

_FAR = np.float32(1e30)
_HALVINGS = 12


class _Tiles(NamedTuple):
    """Regions with one in each lane, all float32. Image i has the tiles from `offsets[i]` to `offsets[i + 1]`.

    points is (tiles, axes, `LANES`). The weights and the points' squared lengths are (tiles · `LANES`,).
    """

    offsets: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    squares: np.ndarray


@kernel
def _tile(offsets: np.ndarray, weights: np.ndarray, points: np.ndarray) -> tuple[_Tiles, np.ndarray]:
    """The tiles of float32 points (regions, axes), and each image's weighted mean, (images, axes)."""
    firsts, axes = np.zeros_like(offsets), points.shape[1]
    for image in range(len(offsets) - 1):
        firsts[image + 1] = firsts[image] - (offsets[image] - offsets[image + 1]) // LANES
    shares, squares = np.zeros(firsts[-1] * LANES, np.float32), np.full(firsts[-1] * LANES, _FAR)
    planes, means = np.zeros((firsts[-1], axes, LANES), np.float32), np.zeros((len(offsets) - 1, axes), np.float32)
    for image in range(len(means)):
        whole = weights[offsets[image] : offsets[image + 1]].sum()
        for row in range(offsets[image], offsets[image + 1]):
            at = np.uint64(firsts[image] * LANES + row - offsets[image])
            tile, lane = at // np.uint64(LANES), at % np.uint64(LANES)
            share, square = weights[row] / whole, np.float32(0)
            for axis in range(axes):
                planes[tile, axis, lane] = value = points[np.uint64(row), axis]
                means[image, axis] += share * value
                square += value * value
            shares[at], squares[at] = share, square
    return _Tiles(firsts, planes, shares, squares), means


@inline
def _reach(rough: np.ndarray, row: int, wanted: int) -> np.float32:
    """About the least distance, from 0 to 1, within which a row has more than `wanted` images."""
    low, high, width = np.float32(0), np.float32(1), rough.shape[1]
    for _ in range(_HALVINGS):
        middle, inside = (low + high) * np.float32(0.5), splat(0.0)
        for at in range(row * width, (row + 1) * width, LANES):
            inside = inside + where_less(load(rough, at), splat(middle), splat(1.0), splat(0.0))
        low, high = (low, middle) if total(inside) > wanted else (middle, high)
    return high


@kernel
def _propose(means: np.ndarray, proposals: int, knee: np.float32) -> np.ndarray:
    """(images, images) bool: each image's nearest by float32 means (images, axes)."""
    count, axes = means.shape
    across = np.full((axes, -(-count // LANES) * LANES), np.float32(1e15))
    for image, axis in np.ndindex(means.shape):
        across[axis, image] = means[image, axis]
    rough, proposed = np.empty((LANES, across.shape[1]), np.float32), np.empty((count, count), np.bool_)
    for first in range(0, count, LANES):
        fill_euclidean(across, np.arange(axes), means[first : first + LANES], knee, rough)
        for row in range(min(LANES, count - first)):
            reach, distances, marks = _reach(rough, row, proposals), rough[row], proposed[first + row]
            for other in range(count):
                marks[other] = distances[other] < reach
    return proposed


@inline
def _meet(own: np.ndarray, points: np.ndarray, squares: np.ndarray, tile: int, other: int, nearest: np.ndarray) -> None:
    """Lower the `nearest` of two tiles' regions to their least squared distances from those of the other tile.

    d² = ‖x‖² + ‖y‖² − 2x·y, which is exact on 8-bit values. `own` holds −2x for `tile`.
    """
    least, u = load(nearest, tile * LANES), np.uint64
    for first in range(0, LANES, 8):
        a = b = c = d = e = f = g = h = load(squares, tile * LANES)
        for axis in range(len(own)):
            x, at = load(own, axis * LANES), u((other * len(own) + axis) * LANES + first)
            a, b = multiply_add(x, splat(points[at]), a), multiply_add(x, splat(points[at + u(1)]), b)
            c, d = multiply_add(x, splat(points[at + u(2)]), c), multiply_add(x, splat(points[at + u(3)]), d)
            e, f = multiply_add(x, splat(points[at + u(4)]), e), multiply_add(x, splat(points[at + u(5)]), f)
            g, h = multiply_add(x, splat(points[at + u(6)]), g), multiply_add(x, splat(points[at + u(7)]), h)
        for step in range(8):
            at = u(other * LANES + first + step)
            whole = a + splat(squares[at])
            nearest[at], least = min(nearest[at], lowest(whole)), minimum(whole, least)
            a, b, c, d, e, f, g = b, c, d, e, f, g, h
    store(nearest, tile * LANES, least)


@inline
def _settle(weights: np.ndarray, start: int, stop: int, nearest: np.ndarray, knee: np.float32) -> np.float32:
    """Σ weight · d/(d + knee) over some tiles, whose `nearest` holds d² and is reset."""
    costs = zero = splat(0.0)
    for at in range(start * LANES, stop * LANES, LANES):
        squares = load(nearest, at)
        gaps = sqrt(where_less(zero, squares, squares, zero))
        costs = multiply_add(gaps / (gaps + splat(knee)), load(weights, at), costs)
        store(nearest, at, splat(_FAR))
    return total(costs)


@inline
def _offer(neighbours: np.ndarray, distances: np.ndarray, image: int, other: int, distance: np.float32) -> None:
    """Put another among an image's nearest, unless they are all nearer."""
    row, place, one = np.uint64(image), np.uint64(distances.shape[1] - 1), np.uint64(1)
    if distance < distances[row, place]:
        while place and distances[row, place - one] > distance:
            neighbours[row, place], distances[row, place] = neighbours[row, place - one], distances[row, place - one]
            place -= one
        neighbours[row, place], distances[row, place] = other, distance


@kernel
def _measure(tiles: _Tiles, firsts: np.ndarray, seconds: np.ndarray, knee: np.float32) -> np.ndarray:
    """The float32 distance of each pair of images. Pairs with the same first image should be together."""
    offsets, planes, weights, squares = tiles
    points, nearest, out = planes.reshape(-1), np.full_like(squares, _FAR), np.empty(len(firsts), np.float32)
    own, held = np.empty_like(planes[0]), -1
    for pair in range(len(out)):
        image, other = firsts[pair], seconds[pair]
        for tile in range(offsets[image], offsets[image + 1]):
            if tile != held:
                for at in range(0, own.size, LANES):
                    store(own, at, load(points, tile * own.size + at) * splat(-2.0))
                held = tile
            for other_tile in range(offsets[other], offsets[other + 1]):
                _meet(own, points, squares, tile, other_tile, nearest)
        there = _settle(weights, offsets[image], offsets[image + 1], nearest, knee)
        out[pair] = there + _settle(weights, offsets[other], offsets[other + 1], nearest, knee)
    return out


@kernel
def _keep_nearest(
    firsts: np.ndarray, seconds: np.ndarray, measured: np.ndarray, count: int, wanted: int
) -> tuple[np.ndarray, np.ndarray]:
    neighbours, distances = np.full((count, wanted), -1), np.full((count, wanted), np.inf, np.float32)
    for pair in range(len(measured)):
        _offer(neighbours, distances, firsts[pair], seconds[pair], measured[pair])
        _offer(neighbours, distances, seconds[pair], firsts[pair], measured[pair])
    return neighbours, distances


def _propose_joined(means: np.ndarray, apart: np.ndarray, weight: float, knee: np.float32) -> np.ndarray:
    """As `_propose`, given the vectors' distances too. The means say less here, so it proposes twice as many."""
    squares = np.square(means).sum(axis=1)
    gaps = np.sqrt((squares + squares[:, None] - 2 * means @ means.T).clip(0))
    rough, count = joined(apart, gaps / (gaps + knee), weight), min(2 * PROPOSALS, len(means) - 1)
    return rough <= np.partition(rough, count)[:, count, None]


def nearest_neighbours(
    profile: Profile, images: Signatures, wanted: int, weight: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """(images, wanted): each image's nearest others and their distances, padded with −1 and infinity.

    The first image is the query. Its best hits follow it, and are proposed for it too. `weight` is the colour weight.
    """
    points = np.ascontiguousarray(profile.points(images.regions[:, VALUES:]), np.float32)
    tiles, means = _tile(images.offsets, images.regions[:, WEIGHT].astype(np.float32), points)
    knee = np.float32(profile.knee)
    if weight < 1:
        units = directions(images.extras[VECTOR])
        apart = (1 - units @ units.T).clip(0)
    proposed = _propose_joined(means, apart, weight, knee) if weight < 1 else _propose(means, PROPOSALS, knee)
    proposed[0, : 2 * PROPOSALS] = True
    firsts, seconds = np.divmod(np.flatnonzero(proposed), len(means))
    once = np.flatnonzero((firsts < seconds) | ~proposed[seconds, firsts])
    firsts, seconds = firsts[once], seconds[once]
    measured = _measure(tiles, firsts, seconds, knee)
    if weight < 1:
        measured = joined(apart[firsts, seconds], measured / 2, weight)  # It is the sum of two directions.
    return _keep_nearest(firsts, seconds, measured, len(means), wanted)
