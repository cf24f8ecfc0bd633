"""Regions as clusters of like colour, wherever their pixels lie."""

import numpy as np

from regionmatch.index.encode.ward import ward
from regionmatch.index.kernels import kernel
from regionmatch.index.lanes import LANES, load, splat, store, total

f32 = np.float32

LIGHTNESS = f32(0.4)  # What a step in L counts for, beside one in the warped a or b.
CELL = f32(6)  # The side of a cell of the colour histogram, in a and b.
CELL_LIGHT = f32(10)  # Its side in L.
SOFTNESS = f32(20)  # The squared distance from a cluster's mean at which its claim on a pixel has fallen to 1/16.
_SIDE = 32  # Cells along each axis; sRGB reaches none of the outer ones.


@kernel
def cluster_colours(colours: np.ndarray, attention: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """int32 labels (n,), each cluster's count of pixels, and their means, float32 (3, clusters), of at most `LANES`.

    colours is warped Lab, float32 (3, n). attention (n,) is what each pixel counts for; at 0 its label is −1. Ward's
    criterion joins the cells of a histogram. A cell of mass m weighs m/√(m + 2), so that a small object of a colour of
    its own keeps a cluster, and a wide sky does not take them all.
    """
    light, a, b = colours[0], colours[1], colours[2]
    labels = np.empty(len(attention), np.int32)
    for at in range(len(labels)):
        across, down = np.int32(a[at] * (f32(1) / CELL) + f32(16.5)), np.int32(b[at] * (f32(1) / CELL) + f32(16.5))
        key = (np.int32(light[at] * (f32(1) / CELL_LIGHT) + f32(0.5)) * _SIDE + across) * _SIDE + down
        labels[at] = key if attention[at] > 0 else -1
    cell_of, count = np.zeros(_SIDE**3, np.uint16), 0
    for key in labels:
        if key >= 0:
            cell_of[np.uint32(key)] = 1
    for key in range(int(100 / CELL_LIGHT + 2) * _SIDE**2):
        if cell_of[key]:
            cell_of[key] = count
            count += 1
    sums = np.zeros((count, 5), np.float32)
    for at in range(len(labels)):
        if labels[at] >= 0:
            cell, mass = cell_of[np.uint32(labels[at])], attention[at]
            labels[at] = cell
            sums[cell, 0] += mass * light[at]
            sums[cell, 1] += mass * a[at]
            sums[cell, 2] += mass * b[at]
            sums[cell, 3] += mass
            sums[cell, 4] += f32(1)
    points, masses = np.empty((3, count), np.float32), np.empty(count, np.float32)
    for cell in range(count):
        mass = sums[cell, 3]
        points[0, cell], masses[cell] = LIGHTNESS * sums[cell, 0] / mass, mass / np.sqrt(mass + f32(2))
        points[1, cell], points[2, cell] = sums[cell, 1] / mass, sums[cell, 2] / mass
    clusters, means = ward(points, masses, LANES)
    areas = np.zeros(means.shape[1])
    for cell in range(count):
        areas[clusters[cell]] += sums[cell, 4]
    for at in range(len(labels)):
        if labels[at] >= 0:
            labels[at] = clusters[np.uint32(labels[at])]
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
