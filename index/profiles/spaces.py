"""The colour spaces of the papers' profiles. RGB and HSV run from 0 to 100, as L does, so one parameter suits all."""

import numpy as np

from regionmatch.index.encode import lab, lab_planes

SPACES = ("lab", "rgb", "hsv")


def from_srgb(pixels: np.ndarray, space: str) -> np.ndarray:
    """uint8 sRGB (..., 3) → float32."""
    if space == "hsv":
        from skimage.color import rgb2hsv

        return (100 * rgb2hsv(pixels)).astype(np.float32)
    return lab(pixels) if space == "lab" else pixels * np.float32(100 / 255)


def to_lab(colours: np.ndarray, space: str) -> np.ndarray:
    """(n, 3) → float32 Lab (3, n)."""
    if space == "lab":
        return np.ascontiguousarray(colours.T, np.float32)
    from skimage.color import hsv2rgb

    shares = (colours / 100).clip(0, 1)
    return lab_planes(np.rint(255 * (hsv2rgb(shares) if space == "hsv" else shares)).astype(np.uint8, order="C"))
