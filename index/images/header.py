"""What a file says about itself: its size, date and number of frames."""

from datetime import datetime
from typing import NamedTuple

from regionmatch.index.errors import ImageError
from regionmatch.index.images.exif import date_taken, orientation
from regionmatch.index.images.marks import Mark, bmp_embeds_profile, mark_of
from regionmatch.index.images.memory import opened
from regionmatch.index.images.opening import count_frames, format_of
from regionmatch.index.images.pillow import Image
from regionmatch.index.images.tiff import HEIGHT, WIDTH, needs_tifffile

DECODER_REVISION = 2
"""Rises when a fix changes the pixels of files that already decoded. `Header.revision` says which files.

Revision 2 reads colour marks other than ICC profiles, and the kinds of TIFF that Pillow reads wrongly.
"""


class Header(NamedTuple):
    """`width` and `height` are upright. `taken` is the EXIF date, in the camera's local time.

    `frames` counts frames or pages. `revision` is the newest `DECODER_REVISION` that changed this file's pixels.
    """

    width: int
    height: int
    taken: datetime | None
    frames: int
    revision: int


def read_header(data: bytes, size: int) -> Header | None:
    """The header of a file of `size` bytes that starts with `data`, or None if more of the file is needed.

    No pixels are decoded. Only JPEG and most BMP files state everything at the start, so the others need the whole
    file. Raises `ImageError` only when given the whole file.
    """
    whole, kind = len(data) >= size, format_of(data)
    if not (whole or kind == "JPEG" or (kind == "BMP" and not bmp_embeds_profile(data))):
        return None
    try:
        with opened(data, None) as image:
            return first_header(image, mark_of(image, data))._replace(frames=count_frames(image))
    except ImageError:
        if whole:
            raise
        return None


def first_header(image: Image.Image, mark: Mark) -> Header:
    """The header of a freshly opened file, with its frames not yet counted."""
    tags = getattr(image, "tag_v2", None)
    width, height = image.size if tags is None else (tags[WIDTH], tags[HEIGHT])
    if orientation(image) > 4:
        width, height = height, width
    return Header(width, height, date_taken(image), 1, 2 if mark.revised or needs_tifffile(image) else 1)
