"""Decoding the pixels of an opened image."""

import numpy as np
import simplejpeg

from regionmatch.index.errors import ImageError
from regionmatch.index.images.colours import in_srgb
from regionmatch.index.images.geometry import Size
from regionmatch.index.images.marks import Mark
from regionmatch.index.images.opening import CUT_OFF
from regionmatch.index.images.pillow import Image, adopted
from regionmatch.index.images.samples import Convert, converter
from regionmatch.index.images.tiff import needs_tifffile, read_page


def load(image: Image.Image, data: bytes | None, mark: Mark) -> tuple[Image.Image, Convert]:
    """The decoded image, and what turns any part of it into RGB, RGBA or CMYK. A TIFF turns upright as it loads.

    The mark's space is converted here, because linear or HDR pixels must not be averaged as they are. Its profile is
    left to the caller, since a profile is costly and is better applied after shrinking.
    """
    tiles = getattr(image, "tile", None)
    raw_mode = str(tiles[0].args) if tiles else ""
    if data and needs_tifffile(image):
        image = read_page(image, data)
    image.load()
    image = adopted(image)
    convert = converter(image, raw_mode)
    return image, in_srgb(convert, image, mark.space) if mark.space else convert


def fast_jpeg(image: Image.Image, data: bytes, mark: Mark, scale: int = 1) -> np.ndarray | None:
    """The RGB pixels that `load` would give at 1/`scale` of the size, but sooner.

    None leaves the file to `load`, whose decoder forgives the flaws that some cameras write.
    """
    if image.format != "JPEG" or image.mode == "CMYK" or mark.space:
        return None
    return strict_jpeg(data, image.size, scale)


def strict_jpeg(data: bytes, whole: Size, scale: int) -> np.ndarray | None:
    """`fast_jpeg`, for a file that is known to suit it and to have the size `whole`."""
    size = -(-whole[0] // scale), -(-whole[1] // scale)
    least = {"min_width": size[0], "min_height": size[1]} if scale > 1 else {}
    try:
        pixels: np.ndarray = simplejpeg.decode_jpeg(data, strict=True, **least)
    except ValueError as error:
        if "Premature end of JPEG file" in str(error):
            raise ImageError(CUT_OFF) from error
        return None
    return pixels if pixels.shape == (size[1], size[0], 3) else None
