"""The range of colours that a name stands for.

A classifier divides all colours among the fifteen `NAMES`. Any other name is a range around one or two shades.
"""

import functools
import re
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from regionmatch.index.colours.cells import BLOCK, cell_tones, tones_of
from regionmatch.index.colours.fitted import fitted
from regionmatch.index.encode import lab_planes
from regionmatch.index.runtime import kernel

f32 = np.float32

NAMES = (
    *("black", "white", "grey", "red", "maroon", "pink", "orange", "yellow"),
    *("beige", "brown", "olive", "green", "blue", "navy", "purple"),
)

_SPELLINGS = {"navyblue": "navy", "olivegreen": "olive"}
_TYPICAL = 0.25  # The part of a name's cost that grows with the distance from its typical shade.
_WIDTH = 0.5  # The step in tone from a shade that costs ½.
_APART = 1.0  # CSS's shade may be this much lighter or darker than people's, as its pale `darkgrey` is.


class Range(NamedTuple):
    """What a name stands for.

    name:  its usual spelling.
    shade: a typical colour, as sRGB, to draw it in.
    costs: float32 (cells,): from 0 in the heart of the range to 1 far outside it.
    loose: the same, but low all over the range. A palette of several colours uses these, since under `costs` a very
           typical navy could make up for a missing red.
    least: float32 (2, blocks): the least of `costs` and of `loose` in each block of cells.
    """

    name: str
    shade: tuple[int, ...]
    costs: np.ndarray
    loose: np.ndarray
    least: np.ndarray


def terms_of(tones: np.ndarray) -> np.ndarray:
    """Tones (4, n) → (14, n): 1, the tones, and their products. Chroma² is left out, since it is a² + b²."""
    factors = [np.ones_like(tones[0]), *tones]
    return np.stack([first * second for first, second in combinations_with_replacement(factors, 2)][:-1])


@functools.cache
def chances() -> np.ndarray:
    """float32 (`NAMES`, cells): how often people give each name to each cell's colour."""
    odds = np.einsum("nt,tc->nc", np.array([fitted()["names"][name] for name in NAMES], "f4"), terms_of(cell_tones()))
    odds = np.exp(np.maximum(odds - odds.max(axis=0), -30))
    return odds / odds.sum(axis=0)


@kernel
def _from_line(tones: np.ndarray, start: np.ndarray, line: np.ndarray, square: np.float32) -> np.ndarray:
    """(cells,): d²/(d² + 1), where d is in `_WIDTH`s from a line of that `square` length. All are float32."""
    costs, first, second, third = np.empty(tones.shape[1], np.float32), tones[0], tones[1], tones[2]
    (x, y, z), (along_x, along_y, along_z), width = start, line, f32(_WIDTH)
    for at in range(len(costs)):
        dx, dy, dz = (first[at] - x) / width, (second[at] - y) / width, (third[at] - z) / width
        share = min(max((dx * along_x + dy * along_y + dz * along_z) / square, f32(0)), f32(1))
        dx, dy, dz = dx - along_x * share, dy - along_y * share, dz - along_z * share
        gap = dx * dx + dy * dy + dz * dz
        costs[at] = gap / (gap + f32(1))
    return costs


@kernel
def _loosened(costs: np.ndarray, outside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A range's `loose` and `least`. `outside` is each cell's chance of having another name."""
    loose, least = np.empty_like(costs), np.empty((2, len(costs) // BLOCK), np.float32)
    for at in range(len(costs)):
        loose[at] = f32(_TYPICAL) * costs[at] + f32(1 - _TYPICAL) * max(f32(2) * outside[at] - f32(1), f32(0))
    for kind, values in enumerate((costs, loose)):
        for block in range(least.shape[1]):
            lowest = values[np.uint64(block * BLOCK)]
            for cell in range(1, BLOCK):
                lowest = min(lowest, values[np.uint64(block * BLOCK + cell)])
            least[kind, block] = lowest
    return loose, least


def _around(*shades: tuple[int, ...]) -> np.ndarray:
    """Each cell's cost d²/(d² + 1), where d is its distance from the line between the first shade and the last.

    Two shades that are far apart make two ranges, and the first costs less.
    """
    tones = tones_of(lab_planes(np.array(shades, np.uint8)))[:3]
    near, far = tones[:, :1], tones[:, -1:]
    if abs(far[0] - near[0]) > _APART:
        return np.minimum(_around(shades[0]), _TYPICAL + (1 - _TYPICAL) * _around(shades[-1]))
    line = (far - near)[:, 0] / _WIDTH
    return _from_line(cell_tones(), near[:, 0].copy(), line, np.float32(max((line * line).sum(), 1e-9)))


@functools.lru_cache(maxsize=32)
def _range(name: str) -> Range:
    everyday, css = fitted()["shades"].get(name), name in ImageColor.colormap
    shades = [ImageColor.getrgb(shade)[:3] for shade in (everyday, css and name) if shade]
    if name in NAMES:
        outside = 1 - chances()[NAMES.index(name)]
        costs = (1 - _TYPICAL) * outside + _TYPICAL * _around(shades[0]) ** 2
    else:
        costs = outside = _around(*shades)
    return Range(name, shades[0], costs, *_loosened(costs, outside))


def named_range(text: str) -> Range | None:
    """The range of a name, however it is spaced, hyphenated or capitalised; or None if it is not a name."""
    name = re.sub(r"[\s_-]", "", text).lower().replace("gray", "grey")
    name = _SPELLINGS.get(name, name)
    return _range(name) if name in fitted()["shades"] or name in ImageColor.colormap else None
