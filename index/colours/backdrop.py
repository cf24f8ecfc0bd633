"""Finding a picture's plain backdrop, from its 8×8 grey thumbnail and its regions' colours.

A backdrop surrounds the subject, so it shows as one level of grey on all four sides of the thumbnail. A sky or a field
lies along only some of them. The regions of that level and of one hue are the backdrop's, if they are large enough to
fill those cells. Levels are luma, from 0 to 255.
"""

from typing import NamedTuple

import numpy as np

from regionmatch.index.colours.masks import cells_beyond
from regionmatch.index.match import VALUES, Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import bit_count, inline, kernel

f32 = np.float32

NO_BACKDROP, CUT_OUT = -1, -2

_LEFT_WAY = (0, 8, 16, 24, 32, 40, 48, 56, 57, 58, 59)  # From the top corner, down the side and along the bottom.
_RIGHT_WAY = (7, 15, 23, 31, 39, 47, 55, 63, 62, 61, 60)
_BORDER = np.array([*_LEFT_WAY, *_RIGHT_WAY, 1, 2, 3, 6, 5, 4])
_WAYS = (0, 11, 22, 25)  # Where each walk along `_BORDER` starts.
_CORNERS = (0, 7, 56, 63)

_FLAT = 3  # Cells of an evenly lit backdrop differ by no more than this.
_STEP = 12  # Nor do adjacent cells of an unevenly lit one, by more than this.
_MARGIN = 8  # How far a region's level may lie outside those of the backdrop's cells.
_BLURRED = 14  # And how much further for the main region, which may have taken in part of the subject.
_SURROUNDING = 16  # Of the border's 28 cells.
_MOST_UNEVEN = 14  # Half the range between the quartiles of its cells.
_DARK, _TRANSPARENT, _PALE, _WHITE = 36, 128, 200, 248
_TINTED = 12  # The chroma from which a backdrop could as well be sand, grass or water.
_SAME_HUE = 7  # The most that a backdrop's regions differ in a and b.
_MOST_GRAIN = 4.0  # The spread of colour in a tinted backdrop's main region.

_FROM_XYZ = np.array([[3.07993, -1.53715, -0.54278], [-0.92123, 1.87599, 0.04524], [0.05289, -0.20404, 1.15115]], "f4")
_ROOTS = np.linspace(0, 1, 1024)  # Square roots of linear light, which spread the dark values out.
_ENCODED = (255 * np.where(_ROOTS > 0.056, 1.055 * _ROOTS ** (2 / 2.4) - 0.055, 12.92 * _ROOTS**2)).astype(np.float32)
_LUMA = np.array([77, 150, 29], np.float32) / 256


class Backdrops(NamedTuple):
    """The backdrops of a block of images.

    main:    (images,): the backdrop's largest region, as a row of the block; or `NO_BACKDROP`, or `CUT_OUT` for a
             subject whose surround is transparent.
    levels:  float32 (images, 2): the backdrop's usual level in the thumbnail, and how far its cells stray from that.
    members: bool (regions,): those in the backdrop's colour. It means nothing for an image without a `main` region.
    """

    main: np.ndarray
    levels: np.ndarray
    members: np.ndarray


@inline
def _linear(value: np.float32) -> np.float32:
    return value * value * value if value > f32(6 / 29) else (value - f32(16 / 116)) * f32(1 / 7.787)


@kernel
def lumas_of(lab: np.ndarray) -> np.ndarray:
    """float32 Lab (3, n) → (n,): the level that each colour has in a thumbnail."""
    lumas, steps = np.zeros(lab.shape[1], np.float32), np.empty(lab.shape[1], np.uint32)
    light, a, b = lab[0], lab[1], lab[2]
    for channel in range(3):
        from_x, from_y, from_z = _FROM_XYZ[channel, 0], _FROM_XYZ[channel, 1], _FROM_XYZ[channel, 2]
        for at in range(len(lumas)):
            y = (light[at] + f32(16)) * f32(1 / 116)
            x, z = y + a[at] * f32(1 / 500), y - b[at] * f32(1 / 200)
            linear = min(max(from_x * _linear(x) + from_y * _linear(y) + from_z * _linear(z), f32(0)), f32(1))
            steps[at] = np.int32(np.sqrt(linear) * f32(len(_ENCODED) - 1) + f32(0.5))
        for at in range(len(lumas)):
            lumas[at] += _LUMA[channel] * _ENCODED[steps[at]]
    return lumas


