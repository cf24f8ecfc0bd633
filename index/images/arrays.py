"""Taking a user's array as an image."""

import numpy as np

from regionmatch.index.errors import ImageError
from regionmatch.index.images.limits import check_size
from regionmatch.index.images.pillow import Image
from regionmatch.index.images.samples import stretched

_SHAPES = "(height, width) or (height, width, 3 or 4)"


def from_array(array: np.ndarray) -> Image.Image:
    """An array as an 8-bit image. Floats run from 0 to 1, or from 0 to 255 if any is well above 1."""
    if array.dtype.kind not in "buif":
        raise ImageError(f"an array must hold numbers, not {array.dtype}")
    if array.size and (mistake := _mistake(array)):
        raise ImageError(
            f"an array of shape {array.shape} looks like {mistake}, not a picture; give the image itself, "
            "or give (height, width, 3) if these are its pixels"
        )
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (2, 3, 4))) or not array.size:
        raise ImageError(f"an array must be {_SHAPES}, not {array.shape}")
    check_size((array.shape[1], array.shape[0]))
    if array.dtype.kind == "u" and array.itemsize == 2:
        array = array >> 8
    elif array.dtype != np.uint8:
        low, high = float(array.min()), float(array.max())
        top = 1 if array.dtype.kind in "bf" and high < 1.5 else 255
        if not -0.1 * top <= low <= high <= 1.1 * top + 0.4:  # Sharp resampling filters overshoot a little.
            raise ImageError(f"an array's values must be 0 to 1, 0 to 255, or uint16, not {low:g} to {high:g}")
        array = stretched(array, 0, top)
    return Image.fromarray(np.ascontiguousarray(array, np.uint8))


def _mistake(array: np.ndarray) -> str | None:
    """What an array more likely is than a picture, if anything. An array with colour channels is always a picture."""
    if array.ndim == 3 and array.shape[2] in (2, 3, 4):
        return None
    values = array.squeeze()
    if values.ndim == 1:
        return "an embedding or another vector"
    if values.ndim == 2 and array.shape[:2] == values.shape and _is_table(values):
        return "a table of embeddings or other numbers"
    return None


def _is_table(values: np.ndarray) -> bool:
    """A table has very few rows or columns, or else its neighbouring values are unrelated, which pixels seldom are.

    Squarish noise still counts as a picture, unless its rows have length 1 or its values are signed, as embeddings are.
    """
    short, long = sorted(values.shape)
    if short <= 4 and long > short:
        return True
    sample = values[:256, :4096].astype(np.float64)
    if short < 4 or not np.isfinite(sample).all():
        return False
    spread = sample.std(axis=1).mean()
    unrelated = np.abs(np.diff(sample)).mean() > 0.7 * spread  # Independent values give about 1.1.
    signed = sample.min() < -0.25 * sample.max()
    return bool(unrelated and (long >= 3 * short or signed or np.allclose(np.linalg.norm(sample, axis=1), 1, 0.01)))
