"""What a network sees of a picture."""

import numpy as np
from PIL import Image

from regionmatch.index.images import Picture

_MIDDLE = 0.95  # Of each side.
_SQUEEZE = 1.3  # How much longer than wide the crop may be.


def view(picture: Picture, side: int) -> np.ndarray:
    """float32 (3, side, side), from 0 to 1: the middle of the picture, made square. What is transparent is white."""
    pixels, mask = (picture.larger or picture)[:2]
    image = Image.fromarray(pixels if mask.all() else np.where(mask[..., None], pixels, np.uint8(255)))
    whole = np.array(image.size, float)
    crop = _MIDDLE * np.minimum(whole, _SQUEEZE * whole.min())
    box = *(whole - crop) / 2, *(whole + crop) / 2
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, box), np.float32).transpose(2, 0, 1) / 255
