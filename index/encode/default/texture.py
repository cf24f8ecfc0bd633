"""Measures of texture at four scales, summed over regions."""

from typing import Any

import numpy as np

from regionmatch.index.encode.default.planes import MARGIN, MEASURES, SPARE, STRETCH, VISIBLE, add_stretch, extent
from regionmatch.index.runtime import LANES, absolute, aligned, inline, kernel, load, splat, sqrt, store

SCALES = 4  # At the last, neighbours lie `MARGIN` apart.

_BLURRED, _COSINE, _SINE = SPARE, SPARE + 3, SPARE + 4  # `_BLURRED` is three planes: L, a and b, blurred along rows.


@inline
def _rises(planes: np.ndarray, plane: int, at: int, step: int) -> tuple[Any, Any, Any]:
    """How much higher a plane is one step before `at`, and one step after; and its value blurred by (1, 2, 1)/4."""
    here, seen = plane * planes.shape[1] + at, VISIBLE * planes.shape[1] + at
    own = load(planes, here)
    back = (load(planes, here - step) - own) * load(planes, seen - step)
    on = (load(planes, here + step) - own) * load(planes, seen + step)
    return back, on, own + (back + on) * splat(0.25)


@inline
def _orient(planes: np.ndarray, start: int, stop: int, across: int, down: int) -> None:
    """Note √g·cos 2θ and √g·sin 2θ, for the gradient of L with length g and angle θ."""
    length = planes.shape[1]
    for at in range(start, stop, LANES):
        (left, right, _), (above, below, _) = _rises(planes, 0, at, across), _rises(planes, 0, at, down)
        gx, gy = right - left, below - above
        square = gx * gx + gy * gy + splat(0.01)
        gain = load(planes, VISIBLE * length + at) * sqrt(sqrt(square)) / square
        store(planes, _COSINE * length + at, (gx * gx - gy * gy) * gain)
        store(planes, _SINE * length + at, (gx + gx) * gy * gain)


@inline
def _agreement(planes: np.ndarray, at: int, across: int, down: int) -> Any:
    sideways = load(planes, at - across) + load(planes, at + across)
    return load(planes, at) * (sideways + (load(planes, at - down) + load(planes, at + down)))


@kernel
def add_texture(planes: np.ndarray, height: int, width: int, step: int, shares: np.ndarray, sums: np.ndarray) -> None:
    """Add one scale's measures to sums (`MEASURES`, `LANES`), and blur L, a and b for the next scale.

    Neighbours lie `step` pixels apart. With g and θ as in `_orient`, the measures are:
    g; √g; |Lx| − |Ly|; g·cos 4θ; the agreement of θ with that of four pixels further off; |Lxx|; |Lyy|; |∇²L|;
    |ax| + |ay| + |bx| + |by|; and ∇²L, which is above 0 where the surroundings are lighter. Mirroring changes none.

    Each loop reads few planes, so that their addresses and values stay in registers.
    """
    (stride, start, stop), length, out = extent(height, width), planes.shape[1], aligned(MEASURES * STRETCH)
    reach, down = min(2 * step, MARGIN), step * stride
    _orient(planes, start, stop, step, down)
    for first in range(start, stop, STRETCH):
        count = min(STRETCH, stop - first)
        for offset in range(0, count, LANES):
            at = first + offset
            cosine, sine = load(planes, _COSINE * length + at), load(planes, _SINE * length + at)
            gradient = cosine * cosine + sine * sine
            straight = _agreement(planes, _COSINE * length + at, reach, reach * stride)
            straight = straight + _agreement(planes, _SINE * length + at, reach, reach * stride)
            store(out, offset, gradient)
            store(out, STRETCH + offset, sqrt(gradient))
            store(out, 3 * STRETCH + offset, cosine * cosine - sine * sine)
            store(out, 4 * STRETCH + offset, straight)
            store(out, 8 * STRETCH + offset, splat(0.0))
        for offset in range(0, count, LANES):
            at = first + offset
            (left, right, blurred), (above, below, _) = _rises(planes, 0, at, step), _rises(planes, 0, at, down)
            store(planes, _BLURRED * length + at, blurred)
            store(out, 2 * STRETCH + offset, absolute(right - left) - absolute(below - above))
            store(out, 5 * STRETCH + offset, absolute(left + right))
            store(out, 6 * STRETCH + offset, absolute(above + below))
            store(out, 7 * STRETCH + offset, absolute((left + right) + (above + below)))
            store(out, 9 * STRETCH + offset, (left + right) + (above + below))
        for plane in range(1, 3):
            for offset in range(0, count, LANES):
                at, chroma = first + offset, load(out, 8 * STRETCH + offset)
                left, right, blurred = _rises(planes, plane, at, step)
                above, below, _ = _rises(planes, plane, at, down)
                store(planes, (_BLURRED + plane) * length + at, blurred)
                store(out, 8 * STRETCH + offset, chroma + absolute(right - left) + absolute(below - above))
        add_stretch(shares, width, first - start, out, sums)
    for plane in range(3 if step < MARGIN else 0):
        for at in range(start, stop, LANES):
            store(planes, plane * length + at, _rises(planes, _BLURRED + plane, at, down)[2])
