"""From a picture to its regions' features, which the default profile then maps to a few values."""

import numpy as np

from regionmatch.index.encode.colour import warped_planes
from regionmatch.index.encode.default.clusters import cluster_colours, share_pixels
from regionmatch.index.encode.default.texture import MARGIN, MEASURES, PLANES, SCALES, STRETCH, VISIBLE, add_textures
from regionmatch.index.encode.regions import add_shared_sums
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


@kernel
def _features(sums: np.ndarray, count: int) -> np.ndarray:
    """Sums (1 + `SCALES`, `MEASURES`, `LANES`) → float64 (count, `FEATURES`)."""
    out, means = np.empty((count, _END)), np.empty(sums.shape[:2])
    picture, whole, picture_weight = np.zeros(_END - _PICTURE), f32(0), 0.0
    for region in range(count):
        whole += sums[0, 0, region]
    for region in range(count):
        for group, measure in np.ndindex(means.shape):
            means[group, measure] = sums[group, measure, region] / sums[0, 0, region]
        row, mass = out[region], sums[0, 0, region] / whole
        _, light, a, b, light2, a2, b2, y, y2, x2 = means[0]
        chroma = np.sqrt(a * a + b * b)
        gaussian = light, a, b, _spread(light, light2), _spread(a, a2), _spread(b, b2)
        for at, value in enumerate((*gaussian, chroma, a / (chroma + 5), b / (chroma + 5), np.log(light + 8))):
            row[at] = value
        for scale in range(SCALES):
            g, root, upright, square, straight, xx, yy, bend, mottle, sunken = means[1 + scale]
            g += FAINT
            edges = np.log(g), root * root / g, upright / g, square / g, straight / g
            relief = g + bend
            bends = (xx - yy) / relief, (xx + yy - bend) / relief, np.log((bend + FAINT) / g), sunken / relief
            for at, value in enumerate((*edges, *bends, np.log(mottle + 2 * FAINT))):
                row[_TEXTURE + scale * MEASURES + at] = value
        place = y, np.sqrt(y2), _spread(y, y2), np.sqrt(x2), np.log(mass + 0.001), np.log(mass + 0.02)
        for at, value in enumerate(place):
            row[_PLACE + at] = value
        weight = np.sqrt(mass * (means[2, 0] + 1)) * np.exp(-6 * (x2 + y2))
        picture_weight += weight
        for at in range(len(picture)):
            picture[at] += weight * row[_TEXTURE + at]
    for region, at in np.ndindex((count, len(picture))):
        out[region, _PICTURE + at] = picture[at] / picture_weight
    return out


@kernel
def _add_plain(colours: np.ndarray, frame: np.ndarray, shares: np.ndarray, sums: np.ndarray) -> None:
    """Add to sums (`MEASURES`, `LANES`): 1; L, a and b; their squares; y, y² and x²."""
    measures = np.ones((MEASURES, STRETCH), np.float32)
    for first in range(0, len(shares), STRETCH):
        run, across = shares[first : first + STRETCH], frame[1, first:]
        for source, plain, squared in ((0, 1, 4), (1, 2, 5), (2, 3, 6), (3, 7, 8)):
            values = colours[source, first:] if source < 3 else frame[0, first:]
            for at in range(len(run)):
                measures[plain, at], measures[squared, at] = values[at], values[at] * values[at]
        for at in range(len(run)):
            measures[9, at] = across[at]
        add_shared_sums(run, measures, sums)


@kernel
def _region_features(pixels: np.ndarray, mask: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `region_features`, for a mask that touches all four edges. Each row of labels has `MARGIN` to spare."""
    height, width = mask.shape
    stride = width + MARGIN
    count = height * stride
    start = MARGIN * stride + LANES
    # Allocate one block, because glibc then keeps it for the next picture. It would return several smaller ones to the
    # system, and getting those pages again doubles the time.
    block = np.empty((LANES + 3 + PLANES) * count + PLANES * 2 * start, np.float32)
    block[LANES * count :] = 0
    shares = block[: LANES * count].reshape(count, LANES)
    frame = block[LANES * count : (LANES + 3) * count].reshape(3, height, stride)  # y, x² and attention
    planes = block[(LANES + 3) * count :].reshape(PLANES, -1)
    spaced = np.zeros((height, 3 * stride), np.uint8)
    for row in range(height):
        y, seen, visible = f32((row + 0.5) / height - 0.5), mask[row], planes[VISIBLE, start + row * stride :]
        source, target = pixels[row].reshape(-1), spaced[row]
        for at in range(3 * width):
            target[at] = source[at]
        for column in range(width):
            x = f32(2 * column + 1 - width) / f32(2 * width)
            bell = (f32(1) - f32(4) * x * x) * (f32(1) - f32(4) * y * y)
            visible[column] = seen[column]
            frame[0, row, column], frame[1, row, column] = y, x * x
            frame[2, row, column] = (f32(edge) + bell * bell) * f32(seen[column])
    flat = frame.reshape(3, count)
    colours = warped_planes(spaced.reshape(count, 3))
    for plane in range(3):
        into = planes[plane, start:]
        for at in range(count):
            into[at] = colours[plane, at]
    labels, areas, means = cluster_colours(colours, flat[2])
    sums = np.zeros((1 + SCALES, MEASURES, LANES), np.float32)
    share_pixels(colours, flat[2], means, shares)
    _add_plain(colours, flat, shares, sums[0])
    add_textures(planes, start, stride, shares, sums[1:])
    return labels.reshape(height, stride), areas, _features(sums, len(areas))


def region_features(pixels: np.ndarray, mask: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """int32 labels shaped like `mask`, each region's count of pixels, and float64 (regions, `FEATURES`).

    x and y run from −½ to ½ across the visible pixels. A pixel's attention is edge + (1 − 4x²)²(1 − 4y²)², since
    borders, captions and crops change the edge of a picture, and its subject is seldom there.
    """
    box = np.s_[:, :]
    if not mask.all():
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    inside, areas, features = _region_features(pixels[box].copy(), mask[box].copy(), edge)
    labels = np.full(mask.shape, -1, np.int32)
    labels[box] = inside[:, :-MARGIN]
    return labels, areas, features
