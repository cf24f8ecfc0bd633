"""Colour moments: the mean and the spread of hue, saturation and value (Khidher and Ismail, 2007)."""

import numpy as np

from regionmatch.index.images import Picture
from regionmatch.index.runtime import kernel

_ONE = 255 * 6 * 128  # 1 in fixed point. Integers give the same sum in any order, so the loop can be vectorised.
_RUN = 1024  # Pixels converted at a time.


@kernel
def _moments(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Flat uint8 RGB (3n,) and mask (n,) → float32 (6,). Grey has hue 0, and black has saturation 0."""
    count = hues = saturations = values = hues2 = saturations2 = values2 = np.int64(0)
    zero, half, one, sixth = np.float32(0), np.float32(0.5), np.float32(1), np.float32(_ONE // 6)
    fixed = np.empty(3 * _RUN, np.uint32)
    for start in range(0, len(mask), _RUN):
        seen, some = mask[start : start + _RUN], pixels[3 * start :]
        for at in range(len(seen)):
            on = np.float32(seen[at])
            red, green, blue = np.float32(some[3 * at]), np.float32(some[3 * at + 1]), np.float32(some[3 * at + 2])
            top = max(red, green, blue)
            span = top - min(red, green, blue)
            turn = blue - red + np.float32(2) * span if top == green else red - green + np.float32(4) * span
            turn = green - blue if top == red else turn
            turn += np.float32(6) * span if turn < zero else zero
            fixed[at] = np.int32(turn * sixth / max(span, one) * on + half)
            fixed[_RUN + at] = np.int32(span * np.float32(_ONE) / max(top, one) * on + half)
            fixed[2 * _RUN + at] = np.int32(top * np.float32(_ONE // 255) * on)
        for at in range(len(seen)):  # With these 64-bit sums in it, the loop above would use half of each vector.
            hue, saturation, value = fixed[at], fixed[_RUN + at], fixed[2 * _RUN + at]
            count += np.int64(seen[at])
            hues += np.int64(hue)
            saturations += np.int64(saturation)
            values += np.int64(value)
            hues2 += np.int64(hue * hue)
            saturations2 += np.int64(saturation * saturation)
            values2 += np.int64(value * value)
    out = np.empty(6, np.float32)
    for axis, (first, second) in enumerate(((hues, hues2), (saturations, saturations2), (values, values2))):
        whole, rest = divmod(first, count)  # Centred on a whole number, a flat picture's spread is exactly 0.
        out[axis] = first / count / _ONE
        out[3 + axis] = np.sqrt(max((second - whole * (first + rest)) / count - (rest / count) ** 2, 0.0)) / _ONE
    return out


def colour_moments(picture: Picture) -> np.ndarray:
    """float32 (6,): the means of H, S and V in [0, 1] over the unmasked pixels, then their standard deviations."""
    return _moments(picture.pixels.reshape(-1), picture.mask.reshape(-1).view(np.uint8))
