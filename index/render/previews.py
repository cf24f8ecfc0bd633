"""Small pictures of stored images. A store keeps no viewable copies, so each is read from its source when wanted."""

import base64
import io

import numpy as np
from PIL import Image

from regionmatch.index.errors import Error
from regionmatch.index.images import Picture
from regionmatch.index.sources import Roots, load_picture

BACKDROP = (238, 238, 238)  # Stands in for transparent pixels.
LARGEST_SIDE = 4096


def flattened(picture: Picture) -> Image.Image:
    """A picture as an opaque Pillow image."""
    return Image.fromarray(np.where(picture.mask[..., None], picture.pixels, np.array(BACKDROP, np.uint8)))


def saved(image: Image.Image, kind: str = "jpeg") -> bytes:
    """An image's file."""
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=85)
    return buffer.getvalue()


def jpeg(picture: Picture) -> bytes:
    """A picture's file. It has none of the source's metadata."""
    return saved(flattened(picture))


def data_uri(data: bytes) -> str:
    """A PNG or JPEG file as the address of an `img` element."""
    kind = "png" if data[1:4] == b"PNG" else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def thumbnail_uri(key: str, side: int, roots: Roots = ()) -> str | None:
    """A key's picture for an `img` element, or None if it cannot be read."""
    try:
        return data_uri(jpeg(load_picture(key, side, roots)))
    except Error:
        return None
