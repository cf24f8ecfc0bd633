"""Small pictures of stored images. A store keeps no viewable copies, so each is read from its source when wanted."""

import base64
import io

import numpy as np
from PIL import Image

from regionmatch.index.errors import Error
from regionmatch.index.images import Picture, decode
from regionmatch.index.sources import named
from regionmatch.index.store import Original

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


def stored_picture(original: Original, side: int) -> Picture:
    """A stored image, at most `side` pixels long. Raises `ReadError` if its file is gone or has changed."""
    with named(original.key):
        return decode(original.read(), side)


def thumbnail_uri(original: Original, side: int) -> str | None:
    """A stored image for an `img` element, or None if it cannot be shown."""
    try:
        picture = stored_picture(original, side)
    except Error:
        return None
    return data_uri(jpeg(picture))
