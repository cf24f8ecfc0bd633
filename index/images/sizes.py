"""An image's upright size, for as little work as its file allows."""

import struct
from contextlib import suppress

import simplejpeg

from regionmatch.index.images.header import read_header
from regionmatch.index.images.limits import check_size
from regionmatch.index.images.opening import format_of
from regionmatch.index.images.picture import Decodable, decode

_TURNING = {"JPEG": (b"Exif", b"Orientation"), "PNG": (b"eXIf", b"tEXt", b"zTXt", b"iTXt")}
"""A file that holds none of these states no orientation."""


def _stated(data: bytes, kind: str) -> tuple[int, int]:
    if kind == "PNG":
        return struct.unpack(">II", data[16:24]) if data[12:16] == b"IHDR" else (0, 0)
    height, width, *_ = simplejpeg.decode_jpeg_header(data)
    return width, height


def upright_size(image: Decodable) -> tuple[int, int]:
    """The `size` that `decode` gives. A JPEG file is not decoded for it, nor is a PNG file without metadata."""
    if isinstance(image, bytes) and (kind := format_of(image) or "") in _TURNING:
        with suppress(ValueError, struct.error):
            if not any(mark in image for mark in _TURNING[kind]) and min(size := _stated(image, kind)) > 0:
                check_size(size)
                return size
        if kind == "JPEG" and (header := read_header(image, len(image))):
            return header.width, header.height
    return decode(image, 128).size
