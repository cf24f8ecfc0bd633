"""How much of each region belongs to the subject of a picture that has a backdrop.

The backdrop's regions keep only the area that lies inside the subject's outline, so a white shirt on white is white.
Then a small network weighs each region. It discounts skin, hair, shadows and the blurred outline. It reads
only colours, areas and the thumbnail, which every profile has.
"""

from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.colours.backdrop import NO_BACKDROP, Backdrops
from regionmatch.index.colours.masks import cells_beyond, outline
from regionmatch.index.runtime import LANES, bit_count, inline, kernel, load, minimum, splat, sqrt, store

f32 = np.float32

_PLACES = {  # Cells of the thumbnail. A region is likely to lie where they are at its level.
    "in_middle": (27, 28, 35, 36),
    "around_middle": (18, 21, 26, 29, 34, 37, 42, 45),
    "in_head": (3, 4, 11, 12),
    "in_waist": (43, 44, 51, 52),
    "in_foot": (58, 59, 60, 61),
}
_OWN = ("light", "a", "b", "chroma", "in_backdrop", "like_backdrop", "like_skin", "unusual", "same_hue", "same_colour")
_WHOLE = ("size", "hidden", "hollow", "reaches_top", "reaches_bottom", "mean_light", "mean_chroma")
FEATURES = (*_OWN, *_PLACES, *_WHOLE)

LEAST_WEIGHT = 0.15  # Without it, a shoe's bright laces would outweigh the shoe.

_FIRST_PLACE, _FIRST_WHOLE, _COUNT = len(_OWN), len(_OWN) + len(_PLACES), len(FEATURES)
_CELLS = np.concatenate(list(_PLACES.values()))
_CELL_OFFSETS = np.cumsum([0, *map(len, _PLACES.values())])
_SKIN = (0.55, 0.9, 1.3)  # A middling tone of skin. Lighter and darker ones have much the same hue.
_PALE = 24  # A cell this near the backdrop's level is mostly in the backdrop's colour.
_FILLED = 0.9  # The least that a subject covers of the cells inside its rim.
_DOUBT = 0.2  # So coarse an outline cannot tell that less than this of a subject is in the backdrop's colour.
_SPECKS = 0.05  # A picture with less than this beside its backdrop, and nothing in its thumbnail, is a plain swatch.
_MOST_COMPARED = 64  # Regions that each is compared with. Only an unusual setting of a profile gives more.


class Network(NamedTuple):
    """Hidden unit u is max(0, inputs[u] · features + biases[u]). The score is offset + outputs · units. All float32."""

    inputs: np.ndarray
    biases: np.ndarray
    outputs: np.ndarray
    offset: np.float32


@inline
def _likeness(square: Any) -> Any:
    """1/(1 + square)², which falls from 1 at no distance."""
    near = splat(1.0) / (splat(1.0) + square)
    return near * near


