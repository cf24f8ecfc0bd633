"""Reading one image that a user names or gives, such as a query or a mask."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from regionmatch.index.errors import ImageError
from regionmatch.index.images import MAX_BYTES, Decodable, Picture, decode
from regionmatch.index.redaction import redact
from regionmatch.index.sources.locations import Roots
from regionmatch.index.sources.reading import read_location

AnyImage = str | os.PathLike[str] | io.IOBase | Decodable
"""A path, an `s3://` URL, an open file, bytes, a Pillow image or an array."""


def source_of(image: AnyImage, roots: Roots = ()) -> Decodable:
    """The bytes of a path, an `s3://` URL or an open file. Anything else is returned as it is."""
    if isinstance(image, io.IOBase):
        return cast(BinaryIO, image).read(MAX_BYTES + 1)
    return read_location(image, roots) if isinstance(image, str | os.PathLike) else image


def name_of(image: object) -> str | None:
    return redact(os.fspath(image)) if isinstance(image, str | os.PathLike) else None


@contextmanager
def named(image: AnyImage) -> Iterator[None]:
    """Begin the message of an `ImageError` with the image's path, if it has one."""
    try:
        yield
    except ImageError as error:
        if name := name_of(image):
            raise type(error)(f"{name}: ", error) from error
        raise


def load_picture(image: AnyImage, side: int, roots: Roots = ()) -> Picture:
    """Read and decode an image. Raises `ReadError` or `ImageError`."""
    source = source_of(image, roots)
    with named(image):
        return decode(source, side)
