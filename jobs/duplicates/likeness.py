"""What makes two pictures copies: their grey thumbnails agree, and so do their colours and their regions."""

from typing import Any

import numpy as np

from regionmatch.index.encode import warp
from regionmatch.index.match import AREA, Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import inline
from regionmatch.index.store import Snapshot

HUES = 8
LEAST_CONTRAST = 2.5
"""A thumbnail whose grey levels spread less than this cannot tell one picture from another."""

# Grey levels by which two thumbnails may differ: rounding, a share of the contrast, and the most in all.
_ROUNDING, _CONTRAST_SHARE, _MOST_RESIDUAL = 0.45, 0.05, 2.6
_ONE_CELL = 5.0  # One cell may differ by this many times as much.
_MOST_GAIN, _MOST_OFFSET = 1.15, 4.0
_MOST_FADING = 1.05  # Scaling and compression clip thin black lines, and so take a little contrast.

_UNITS = np.array([0.85854, 3.18924, 2.53621], np.float32)  # What a step in warped L, a and b counts for, below.
_NOISY_CHROMA, _FAINT_TINT, _TINT_SHARE = 5.0, 12.0, 0.25
_MOST_MISMATCH, _MISMATCH_FLOOR, _LIGHTNESS_SCALE = 0.13, 100.0, 2.0

_ANGLES = np.arange(HUES) * 2 * np.pi / HUES
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)


def _warped(profile: Profile, regions: np.ndarray) -> np.ndarray:
    """(regions, 3) float32: mean colours in warped Lab, scaled to the units of the limits above. Grey is at 0."""
    planes = profile.lab(regions)
    warp(planes)
    return planes.T * _UNITS


def tints(profile: Profile, signatures: Signatures) -> np.ndarray:
    """(images, HUES) uint8: how far each picture's regions reach towards each hue.

    It is the cubic mean over the area. So a small, vivid thing counts, and how the regions were cut hardly does.
    """
    regions, firsts = signatures.regions, signatures.offsets[:-1]
    chroma = _warped(profile, regions)[:, 1:]
    chroma *= 1 - _NOISY_CHROMA / np.maximum(np.hypot(chroma[:, :1], chroma[:, 1:]), _NOISY_CHROMA)
    reach, areas = np.maximum(chroma @ _DIRECTIONS, 0), regions[:, AREA, None].astype(np.float32)
    means = np.add.reduceat(reach * reach * reach * areas, firsts) / np.add.reduceat(areas, firsts)
    return np.rint(np.cbrt(means)).astype(np.uint8)


@inline
def _grey_gap(a: np.ndarray, b: np.ndarray) -> float:
    """The residual between two uint8 (64,) thumbnails at equal exposure, as a share of what is allowed.

    Exposure is a gain about black. A grey and a black shirt on white correlate perfectly, but no such gain joins them.
    """
    cells = len(a)
    sum_a = sum_b = squares_a = squares_b = products = np.int32(0)
    for at in range(cells):
        x, y = np.int32(a[at]), np.int32(b[at])
        sum_a, sum_b, products = np.int32(sum_a + x), np.int32(sum_b + y), np.int32(products + x * y)
        squares_a, squares_b = np.int32(squares_a + x * x), np.int32(squares_b + y * y)
    mean_a, mean_b = float(sum_a) / cells, float(sum_b) / cells
    spread_a, spread_b = squares_a / cells - mean_a**2, squares_b / cells - mean_b**2
    shared = products / cells - mean_a * mean_b
    if shared <= 0 or shared * shared < 0.9 * spread_a * spread_b:  # Most pairs end here.
        return np.inf
    gain = mean_b / mean_a
    if abs(mean_a - mean_b) <= _MOST_OFFSET:
        gain = min(max(np.sqrt(spread_b / spread_a), 1 / _MOST_FADING), _MOST_FADING)
    elif not 1 / _MOST_GAIN <= gain <= _MOST_GAIN:
        return np.inf
    scale, squares, worst, varied = np.sqrt(gain), 0.0, 0.0, 0
    for at in range(cells):
        residual = (a[at] - mean_a) * scale - (b[at] - mean_b) / scale
        squares, worst = squares + residual**2, max(worst, abs(residual))
        varied += a[at] != a[at - 1] or b[at] != b[at - 1]  # A plain background is rounded alike everywhere.
    allowed = _ROUNDING * np.sqrt(varied / cells) + _CONTRAST_SHARE * (spread_a * spread_b) ** 0.25
    return max(np.sqrt(squares / cells), worst / _ONE_CELL) / min(allowed, _MOST_RESIDUAL)


@inline
def gap(thumbnails: np.ndarray, tints: np.ndarray, a: Any, b: Any) -> float:
    """How far apart two images are, from uint8 (images, 64) and (images, HUES). Up to 1, they pass for copies."""
    worst = _grey_gap(thumbnails[a], thumbnails[b])
    if worst <= 1:
        strongest = 0.0
        for hue in range(HUES):
            strongest = max(strongest, tints[a, hue], tints[b, hue])
        for hue in range(HUES):
            x, y = np.float64(tints[a, hue]), np.float64(tints[b, hue])
            worst = max(worst, abs(x - y) / (_TINT_SHARE * ((strongest + max(x, y)) / 2 + _FAINT_TINT)))
    return worst


def _mismatch(profile: Profile, a: np.ndarray, b: np.ndarray) -> float:
    """How far the vivid regions of each picture are from the other's nearest colour, relative to their chroma.

    Regions count by area and squared chroma, so a label outweighs the plain background that dilutes IRM.
    """
    first, second = _warped(profile, a), _warped(profile, b)
    apart = np.linalg.norm((first[:, None] - second) * (_LIGHTNESS_SCALE, 1, 1), axis=2)
    total = 0.0
    for regions, colours, nearest in ((a, first, apart.min(axis=1)), (b, second, apart.min(axis=0))):
        chroma = np.linalg.norm(colours[:, 1:], axis=1)
        weights = regions[:, AREA] * (chroma + 1) ** 2
        total += weights @ nearest / (weights @ (chroma + _MISMATCH_FLOOR))
    return total / 2


def regions_agree(snapshot: Snapshot, pairs: np.ndarray) -> np.ndarray:
    """For (pairs, 2) rows, whether their regions allow that they are copies."""
    profile = snapshot.profile
    if profile.copy_distance == np.inf:
        return np.ones(len(pairs), bool)
    both = snapshot.signatures(pairs.ravel(), profile.extras)

    def agree(a: Signatures, b: Signatures) -> bool:
        distance = profile.scorer(a).distances(b)[0]
        return distance <= profile.copy_distance and _mismatch(profile, a.regions, b.regions) <= _MOST_MISMATCH

    return np.array([agree(both.only(at), both.only(at + 1)) for at in range(0, both.images, 2)], bool)
