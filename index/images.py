"""Decoding: from whatever users hold to small, upright sRGB pixels and a mask."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from regionmatch.index.errors import ImageError

Decodable = bytes | Image.Image | np.ndarray


class Picture(NamedTuple):
    """`pixels` (height, width, 3) uint8 sRGB, and `mask` (height, width) bool, true where a pixel counts.

    Both are C-contiguous and writable, and some pixel counts. `size` is the upright original's (width, height).
    """

    pixels: np.ndarray
    mask: np.ndarray
    size: tuple[int, int]


def decode(image: Decodable, side: int) -> Picture:
    """Decode an image so that its longest side is at most `side` pixels."""
    try:
        if isinstance(image, bytes):
            image = Image.open(io.BytesIO(image))
        elif isinstance(image, np.ndarray):
            image = Image.fromarray(image)
        size = image.size
        image.draft("RGB", (side, side))
        small = ImageOps.exif_transpose(image).convert("RGB")
        small.thumbnail((side, side), Image.Resampling.BILINEAR)
    except (OSError, ValueError) as error:
        raise ImageError(str(error)) from error
    return Picture(np.array(small), np.ones((small.height, small.width), bool), size)


def decoder_versions() -> str:
    """Text that changes when the decoders do."""
    return f"pillow {Image.__version__}"
