"""Turning whatever users hold into the bytes of a file."""

import io

import numpy as np
import PIL.Image

from regionmatch.index.errors import ImageError
from regionmatch.index.images.arrays import from_array
from regionmatch.index.images.opening import reasons
from regionmatch.index.images.picture import Decodable, _file_of, decode
from regionmatch.index.images.pillow import Image, adopted

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def as_file(image: Decodable) -> bytes:
    """An image's own file if it has one, and otherwise a PNG of its pixels. Raises `ImageError`."""
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not isinstance(image, PIL.Image.Image | np.ndarray):
        raise ImageError(f"a {type(image).__name__} is not an image; give a path, bytes, a Pillow image or an array")
    with reasons():
        if isinstance(image, PIL.Image.Image) and (data := _file_of(image)):
            return data
        pixels, file = from_array(image) if isinstance(image, np.ndarray) else adopted(image), io.BytesIO()
        if pixels.mode not in _PNG_MODES:
            picture = decode(image, max(pixels.size))
            pixels = Image.fromarray(np.dstack([picture.pixels, picture.mask * np.uint8(255)]))
        pixels.save(file, "PNG", exif=pixels.info.get("exif"))
        return file.getvalue()
