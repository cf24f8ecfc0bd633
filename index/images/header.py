"""What a file says about itself: its size, orientation, date and number of frames."""

import contextlib
import re
from datetime import datetime
from typing import NamedTuple

from regionmatch.index.errors import ImageError
from regionmatch.index.images.opening import format_of, open_image, reasons
from regionmatch.index.images.pillow import Image, PngImagePlugin, adopted

DECODER_REVISION = 1
"""Rises when a fix changes the pixels of files that already decoded. `Header.revision` says which files."""

_ORIENTATION, _EXIF_DIRECTORY = 0x0112, 0x8769
_DATE_TAGS = 0x9003, 0x9004, 0x0132  # taken, digitised, changed
_DATE = re.compile(r"\s*(\d{4})[-:/.](\d\d)[-:/.](\d\d)(?:[ T](\d\d)[:.](\d\d)(?:[:.](\d\d))?)?")
_UNSET_CLOCKS = datetime(1904, 1, 1), datetime(1970, 1, 1)
_EXIF_KEYS = ("exif", "xmp", "XML:com.adobe.xmp", "Raw profile type exif")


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

    No pixels are decoded. Only JPEG and BMP are sure to state everything at the start, so the other formats need the
    whole file. Raises `ImageError` only when given the whole file.
    """
    whole = len(data) >= size
    try:
        with reasons():
            if not whole and format_of(data) not in ("JPEG", "BMP"):
                return None
            image = open_image(data)
            return first_header(image, data)._replace(frames=count_frames(image))
    except ImageError:
        if whole:
            raise
        return None


def first_header(image: Image.Image, data: bytes) -> Header:
    """The header of a freshly opened file, with its frames not yet counted."""
    if isinstance(image, PngImagePlugin.PngImageFile):
        _read_late_metadata(image, data)
    tags = getattr(image, "tag_v2", None)
    width, height = image.size if tags is None else (tags[256], tags[257])
    if orientation(image) > 4:
        width, height = height, width
    return Header(width, height, _taken(image), 1, 1)


def count_frames(image: Image.Image) -> int:
    """A file whose later frames are damaged counts as one frame. Counting may drop the loaded pixels."""
    with contextlib.suppress(Exception):
        return int(getattr(image, "n_frames", 1))
    return 1


def _read_late_metadata(image: PngImagePlugin.PngImageFile, data: bytes) -> None:
    """Read the EXIF and text that follow a PNG's pixels, which Pillow otherwise finds only by decoding them."""
    assert image.fp is not None
    assert image.png is not None
    at = image.tile[0][2] - 8 if image.tile else len(data)
    with contextlib.suppress(Exception):
        while (kind := data[at + 4 : at + 8]) not in (b"", b"IEND", b"fcTL"):
            length = int.from_bytes(data[at : at + 4])
            if kind in (b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
                image.png.call(kind, image.fp.seek(at + 8), length)
            at += length + 12


def _exif(image: Image.Image) -> Image.Exif | None:
    unloaded_tiff = image.format == "TIFF" and getattr(image, "tile", None)
    if unloaded_tiff or not image.info.keys().isdisjoint(_EXIF_KEYS):
        return Image.Image.getexif(adopted(image))  # A PNG's own `getexif` would decode the pixels.
    return None


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8. Damaged metadata counts as none."""
    with contextlib.suppress(Exception):
        if (exif := _exif(image)) and (turn := exif.get(_ORIENTATION, 1)) in range(1, 9):
            return int(turn)
    return 1


def _taken(image: Image.Image) -> datetime | None:
    """The first of the EXIF dates that is a real one."""
    tags = {}
    with contextlib.suppress(Exception):
        if exif := _exif(image):
            tags = {tag: exif.get(tag) for tag in _DATE_TAGS}
            tags |= exif.get_ifd(_EXIF_DIRECTORY)
    return next(filter(None, (_date(tags.get(tag)) for tag in _DATE_TAGS)), None) if tags else None


def _date(value: object) -> datetime | None:
    match = _DATE.match(value.decode("latin-1") if isinstance(value, bytes) else str(value))
    if match:
        year, month, day, hour, minute, second = map(int, match.groups("0"))
        with contextlib.suppress(ValueError):
            date = datetime(year, month, day, hour, minute, second)
            return date if 1826 <= year < 2200 and date not in _UNSET_CLOCKS else None
    return None
