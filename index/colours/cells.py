"""A grid over Lab, fine among the dull colours and coarse among the vivid ones. A name's range is a table over it."""

import functools

import numpy as np

from regionmatch.index.runtime import kernel

f32 = np.float32

SIDE = 39  # Odd, so that grey lies in the middle of a cell. A cell's number fits in 16 bits.
_REACH = np.array([50 / 30, 3.6, 3.6], np.float32)  # How far sRGB's tones lie from middle grey, along each axis.


@kernel
def tones_of(lab: np.ndarray) -> np.ndarray:
    """float32 Lab (3, n) → (4, n): (L − 50)/30; and a, b and the chroma C, each divided by 3√(C + 4).

    Between these *tones*, a step is about as likely to change a colour's name wherever it is taken.
    """
    tones = np.empty((4, lab.shape[1]), np.float32)
    light, a, b = lab[0], lab[1], lab[2]
    first, second, third, fourth = tones[0], tones[1], tones[2], tones[3]
    for at in range(len(light)):
        chroma = np.sqrt(a[at] * a[at] + b[at] * b[at])
        gain = f32(1 / 3) / np.sqrt(chroma + f32(4))
        first[at] = (light[at] - f32(50)) * f32(1 / 30)
        second[at], third[at], fourth[at] = a[at] * gain, b[at] * gain, chroma * gain
    return tones


@kernel
def cells_of(tones: np.ndarray) -> np.ndarray:
    """Tones (4, n) → uint16 (n,): the nearest cell."""
    cells = np.zeros(tones.shape[1], np.uint16)
    for axis in range(3):
        values, scale = tones[axis], f32(SIDE // 2) / _REACH[axis]
        for at in range(len(cells)):
            step = min(max(values[at] * scale + f32(SIDE / 2), f32(0)), f32(SIDE - 1))
            cells[at] = np.int32(cells[at]) * np.int32(SIDE) + np.int32(step)
    return cells


@functools.cache
def cell_tones() -> np.ndarray:
    """float32 (4, cells): the tone in the middle of each cell."""
    light, a, b = (np.indices((SIDE,) * 3, np.float32).reshape(3, -1) / (SIDE // 2) - 1) * _REACH[:, None]
    return np.stack([light, a, b, np.sqrt(a * a + b * b)])
