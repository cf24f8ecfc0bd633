"""Measures of texture at four scales, summed over regions.

A picture is held in flat float32 planes. Each row is followed by `MARGIN` hidden pixels, and hidden rows lie above
and below. A hidden neighbour counts as equal to the pixel itself, so the edge of the picture needs no code of its own.
"""

from typing import Any

import numpy as np

from regionmatch.index.encode.regions import add_shared_sums
from regionmatch.index.runtime import LANES, inline, kernel, load, minimum, splat, sqrt, store

SCALES = 4
MARGIN = 2 ** (SCALES - 1)
MEASURES = 10
STRETCH = 16 * LANES  # Pixels measured and summed at a time; they stay in the first-level cache.

# The planes. The first three are L, a and b, and `VISIBLE` is 1 or 0.
VISIBLE, _SPARE, _COSINE, _SINE, PLANES = range(3, 8)


@inline
def _size(a: Any) -> Any:
    return splat(0.0) - minimum(a, splat(0.0) - a)


@inline
def _rises(planes: np.ndarray, plane: int, at: int, step: int) -> tuple[Any, Any]:
    """How much higher a plane is one step before `at`, and one step after, than at `at`."""
    here, seen = plane * planes.shape[1] + at, VISIBLE * planes.shape[1] + at
    own = load(planes, here)
    back = (load(planes, here - step) - own) * load(planes, seen - step)
    return back, (load(planes, here + step) - own) * load(planes, seen + step)


@kernel
def _blur(planes: np.ndarray, plane: int, start: int, stop: int, across: int, down: int) -> None:
    """Filter by (1, 2, 1)/4 along each axis."""
    source, target = plane, _SPARE
    for step in (across, down):
        for at in range(start, stop, LANES):
            back, on = _rises(planes, source, at, step)
            own = load(planes, source * planes.shape[1] + at)
            store(planes, target * planes.shape[1] + at, own + (back + on) * splat(0.25))
        source, target = target, source


@kernel
def _orient(planes: np.ndarray, start: int, stop: int, across: int, down: int) -> None:
    """Note √g·cos 2θ and √g·sin 2θ, for the gradient of L with length g and angle θ."""
    length = planes.shape[1]
    for at in range(start, stop, LANES):
        (left, right), (above, below) = _rises(planes, 0, at, across), _rises(planes, 0, at, down)
        gx, gy = right - left, below - above
        square = gx * gx + gy * gy + splat(0.01)
        gain = load(planes, VISIBLE * length + at) * sqrt(sqrt(square)) / square
        store(planes, _COSINE * length + at, (gx * gx - gy * gy) * gain)
        store(planes, _SINE * length + at, (gx + gx) * gy * gain)


@inline
def _agreement(planes: np.ndarray, at: int, across: int, down: int) -> Any:
    around = (load(planes, at - across) + load(planes, at + across)) + (
        load(planes, at - down) + load(planes, at + down)
    )
    return load(planes, at) * around


@kernel
def _measure(planes: np.ndarray, start: int, count: int, step: int, stride: int, out: np.ndarray) -> None:
    """Fill out (`MEASURES`, `STRETCH`) for `count` pixels. With g and θ as in `_orient`, its rows are:

    g; √g; |Lx| − |Ly|; g·cos 4θ; the agreement of θ with that of four pixels further off; |Lxx|; |Lyy|; |∇²L|;
    |ax| + |ay| + |bx| + |by|; and ∇²L, which is above 0 where the surroundings are lighter. Mirroring changes none.
    """
    length, reach = planes.shape[1], min(2 * step, MARGIN)
    for offset in range(0, count, LANES):
        at = start + offset
        (left, right), (above, below) = _rises(planes, 0, at, step), _rises(planes, 0, at, step * stride)
        cosine, sine = load(planes, _COSINE * length + at), load(planes, _SINE * length + at)
        gradient = cosine * cosine + sine * sine
        straight = _agreement(planes, _COSINE * length + at, reach, reach * stride)
        straight = straight + _agreement(planes, _SINE * length + at, reach, reach * stride)
        store(out, offset, gradient)
        store(out, STRETCH + offset, sqrt(gradient))
        store(out, 2 * STRETCH + offset, _size(right - left) - _size(below - above))
        store(out, 3 * STRETCH + offset, cosine * cosine - sine * sine)
        store(out, 4 * STRETCH + offset, straight)
        store(out, 5 * STRETCH + offset, _size(left + right))
        store(out, 6 * STRETCH + offset, _size(above + below))
        store(out, 7 * STRETCH + offset, _size((left + right) + (above + below)))
        store(out, 9 * STRETCH + offset, (left + right) + (above + below))
        chroma = splat(0.0)
        for plane in (1, 2):
            (left, right), (above, below) = _rises(planes, plane, at, step), _rises(planes, plane, at, step * stride)
            chroma = chroma + _size(right - left) + _size(below - above)
        store(out, 8 * STRETCH + offset, chroma)


@kernel
def add_textures(planes: np.ndarray, start: int, stride: int, shares: np.ndarray, sums: np.ndarray) -> None:
    """Add the measures, weighed by shares (n, `LANES`), to sums (`SCALES`, `MEASURES`, `LANES`). Blurs the planes.

    The n pixels begin at `start`. At scale s the planes have been blurred s times, and neighbours lie 2ˢ pixels apart.
    """
    stop, measures = start + len(shares), np.empty((MEASURES, STRETCH), np.float32)
    for scale in range(SCALES):
        step = 2**scale
        _orient(planes, start, stop, step, step * stride)
        for first in range(0, len(shares), STRETCH):
            run = shares[first : first + STRETCH]
            _measure(planes, start + first, len(run), step, stride, measures)
            add_shared_sums(run, measures, sums[scale])
        for plane in range(3 if scale + 1 < SCALES else 0):
            _blur(planes, plane, start, stop, step, step * stride)
