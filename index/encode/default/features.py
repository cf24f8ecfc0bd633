"""From a picture to its regions' features, which the default profile then maps to a few values."""

import numpy as np

from regionmatch.index.encode.colour import warped_planes
from regionmatch.index.encode.default.clusters import cluster_colours, share_pixels
from regionmatch.index.encode.default.planes import MEASURES, add_plain, lay_out
from regionmatch.index.encode.default.texture import SCALES, add_texture
from regionmatch.index.runtime import LANES, inline, kernel

f32 = np.float32

FAINT = 0.5  # A gradient of L this small is noise. It steadies the ratios of flat regions.

GAUSSIAN = ("l", "a", "b", "l_spread", "a_spread", "b_spread")
TONE = ("chroma", "hue_a", "hue_b", "log_l")
EDGES = ("contrast", "evenness", "upright", "square", "straight")
BENDS = ("ribbed", "saddle", "fineness", "sunken")
TEXTURE = tuple(f"{name}_{2**scale}" for scale in range(SCALES) for name in (*EDGES, *BENDS, "mottle"))
OWN = (*GAUSSIAN, *TONE, *TEXTURE)
PLACE = ("y", "y_offset", "y_spread", "x_offset", "log_mass", "log_large_mass")
FEATURES = (*OWN, *PLACE, *(f"picture_{name}" for name in TEXTURE))

_TEXTURE, _PLACE, _PICTURE, _END = np.cumsum([len(GAUSSIAN + TONE), len(TEXTURE), len(PLACE), len(TEXTURE)]).tolist()


@inline
def _spread(mean: float, square: float) -> float:
    return np.sqrt(max(square - mean * mean, 0.0))


@inline
def _put(row: np.ndarray, start: int, values: tuple[float, ...]) -> None:
    for at in range(len(values)):
        row[start + at] = values[at]


@kernel
def _features(sums: np.ndarray, count: int) -> np.ndarray:
    """Sums (1 + `SCALES`, `MEASURES`, `LANES`) → float64 (count, `FEATURES`)."""
    out, means, picture = np.empty((count, _END)), np.empty((1 + SCALES, MEASURES)), np.empty(_END - _PICTURE)
    picture[:], whole, picture_weight = 0.0, f32(0), 0.0
    for region in range(count):
        whole += sums[0, 0, region]
    for region in range(count):
        for group in range(1 + SCALES):
            for measure in range(MEASURES):
                means[group, measure] = sums[group, measure, region] / sums[0, 0, region]
        row, mass, plain = out[region], sums[0, 0, region] / whole, means[0]
        light, a, b, y, y2, x2 = plain[1], plain[2], plain[3], plain[7], plain[8], plain[9]
        chroma = np.sqrt(a * a + b * b)
        gaussian = light, a, b, _spread(light, plain[4]), _spread(a, plain[5]), _spread(b, plain[6])
        _put(row, 0, (*gaussian, chroma, a / (chroma + 5), b / (chroma + 5), np.log(light + 8)))
        for scale in range(SCALES):
            g, root, upright, square, straight, xx, yy, bend, mottle, sunken = means[1 + scale]
            g += FAINT
            edges = np.log(g), root * root / g, upright / g, square / g, straight / g
            relief = g + bend
            bends = (xx - yy) / relief, (xx + yy - bend) / relief, np.log((bend + FAINT) / g), sunken / relief
            _put(row, _TEXTURE + scale * MEASURES, (*edges, *bends, np.log(mottle + 2 * FAINT)))
        _put(row, _PLACE, (y, np.sqrt(y2), _spread(y, y2), np.sqrt(x2), np.log(mass + 0.001), np.log(mass + 0.02)))
        weight = np.sqrt(mass * (means[2, 0] + 1)) * np.exp(-6 * (x2 + y2))
        picture_weight += weight
        for at in range(len(picture)):
            picture[at] += weight * row[_TEXTURE + at]
    for region in range(count):
        for at in range(len(picture)):
            out[region, _PICTURE + at] = picture[at] / picture_weight
    return out


def _trimmed_features(pixels: np.ndarray, mask: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `region_features`, for a mask that touches all four edges.

    This is not a kernel, because Numba would compile every step a second time inside it.
    """
    colours, (height, width) = warped_planes(np.ascontiguousarray(pixels).reshape(-1, 3)), mask.shape
    planes, attention, shares = lay_out(colours, np.ascontiguousarray(mask).view(np.uint8), edge)
    labels, areas, means = cluster_colours(colours, attention)
    share_pixels(colours, attention, means, shares)
    sums = np.zeros((1 + SCALES, MEASURES, LANES), f32)
    add_plain(planes, height, width, shares, sums[0])
    for scale in range(SCALES):
        add_texture(planes, height, width, 2**scale, shares, sums[1 + scale])
    return labels.reshape(mask.shape), areas, _features(sums, len(areas))


def region_features(pixels: np.ndarray, mask: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """int32 labels shaped like `mask`, each region's count of pixels, and float64 (regions, `FEATURES`).

    x and y run from −½ to ½ across the visible pixels. A pixel's attention is edge + (1 − 4x²)²(1 − 4y²)², since
    borders, captions and crops change the edge of a picture, and its subject is seldom there.
    """
    if mask.all():
        return _trimmed_features(pixels, mask, edge)
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    box, labels = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], np.full(mask.shape, -1, np.int32)
    labels[box], areas, features = _trimmed_features(pixels[box], mask[box], edge)
    return labels, areas, features
