"""The graph partition of Felzenszwalb and Huttenlocher (2004)."""

from typing import NamedTuple

import numpy as np

from regionmatch.index.runtime import inline, kernel

_STEPS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])  # To the right, down, and down each diagonal.
_DIGIT = 11  # Bits sorted in one pass.


class Edges(NamedTuple):
    """`ends` (edges, 2) uint32, the flat indices of two pixels, and `weights` (edges,) float32, not negative."""

    ends: np.ndarray
    weights: np.ndarray


@kernel
def grid_edges(image: np.ndarray, mask: np.ndarray, neighbours: int) -> Edges:
    """Join the visible pixels of float32 (height, width, 3) to their 4 or 8 neighbours, by Euclidean distance."""
    height, width = mask.shape
    ends = np.empty((mask.size * neighbours // 2, 2), np.uint32)
    weights = np.empty(len(ends), np.float32)
    count = 0
    for step in range(neighbours // 2):
        down, right = _STEPS[step, 0], _STEPS[step, 1]
        for y in range(height - down):
            for x in range(max(0, -right), width - max(0, right)):
                if mask[y, x] and mask[y + down, x + right]:
                    square = np.float32(0)
                    for channel in range(3):
                        change = image[y, x, channel] - image[y + down, x + right, channel]
                        square += change * change
                    ends[count, 0], ends[count, 1] = y * width + x, (y + down) * width + x + right
                    weights[count] = np.sqrt(square)
                    count += 1
    return Edges(ends[:count], weights[:count])


@inline
def _ascending(weights: np.ndarray) -> np.ndarray:
    """A stable argsort in linear time: floats that are not negative sort as their bits do."""
    bits = weights.view(np.uint32)
    order, spare = np.arange(len(bits)).astype(np.uint32), np.empty(len(bits), np.uint32)
    for shift in range(0, 32, _DIGIT):
        starts = np.zeros(2**_DIGIT + 1, np.uint32)
        for value in bits:
            starts[(value >> shift) % 2**_DIGIT + 1] += 1
        for digit in range(2**_DIGIT):
            starts[digit + 1] += starts[digit]
        for edge in order:
            digit = (bits[edge] >> shift) % 2**_DIGIT
            spare[starts[digit]] = edge
            starts[digit] += 1
        order, spare = spare, order
    return order


@inline
def root_of(parents: np.ndarray, pixel: np.uint32) -> np.uint32:
    while parents[pixel] != pixel:
        parents[pixel] = parents[parents[pixel]]
        pixel = parents[pixel]
    return pixel


@kernel
def partition(edges: Edges, mask: np.ndarray, scale: float, smallest: int) -> tuple[np.ndarray, int]:
    """int32 labels shaped like `mask`, −1 where it is off and numbered by first pixel, and how many there are.

    In rising order, an edge joins two regions if it is lighter, for both, than their heaviest inner edge + scale/area.
    A second pass joins each region of under `smallest` pixels to a neighbour, if it has one.
    """
    parents, areas = np.arange(mask.size).astype(np.uint32), np.ones(mask.size, np.int32)
    limits = np.full(mask.size, float(scale))
    order = _ascending(edges.weights)
    for tidying in (False, True):
        for edge in order:
            a, b = root_of(parents, edges.ends[edge, 0]), root_of(parents, edges.ends[edge, 1])
            weight = edges.weights[edge]
            if a != b and (min(areas[a], areas[b]) < smallest if tidying else weight < min(limits[a], limits[b])):
                a, b = min(a, b), max(a, b)
                parents[b] = a
                areas[a] += areas[b]
                limits[a] = weight + scale / areas[a]
    labels, count = np.full(mask.size, -1, np.int32), 0
    for pixel, visible in enumerate(mask.ravel()):
        if parents[pixel] != pixel:
            labels[pixel] = labels[parents[pixel]]  # A parent comes before its children.
        elif visible:
            labels[pixel] = count
            count += 1
    return labels.reshape(mask.shape), count
