"""Colour spaces that files name by primaries and a curve, with the code points of ITU-T H.273."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Primaries = tuple[float, ...]
"""The chromaticities x and y of white, red, green and blue."""

_D65, _C = (0.3127, 0.3290), (0.310, 0.316)
_P3 = 0.680, 0.320, 0.265, 0.690, 0.150, 0.060
_SMPTE_C = *_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070
PRIMARIES: dict[int, Primaries] = {
    1: (*_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060),  # sRGB and BT.709
    4: (*_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),  # NTSC of 1953
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),  # PAL
    6: _SMPTE_C,
    7: _SMPTE_C,
    8: (*_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),  # film
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020
    10: (1 / 3, 1 / 3, 1, 0, 0, 1, 0, 0),  # XYZ
    11: (0.314, 0.351, *_P3),  # DCI-P3
    12: (*_D65, *_P3),  # Display P3
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),  # EBU 3213
}

POWER, SRGB_CURVE, PQ, HLG = 0, 13, 16, 18  # H.273 reserves 0. Here it means a plain power, `Space.gamma`.
WHITE_NITS = 203  # the brightness of paper white in an HDR picture (ITU-R BT.2408)

Curve = Callable[[np.ndarray], np.ndarray]


def _toe_and_power(toe: float, slope: float, offset: float, power: float) -> Curve:
    return lambda v: np.where(v < toe, v / slope, ((v + offset) / (1 + offset)) ** power)


_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128


def pq_to_nits(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / _M2)
    return 10_000 * (np.maximum(root - _C1, 0) / (_C2 - _C3 * root)) ** (1 / _M1)


def nits_to_pq(nits: np.ndarray) -> np.ndarray:
    power = (nits / 10_000) ** _M1
    return ((_C1 + _C2 * power) / (1 + _C3 * power)) ** _M2


CURVES: dict[int, Curve] = {
    **dict.fromkeys((1, 6, 11, 12, 14, 15), _toe_and_power(0.081, 4.5, 0.099, 1 / 0.45)),  # BT.709 and its kin
    4: lambda v: v**2.2,
    5: lambda v: v**2.8,
    7: _toe_and_power(0.0913, 4, 0.1115, 1 / 0.45),  # SMPTE 240M
    8: lambda v: v,
    9: lambda v: 10 ** (2 * (v - 1)) * (v > 0),
    10: lambda v: 10 ** (2.5 * (v - 1)) * (v > 0),
    SRGB_CURVE: _toe_and_power(0.04045, 12.92, 0.055, 2.4),
    PQ: pq_to_nits,
    17: lambda v: 52.37 / 48 * v**2.6,  # cinema
    HLG: lambda v: np.where(v <= 0.5, v**2 / 3, (np.exp((v - 0.55991073) / 0.17883277) + 0.28466892) / 12),
}
"""From a signal of 0 to 1 to linear light. PQ gives nits, and HLG the light of the scene."""


class Space(NamedTuple):
    """`curve` is a key of `CURVES`, or `POWER`. With `narrow`, black is 16 and white is 235."""

    primaries: Primaries
    curve: int
    gamma: float = 1.0
    narrow: bool = False

    def light(self) -> np.ndarray:
        """The linear light of each of the 256 levels."""
        levels = np.arange(256)
        signal = np.clip((levels - 16) / 219, 0, 1) if self.narrow else levels / 255
        return signal**self.gamma if self.curve == POWER else CURVES[self.curve](signal)


SRGB = Space(PRIMARIES[1], SRGB_CURVE)
ADOBE_RGB = Space((*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), POWER, 563 / 256)


def coded_space(primaries: int, curve: int, narrow: bool = False) -> Space | None:
    """The space for two code points. An unknown one is taken as sRGB's, and None means that both are unknown."""
    if primaries not in PRIMARIES and curve not in CURVES:
        return None
    return Space(PRIMARIES.get(primaries, SRGB.primaries), curve if curve in CURVES else SRGB_CURVE, narrow=narrow)


def measured_space(primaries: Primaries | None, gamma: float | None) -> Space:
    """The space for chromaticities and a display gamma. Values that are missing or absurd are taken as sRGB's.

    Programs mark sRGB with a gamma of about 2.2 and rounded chromaticities, so those mean sRGB itself.
    """
    if not primaries or not _is_gamut(primaries) or np.allclose(primaries, SRGB.primaries, 0, 0.004):
        primaries = SRGB.primaries
    if not gamma or not 0.1 <= gamma <= 10 or (primaries == SRGB.primaries and abs(gamma / 2.2 - 1) < 0.05):
        return Space(primaries, SRGB_CURVE)
    return Space(primaries, POWER, gamma)


def _is_gamut(primaries: Primaries) -> bool:
    """Whether red, green and blue make a triangle that has white inside it."""
    if len(primaries) != 8 or not all(0 <= value <= 1 for value in primaries):
        return False
    corners = np.reshape(primaries[2:], (3, 2)) - primaries[:2]
    following = np.roll(corners, -1, axis=0)
    return bool((corners[:, 0] * following[:, 1] - corners[:, 1] * following[:, 0] > 1e-4).all())