@inline
def _steps(features: np.ndarray, at: int, light: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """The squared steps in lightness and in hue from a tone to those of sixteen regions."""
    width = features.shape[1]
    down, across = load(features, at) - splat(light), load(features, width + at) - splat(a)
    along = load(features, 2 * width + at) - splat(b)
    return down * down, across * across + along * along


@kernel
def subject_features(
    thumbnails: np.ndarray,
    offsets: np.ndarray,
    tones: np.ndarray,
    lumas: np.ndarray,
    areas: np.ndarray,
    backdrops: Backdrops,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each image has a subject; its regions' shares of it (regions,); and (`FEATURES`, regions + `LANES`).

    An image without a subject keeps its areas as they are. Images are written in order, sixteen regions at a time,
    so each one overwrites what the one before wrote beyond its own.
    """
    count, width = len(areas), len(areas) + LANES
    has_subject, shares = np.zeros(len(thumbnails), np.bool_), areas.copy()
    features, levels = np.zeros((_COUNT, width), np.float32), np.zeros(width, np.float32)
    for region in range(count):
        levels[region] = lumas[region]
        for axis in range(4):
            features[axis, region] = tones[axis, region]
    for image in range(len(thumbnails)):
        thumbnail, start, stop, main = thumbnails[image], offsets[image], offsets[image + 1], backdrops.main[image]
        if main == NO_BACKDROP:
            continue
        whole = behind = f32(0)
        for region in range(start, stop):
            features[4, region] = main >= 0 and backdrops.members[region]
            whole, behind = whole + areas[region], behind + features[4, region] * areas[region]
        level, stray = backdrops.levels[image, 0], 3 * backdrops.levels[image, 1]
        marked, rest = cells_beyond(thumbnail, level, f32(2 + stray)), float(1 - behind / whole)
        within, inner = outline(marked)
        size, core = (bit_count(within) + bit_count(inner)) / 128, max(bit_count(inner), 1)
        pale = bit_count(inner & ~cells_beyond(thumbnail, level, f32(_PALE + stray))) / core
        hidden = min(max(_FILLED * bit_count(inner) / 64 - rest, min(pale * size, size - rest), 0.0), 1 - rest)
        hidden = hidden if hidden > _DOUBT * rest else 0.0
        if rest + hidden <= (0 if marked else _SPECKS):
            continue
        has_subject[image], light, a, b, chroma = True, f32(0), f32(0), f32(0), f32(0)
        for region in range(start, stop):
            kept = hidden / behind if features[4, region] else 1 / whole
            shares[region] = share = f32(areas[region] * kept / (rest + hidden))
            light, a = light + share * tones[0, region], a + share * tones[1, region]
            b, chroma = b + share * tones[2, region], chroma + share * tones[3, region]
        wholes = (
            *(size, hidden / (rest + hidden), bit_count(inner & ~marked) / core),
            *(bit_count(marked & np.uint64(0x18)) / 2, bit_count(marked & np.uint64(0x3C << 56)) / 4),
            *(np.float64(light), np.float64(chroma)),
        )
        for at in range(start, stop, LANES):
            down, around = _steps(features, at, tones[0, max(main, 0)], tones[1, max(main, 0)], tones[2, max(main, 0)])
            store(features, 5 * width + at, _likeness(down + around) if main >= 0 else splat(0.0))
            down, around = _steps(features, at, _SKIN[0], _SKIN[1], _SKIN[2])
            store(features, 6 * width + at, _likeness(down * splat(0.2) + around))
            down, around = _steps(features, at, light, a, b)
            store(features, 7 * width + at, sqrt(down + around))
            hue = colour = splat(0.0)
            stride = (stop - start - 1) // _MOST_COMPARED + 1
            for other in range(start, stop, stride):
                down, around = _steps(features, at, tones[0, other], tones[1, other], tones[2, other])
                weight = splat(shares[other] * stride)
                hue = hue + weight * _likeness(down * splat(0.7) + around * splat(8.0))
                colour = colour + weight * _likeness((down + around) * splat(6.0))
            store(features, 8 * width + at, hue)
            store(features, 9 * width + at, colour)
            for place in range(len(_CELL_OFFSETS) - 1):
                found, first, last = splat(0.0), _CELL_OFFSETS[place], _CELL_OFFSETS[place + 1]
                for cell in range(first, last):
                    step = (load(levels, at) - splat(thumbnail[_CELLS[cell]])) * splat(1 / 14)
                    found = found + _likeness(step * step)
                store(features, (_FIRST_PLACE + place) * width + at, found * splat(1 / (last - first)))
            for number, value in enumerate(wholes):
                store(features, (_FIRST_WHOLE + number) * width + at, splat(value))
    return has_subject, shares, features


@kernel
def region_weights(features: np.ndarray, network: Network) -> np.ndarray:
    """(regions + `LANES`,): `LEAST_WEIGHT` + ½ + ½s/√(1 + s²), for each region's score s."""
    width = features.shape[1]
    weights = np.zeros(width, np.float32)
    for at in range(0, width - LANES, LANES):
        score = splat(network.offset)
        for unit in range(0, len(network.biases), 4):  # Four at a time share each load, and do not wait on each other.
            inputs, biases, outputs = network.inputs[unit:], network.biases[unit:], network.outputs[unit:]
            a, b, c, d = splat(biases[0]), splat(biases[1]), splat(biases[2]), splat(biases[3])
            for feature in range(_COUNT):
                values = load(features, feature * width + at)
                a, b = a + values * splat(inputs[0, feature]), b + values * splat(inputs[1, feature])
                c, d = c + values * splat(inputs[2, feature]), d + values * splat(inputs[3, feature])
            for number, value in enumerate((a, b, c, d)):
                score = score + (value - minimum(value, splat(0.0))) * splat(outputs[number])
        store(weights, at, splat(LEAST_WEIGHT + 0.5) + splat(0.5) * score / sqrt(splat(1.0) + score * score))
    return weights
