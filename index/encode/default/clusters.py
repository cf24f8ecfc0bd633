"""Regions as clusters of like colour, wherever their pixels lie."""

import numpy as np

from regionmatch.index.encode.default.agglomeration import ward
from regionmatch.index.runtime import LANES, kernel, load, load_four, load_one, splat, store, total

f32 = np.float32

LIGHTNESS = f32(0.4)  # What a step in L counts for, beside one in the warped a or b.
CELL = (10, 6, 6)  # The sides of a cell of the colour histogram, in L, a and b. Grey lies mid-cell.
SOFTNESS = f32(20)  # At this squared distance from a cluster's mean, its claim on a pixel has fallen to 1/16.
_SIDE = 20  # Cells along each axis, which is more than sRGB fills.
_HIDDEN = (100 // CELL[0] + 1) * _SIDE**2  # The cell after the last.
_RUN = 64  # Pixels shared at a time.


@kernel
def _cells(colours: np.ndarray, attention: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's cell (n,); and the cells that have mass, with their mean colours (3, cells) and their weights."""
    keys, histogram = np.empty(len(attention), np.int32), np.empty(4 * _HIDDEN + LANES, f32)
    for at in range(0, len(histogram), LANES):
        store(histogram, at, splat(0.0))
    for at in range(len(keys)):
        level = np.int32(colours[0, at] * f32(1 / CELL[0]) + f32(0.5))
        across = np.int32(colours[1, at] * f32(1 / CELL[1]) + f32(_SIDE // 2 + 0.5))
        down = np.int32(colours[2, at] * f32(1 / CELL[2]) + f32(_SIDE // 2 + 0.5))
        keys[at] = (level * _SIDE + across) * _SIDE + down if attention[at] > 0 else _HIDDEN
    terms = np.empty(4 * _RUN, f32)
    for first in range(0, len(keys), _RUN):
        some, masses = keys[first : first + _RUN], attention[first:]
        light, a, b = colours[0, first:], colours[1, first:], colours[2, first:]
        for at in range(len(some)):
            mass = masses[at]
            terms[4 * at], terms[4 * at + 1], terms[4 * at + 2] = mass * light[at], mass * a[at], mass * b[at]
            terms[4 * at + 3] = mass
        for at in range(len(some)):
            store(histogram, 4 * some[at], load_four(histogram, 4 * some[at]) + load_four(terms, 4 * at))
    cells, count = np.empty(_HIDDEN, np.int32), 0
    for key in range(_HIDDEN):
        cells[count] = key
        count += histogram[4 * key + 3] > 0
    points, masses = np.empty((3, count), f32), np.empty(count, f32)
    for at in range(count):
        row = 4 * cells[at]
        mass = histogram[row + 3]
        points[0, at], masses[at] = LIGHTNESS * histogram[row] / mass, mass / np.sqrt(mass + f32(2))
        points[1, at], points[2, at] = histogram[row + 1] / mass, histogram[row + 2] / mass
    return keys, cells, points, masses


@kernel
def _label(keys: np.ndarray, cells: np.ndarray, clusters: np.ndarray, count: int) -> np.ndarray:
    """Replace each pixel's cell with that cell's cluster, and count the pixels of each cluster."""
    cluster_of, tallies = np.empty(_HIDDEN + 1, np.int32), np.empty(4 * (1 + count), np.int32)
    cluster_of[_HIDDEN], tallies[:] = -1, 0
    for cell in range(len(clusters)):
        cluster_of[cells[cell]] = clusters[cell]
    for at in range(len(keys)):
        keys[at] = label = cluster_of[np.uint32(keys[at])]
        tallies[np.uint32(4 * (label + 1) + (at & 3))] += 1  # Adjacent pixels never add to the same tally.
    areas = np.empty(count, np.int64)
    for cluster in range(count):
        at = 4 * (cluster + 1)
        areas[cluster] = tallies[at] + tallies[at + 1] + tallies[at + 2] + tallies[at + 3]
    return areas


def cluster_colours(colours: np.ndarray, attention: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Make at most `LANES` clusters. Returns int32 labels (n,), their pixel counts, and float32 means (3, clusters).

    colours is warped Lab, float32 (3, n). attention (n,) is what each pixel counts for; at 0 its label is −1. Ward's
    criterion joins the cells of a histogram. A cell of mass m weighs m/√(m + 2), so that a small object of a colour of
    its own keeps a cluster, and a wide sky does not take them all.
    """
    labels, cells, points, masses = _cells(colours, attention)
    clusters, means = ward(points, masses, LANES)
    return labels, _label(labels, cells, clusters, means.shape[1]), means


@kernel
def share_pixels(colours: np.ndarray, attention: np.ndarray, means: np.ndarray, shares: np.ndarray) -> None:
    """Divide each pixel's attention among the clusters, in proportion to (1 + d²/`SOFTNESS`)⁻⁴.

    shares is float32 (n, `LANES`). Statistics that are weighed by them move little when a cluster's edge moves.
    The work is split into short loops, so that the processor overlaps many pixels.
    """
    centres, totals = np.empty((3, LANES), f32), np.empty(_RUN, f32)
    for axis in range(3):
        store(centres, axis * LANES, splat(np.inf))
        for cluster in range(means.shape[1]):
            centres[axis, cluster] = means[axis, cluster]
    light, a, b, count = load(centres, 0), load(centres, LANES), load(centres, 2 * LANES), len(attention)
    for first in range(0, count, _RUN):
        run = min(_RUN, count - first)
        for at in range(first, first + run):
            dl = light - splat(LIGHTNESS) * load_one(colours, at)
            da, db = a - load_one(colours, count + at), b - load_one(colours, 2 * count + at)
            store(shares, at * LANES, splat(SOFTNESS) / (dl * dl + da * da + db * db + splat(SOFTNESS)))
        for at in range(run):
            claim = load(shares, (first + at) * LANES)
            claim = (claim * claim) * (claim * claim)
            store(shares, (first + at) * LANES, claim)
            totals[at] = total(claim)
        weights = attention[first : first + run]
        for at in range(run):
            totals[at] = weights[at] / totals[at]
        for at in range(run):
            store(shares, (first + at) * LANES, load(shares, (first + at) * LANES) * load_one(totals, at))
