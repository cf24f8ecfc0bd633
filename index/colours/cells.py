"""A grid over Lab, fine among the dull colours and coarse among the vivid ones. A name's range is a table over it.

Cells are numbered block by block. A *block* has two cells along each axis.
"""

import functools

import numpy as np

from regionmatch.index.runtime import kernel

f32 = np.float32

SIDE = 39  # Odd, so that grey lies in the middle of a cell. A cell's number fits in 16 bits.
_HALF = SIDE // 2 + 1
BLOCK, BLOCKS = 8, _HALF**3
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
        by_block, by_cell = np.int32(BLOCK * _HALF ** (2 - axis)), np.int32(4 >> axis)
        for at in range(len(cells)):
            step = np.int32(min(max(values[at] * scale + f32(SIDE / 2), f32(0)), f32(SIDE - 1)))
            cells[at] += (step >> 1) * by_block + (step & 1) * by_cell
    return cells


@functools.cache
def cell_tones() -> np.ndarray:
    """float32 (4, cells): the tone in the middle of each cell."""
    steps = 2 * np.indices((_HALF,) * 3, np.float32).reshape(3, -1, 1) + np.indices((2,) * 3, np.float32).reshape(
        3, 1, -1
    )
    light, a, b = (steps.reshape(3, -1).clip(max=SIDE - 1) / (SIDE // 2) - 1) * _REACH[:, None]
    return np.stack([light, a, b, np.sqrt(a * a + b * b)])


def lab_limits(groups: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """float32 (3, groups) twice: the least and the greatest L, a and b of any colour in each of some groups of cells.

    The groups are cells if `size` is 1, or blocks if it is `BLOCK`.
    """
    places, span = np.array(np.unravel_index(groups * size, (_HALF,) * 3 + (2,) * 3)), 1 if size == 1 else 2
    steps, reach = 2.0 * places[:3] + places[3:], _REACH[:, None] / (SIDE // 2)
    low = np.where(steps > 0, (steps - SIDE / 2 - 0.001) * reach, -1e3)  # The outermost cells have no end.
    high = np.where(steps + span < SIDE, (steps + span - SIDE / 2 + 0.001) * reach, 1e3)
    tones = np.array([low[1:], high[1:], np.clip(0, low[1:], high[1:])])
    pairs = np.array(np.broadcast_arrays(tones[:, None, 0], tones[None, :, 1])).reshape(2, 9, -1)
    square = (pairs**2).sum(axis=0)  # That is C²/9(C + 4), for the chroma C.
    hues = pairs * 3 * np.sqrt(4.5 * square + np.sqrt(20.25 * square**2 + 36 * square) + 4)
    least, greatest = np.vstack([30 * low[0] + 50, hues.min(axis=1)]), np.vstack([30 * high[0] + 50, hues.max(axis=1)])
    return least.astype(np.float32), greatest.astype(np.float32)
