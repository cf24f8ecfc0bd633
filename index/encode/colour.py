"""sRGB to CIE Lab under D65, with scikit-image's constants, and the default profile's warp of it."""

import warnings

import numpy as np

from regionmatch.index.runtime import inline, kernel

_ENCODED = np.arange(256) / 255
_LINEAR = np.where(_ENCODED > 0.04045, ((_ENCODED + 0.055) / 1.055) ** 2.4, _ENCODED / 12.92).astype(np.float32)
_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_WHITE = (_TO_XYZ / [[0.95047], [1.0], [1.08883]]).astype(np.float32)

f32 = np.float32


@inline
def _response(t: np.float32) -> np.float32:
    """Lab's f(t): ∛t, or a line near 0. `cbrt` does not vectorise, so guess from the bits and take two Halley steps."""
    root = np.int32(f32(f32(t).view(np.int32)) * f32(1 / 3) + f32(709921077)).view(np.float32)
    for _ in range(2):
        cube = root * root * root
        root = root * (cube + t + t) / (cube + cube + t)
    return root if t > f32(0.008856) else f32(7.787) * t + f32(16 / 116)


@kernel
def lab_planes(pixels: np.ndarray) -> np.ndarray:
    """uint8 sRGB (n, 3) → float32 (3, n): L from 0 to 100, a and b."""
    planes = np.empty((3, len(pixels)), np.float32)
    first, second, third = planes[0], planes[1], planes[2]
    for at in range(len(pixels)):
        first[at], second[at], third[at] = _LINEAR[pixels[at, 0]], _LINEAR[pixels[at, 1]], _LINEAR[pixels[at, 2]]
    for at in range(len(pixels)):
        red, green, blue = first[at], second[at], third[at]
        x = _response(_TO_WHITE[0, 0] * red + _TO_WHITE[0, 1] * green + _TO_WHITE[0, 2] * blue)
        y = _response(_TO_WHITE[1, 0] * red + _TO_WHITE[1, 1] * green + _TO_WHITE[1, 2] * blue)
        z = _response(_TO_WHITE[2, 0] * red + _TO_WHITE[2, 1] * green + _TO_WHITE[2, 2] * blue)
        first[at], second[at], third[at] = f32(116) * y - f32(16), f32(500) * (x - y), f32(200) * (y - z)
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