@inline
def _flat_level(border: np.ndarray, thumbnail: np.ndarray) -> tuple[int, int]:
    """The corner's level that most of the border shares, and how many cells do."""
    best, most = 0, 0
    for corner in _CORNERS:
        level, count = int(np.int32(thumbnail[corner])), 0
        for value in border:
            count += abs(value - level) <= _FLAT
        if count > most:
            best, most = level, count
    return best, most


@inline
def _calm_cells(thumbnail: np.ndarray) -> int:
    """How many of the border's cells lie midway between their neighbours, as under light that fades evenly."""
    calm = 0
    for first, step in ((0, 1), (0, 8), (7, 8), (56, 1)):
        for cell in range(first + step, first + 7 * step, step):
            bend = np.int32(thumbnail[cell - step]) - 2 * np.int32(thumbnail[cell]) + np.int32(thumbnail[cell + step])
            calm += 1 if abs(bend) <= _FLAT + 1 else 0
    return calm


@inline
def _smooth_levels(border: np.ndarray, found: np.ndarray) -> tuple[int, int]:
    """The quartiles of the cells that small steps reach from the top corners. The walk skips over the subject."""
    count, last = 0, 0
    for at in range(len(border)):
        if at in _WAYS:
            last = border[0] if at == _WAYS[0] or at == _WAYS[2] else border[_WAYS[1]]
        if abs(border[at] - last) <= _STEP:
            last, place = border[at], count
            while place and found[place - 1] > last:
                found[place] = found[place - 1]
                place -= 1
            found[place] = last
            count += 1
    return found[count // 4], found[count - 1 - count // 4]


@inline
def _sides(thumbnail: np.ndarray, level: float, stray: float) -> tuple[int, int, int, int, int]:
    """The cells at a level: on the border, at the top, on the side that has fewer, at the bottom, in corners."""
    top = left = right = bottom = corners = 0
    for at in range(8):
        top += abs(thumbnail[at] - level) <= stray
        left += abs(thumbnail[8 * at] - level) <= stray
        right += abs(thumbnail[8 * at + 7] - level) <= stray
        bottom += abs(thumbnail[56 + at] - level) <= stray
    for corner in _CORNERS:
        corners += abs(thumbnail[corner] - level) <= stray
    return top + left + right + bottom - corners, top, min(left, right), bottom, corners


@inline
def _changing_axes(thumbnail: np.ndarray) -> int:
    """Along how many axes the picture changes. A flag or a horizon changes along one."""
    across = down = False
    for cell in range(64):
        across |= bool(abs(np.int32(thumbnail[cell]) - np.int32(thumbnail[cell & 56])) > _FLAT + 1)
        down |= bool(abs(np.int32(thumbnail[cell]) - np.int32(thumbnail[cell & 7])) > _FLAT + 1)
    return across + down


@inline
def _surrounds(thumbnail: np.ndarray, level: float, stray: float, a: float, b: float) -> int:
    """How many border cells a backdrop of this level and hue fills, or 0 if it does not lie as a backdrop does."""
    neutral, outdoor = a * a + b * b < _TINTED**2 and b > -6, a < -5 or (b < -5 and a < -b / 2)
    if stray > (_MOST_UNEVEN if neutral else 2 if outdoor else 6):  # A sky grows paler towards the horizon.
        return 0
    cells, top, side, bottom, _ = _sides(thumbnail, level, (_MARGIN if neutral else _FLAT) + 2 * stray)
    found = cells >= _SURROUNDING and side >= 4 and bottom >= 2 and top > 0
    found |= neutral and b > -3 and level >= _PALE and cells >= _SURROUNDING and side >= 4  # A wall behind a table.
    if neutral and not found and stray <= 2:
        cells, top, side, bottom, corners = _sides(thumbnail, level, _FLAT + stray)
        cropped = corners >= 2 and min(top, side, bottom) > 0 and (cells >= 12 or not _DARK < level < _WHITE)
        portrait = level >= _WHITE and side >= 3 and min(thumbnail[11], thumbnail[12]) < level - _MARGIN
        found = cropped or portrait
    if not found or (level >= _WHITE and bottom > 0):
        return cells if found else 0
    # If it changes along neither axis, the subject is as light as its surround, and could just as well lie beside it.
    axes = _changing_axes(thumbnail)
    return cells if axes == 2 or (axes == 0 and neutral) else 0


@kernel
def _find(
    thumbnails: np.ndarray, offsets: np.ndarray, lab: np.ndarray, lumas: np.ndarray, areas: np.ndarray, out: Backdrops
) -> None:
    border, found = np.empty(len(_BORDER), np.int32), np.empty(len(_BORDER), np.int32)
    for image in range(len(thumbnails)):
        thumbnail, start, stop = thumbnails[image], offsets[image], offsets[image + 1]
        for at in range(len(border)):
            border[at] = thumbnail[_BORDER[at]]
        flat, count = _flat_level(border, thumbnail)
        clear = 0
        for corner in _CORNERS:
            clear += thumbnail[corner] == _TRANSPARENT
        out.main[image] = CUT_OUT if clear >= 2 else NO_BACKDROP
        out.levels[image, 0], out.levels[image, 1] = _TRANSPARENT, 0
        for smooth in (True, False):  # An unevenly lit backdrop is flat in parts, so it is tried first.
            level, stray = float(flat), 0.0
            if smooth:
                if count >= 22 or clear >= 2 or flat >= _WHITE or _calm_cells(thumbnail) < (8 if flat > 150 else 12):
                    continue
                low, high = _smooth_levels(border, found)
                level, stray = (low + high) / 2, (high - low) / 2
                if high - low <= 1:
                    continue
            elif count < 3:
                continue
            reach, main, whole, share = _MARGIN + 3 * stray, -1, 0.0, 0.0
            for region in range(start, stop):
                whole += areas[region]
                near = abs(lumas[region] - level) <= (_FLAT if clear >= 2 else reach + _BLURRED)
                if near and (main < 0 or areas[region] > areas[main]):
                    main = region
            cells = 0 if main < 0 else _surrounds(thumbnail, level, stray, lab[1, main], lab[2, main])
            if cells == 0:
                continue
            for region in range(start, stop):
                alike = (lab[1, region] - lab[1, main]) ** 2 + (lab[2, region] - lab[2, main]) ** 2 < _SAME_HUE**2
                out.members[region] = region == main or (alike and abs(lumas[region] - level) <= reach)
                share += out.members[region] * areas[region]
            # Grass looks even in a thumbnail, but its regions are too small to fill all the cells at its level.
            if lab[1, main] ** 2 + lab[2, main] ** 2 >= _TINTED**2:
                cells = max(cells, bit_count(~cells_beyond(thumbnail, f32(level), f32(_FLAT))))
            if share >= (1.2 if stray > 2 else 0.8) * whole * cells / 64:
                out.main[image], out.levels[image, 0], out.levels[image, 1] = main, level, stray
                break


def find_backdrops(
    profile: Profile, block: Signatures, thumbnails: np.ndarray, lab: np.ndarray, lumas: np.ndarray, areas: np.ndarray
) -> Backdrops:
    """thumbnails is uint8 (images, 64). lab (3, regions), lumas and areas (regions,) are float32."""
    count = block.images
    found = Backdrops(np.empty(count, np.int64), np.empty((count, 2), np.float32), np.zeros(len(areas), bool))
    _find(thumbnails, block.offsets, lab, lumas, areas, found)
    images = np.flatnonzero(found.main >= 0)
    tinted = images[np.hypot(*lab[1:, found.main[images]]) >= _TINTED]
    covariances = profile.gaussians(block.regions[found.main[tinted], VALUES:].astype(np.float64))[1]
    found.main[tinted[np.trace(covariances, axis1=1, axis2=2) > _MOST_GRAIN**2]] = NO_BACKDROP
    return found
