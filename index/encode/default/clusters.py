"""Regions as clusters of like colour, wherever their pixels lie."""

import numpy as np

from regionmatch.index.encode.default.agglomeration import ward
from regionmatch.index.runtime import LANES, kernel, load, splat, store, total

f32 = np.float32

LIGHTNESS = f32(0.4)  # What a step in L counts for, beside one in the warped a or b.
CELL = (10, 6, 6)  # The sides of a cell of the colour histogram, in L, a and b. Grey lies mid-cell.
SOFTNESS = f32(20)  # At this squared distance from a cluster's mean, its claim on a pixel has fallen to 1/16.
_SIDE = 20  # Cells along each axis, which is more than sRGB fills.
_HIDDEN = (100 // CELL[0] + 1) * _SIDE**2  # The cell after the last.


@kernel
def cluster_colours(colours: np.ndarray, attention: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Make at most `LANES` clusters. Returns int32 labels (n,), their pixel counts, and float32 means (3, clusters).

    colours is warped Lab, float32 (3, n). attention (n,) is what each pixel counts for; at 0 its label is −1. Ward's
    criterion joins the cells of a histogram. A cell of mass m weighs m/√(m + 2), so that a small object of a colour of
    its own keeps a cluster, and a wide sky does not take them all.
    """
    light, a, b = colours[0], colours[1], colours[2]
    keys = np.empty(len(attention), np.uint16)
    for at in range(len(keys)):
        level = np.int32(light[at] * f32(1 / CELL[0]) + f32(0.5))
        across = np.int32(a[at] * f32(1 / CELL[1]) + f32(_SIDE // 2 + 0.5))
        down = np.int32(b[at] * f32(1 / CELL[2]) + f32(_SIDE // 2 + 0.5))
        keys[at] = (level * _SIDE + across) * _SIDE + down if attention[at] > 0 else _HIDDEN
    histogram = np.zeros((_HIDDEN + 1, 4), np.float32)
    for at, key in enumerate(keys):
        mass = attention[at]
        first, second, third = mass * light[at], mass * a[at], mass * b[at]
        histogram[key, 0] += first
        histogram[key, 1] += second
        histogram[key, 2] += third
        histogram[key, 3] += mass
    cells = np.array([key for key in range(_HIDDEN) if histogram[key, 3] > 0])
    points, masses = np.empty((3, len(cells)), np.float32), np.empty(len(cells), np.float32)
    for cell, key in enumerate(cells):
        mass = histogram[key, 3]
        points[0, cell], masses[cell] = LIGHTNESS * histogram[key, 0] / mass, mass / np.sqrt(mass + f32(2))
        points[1, cell], points[2, cell] = histogram[key, 1] / mass, histogram[key, 2] / mass
    clusters, means = ward(points, masses, LANES)
    cluster_of, labels = np.full(_HIDDEN + 1, -1, np.int32), np.empty(len(keys), np.int32)
    for cell, key in enumerate(cells):
        cluster_of[key] = clusters[cell]
    counts = np.zeros((LANES + 1, 4), np.int32)  # Four tallies each, so that adjacent pixels never add to the same one.
    for at, key in enumerate(keys):
        labels[at] = cluster_of[key]
        counts[np.uint32(labels[at] + 1), at & 3] += 1
    areas = np.zeros(means.shape[1], np.int64)
    for cluster, tally in np.ndindex((len(areas), 4)):
        areas[cluster] += counts[1 + cluster, tally]
    return labels, areas, means


@kernel
def share_pixels(colours: np.ndarray, attention: np.ndarray, means: np.ndarray, shares: np.ndarray) -> None:
    """Divide each pixel's attention among the clusters, in proportion to (1 + d²/`SOFTNESS`)⁻⁴.

    shares is float32 (n, `LANES`). Statistics that are weighed by them move little when a cluster's edge moves.
    """
    centres = np.full((3, LANES), f32(np.inf))
    for axis, cluster in np.ndindex(means.shape):
        centres[axis, cluster] = means[axis, cluster]
    light, a, b = load(centres, 0), load(centres, LANES), load(centres, 2 * LANES)
    for at in range(len(attention)):
        dl, da, db = light - splat(LIGHTNESS * colours[0, at]), a - splat(colours[1, at]), b - splat(colours[2, at])
        claim = splat(SOFTNESS) / (dl * dl + da * da + db * db + splat(SOFTNESS))
        claim = (claim * claim) * (claim * claim)
        store(shares, at * LANES, claim * splat(attention[at] / total(claim)))
