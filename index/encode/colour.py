"""sRGB to CIE Lab under D65, with scikit-image's constants, and the default profile's warp of it."""

import warnings

import numpy as np

from regionmatch.index.runtime import inline, kernel

_ENCODED = np.arange(256) / 255
_LINEAR = np.where(_ENCODED > 0.04045, ((_ENCODED + 0.055) / 1.055) ** 2.4, _ENCODED / 12.92).astype(np.float32)
_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_WHITE = (_TO_XYZ / [[0.95047], [1.0], [1.08883]]).astype(np.float32)
_RUN = 256  # Pixels converted at a time.

f32 = np.float32


@inline
def _nearer_root(root: np.float32, t: np.float32) -> np.float32:
    """One of Halley's steps towards ∛t."""
    cube = root * root * root
    return root * (cube + t + t) / (cube + cube + t)


@kernel
def lab_planes(pixels: np.ndarray) -> np.ndarray:
    """uint8 sRGB (n, 3) → float32 (3, n): L from 0 to 100, a and b.

    Lab's f(t) is ∛t, or a line near 0. `cbrt` does not vectorise, so guess from the bits and take two steps. The work
    is split into short loops, so that the processor overlaps many pixels.
    """
    planes, spare = np.empty((3, len(pixels)), f32), np.zeros(6 * _RUN, f32)
    for first in range(0, len(pixels), _RUN):
        some = pixels[first : first + _RUN]
        for at in range(len(some)):
            for axis in range(3):
                spare[axis * _RUN + at] = _LINEAR[some[at, axis]]
        for at in range(_RUN):
            red, green, blue = spare[at], spare[_RUN + at], spare[2 * _RUN + at]
            for axis in range(3):
                t = _TO_WHITE[axis, 0] * red + _TO_WHITE[axis, 1] * green + _TO_WHITE[axis, 2] * blue
                spare[axis * _RUN + at] = t
        for at in range(3 * _RUN):
            guess = np.int32(f32(f32(spare[at]).view(np.int32)) * f32(1 / 3) + f32(709921077)).view(np.float32)
            spare[3 * _RUN + at] = _nearer_root(guess, spare[at])
        for at in range(3 * _RUN):
            t, root = spare[at], _nearer_root(spare[3 * _RUN + at], spare[at])
            spare[at] = root if t > f32(0.008856) else f32(7.787) * t + f32(16 / 116)
        light, a, b = planes[0, first:], planes[1, first:], planes[2, first:]
        for at in range(len(some)):
            x, y, z = spare[at], spare[_RUN + at], spare[2 * _RUN + at]
            light[at], a[at], b[at] = f32(116) * y - f32(16), f32(500) * (x - y), f32(200) * (y - z)
    return planes


def lab(pixels: np.ndarray) -> np.ndarray:
    """uint8 sRGB (..., 3) → contiguous float32 Lab of the same shape."""
    return np.ascontiguousarray(lab_planes(np.array(pixels, np.uint8).reshape(-1, 3)).T).reshape(pixels.shape)


@kernel
def warp(planes: np.ndarray) -> None:
    """In float32 Lab (3, n), multiply (a, b) by k = (66/(L + 16))^¼ and then by √(22/(k·chroma + 4)).

    The first factor undoes some of the colour that shade takes away. The second spreads the dull colours that fill
    most photos, and draws the vivid ones together.
    """
    light, a, b = planes[0], planes[1], planes[2]
    for at in range(len(light)):
        gain = np.sqrt(np.sqrt(f32(66) / (light[at] + f32(16))))
        gain *= np.sqrt(f32(22) / (gain * np.sqrt(a[at] * a[at] + b[at] * b[at]) + f32(4)))
        a[at] *= gain
        b[at] *= gain


def warped_planes(pixels: np.ndarray) -> np.ndarray:
    """`lab_planes`, followed by `warp`."""
    planes = lab_planes(pixels)
    warp(planes)
    return planes


@kernel
def unwarped_planes(values: np.ndarray, first: int, shift: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The inverse of `warp`: float32 Lab (3, n) from the warped colours shift + scale · values[:, first:first + 3]."""
    planes = np.empty((3, len(values)), np.float32)
    for axis, at in np.ndindex(planes.shape):
        planes[axis, at] = shift[axis] + scale[axis] * f32(values[at, first + axis])
    light, a, b = planes[0], planes[1], planes[2]
    for at in range(len(values)):
        chroma = np.sqrt(a[at] * a[at] + b[at] * b[at])
        gain = (chroma + np.sqrt(chroma * chroma + f32(352))) / f32(44)
        gain *= np.sqrt(np.sqrt((light[at] + f32(16)) / f32(66)))
        a[at] *= gain
        b[at] *= gain
    return planes


def srgb(colours: np.ndarray) -> np.ndarray:
    """Lab (..., 3) → uint8 sRGB, clipped to what that can show."""
    from skimage.color import lab2rgb

    with warnings.catch_warnings(action="ignore"):  # It warns of the clipping.
        return np.rint(255 * lab2rgb(colours)).astype(np.uint8)
