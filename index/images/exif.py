"""Reading EXIF. Damaged metadata counts as none, since it does not spoil a good picture."""

import contextlib
import re
from datetime import datetime
from typing import Any

from regionmatch.index.images.pillow import Image, adopted

ORIENTATION = 0x0112
INTEROPERABILITY = 0xA005

_DIRECTORY = 0x8769
_DATES = 0x9003, 0x9004, 0x0132  # taken, digitised, changed
_DATE = re.compile(r"\s*(\d{4})[-:/.](\d\d)[-:/.](\d\d)(?:[ T](\d\d)[:.](\d\d)(?:[:.](\d\d))?)?")
_UNSET_CLOCKS = datetime(1904, 1, 1), datetime(1970, 1, 1)
_INFO_KEYS = ("exif", "xmp", "XML:com.adobe.xmp", "Raw profile type exif")


def _exif(image: Image.Image) -> Image.Exif | None:
    if image.format == "TIFF" or not image.info.keys().isdisjoint(_INFO_KEYS):
        return Image.Image.getexif(adopted(image))  # A PNG's own `getexif` would decode the pixels.
    return None


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8."""
    with contextlib.suppress(Exception):
        if (exif := _exif(image)) and (turn := exif.get(ORIENTATION, 1)) in range(1, 9):
            return int(turn)
    return 1


def exif_tags(image: Image.Image, *wanted: int) -> dict[int, Any]:
    """The wanted tags that an image has. The value of `INTEROPERABILITY` is that directory's index, such as "R03"."""
    tags: dict[int, Any] = {}
    with contextlib.suppress(Exception):
        if exif := _exif(image):
            tags |= {tag: exif[tag] for tag in wanted if tag in exif}
            directory = exif.get_ifd(_DIRECTORY)
            tags |= {tag: directory[tag] for tag in wanted if tag in directory}
            if INTEROPERABILITY in tags:
                tags[INTEROPERABILITY] = exif.get_ifd(INTEROPERABILITY).get(1)
    return tags


def date_taken(image: Image.Image) -> datetime | None:
    """The first of the EXIF dates that is a real one."""
    tags = exif_tags(image, *_DATES)
    return next(filter(None, (_date(tags[tag]) for tag in _DATES if tag in tags)), None)


def _date(value: object) -> datetime | None:
    match = _DATE.match(value.decode("latin-1") if isinstance(value, bytes) else str(value))
    if match:
        year, month, day, hour, minute, second = map(int, match.groups("0"))
        with contextlib.suppress(ValueError):
            date = datetime(year, month, day, hour, minute, second)
            return date if 1826 <= year < 2200 and date not in _UNSET_CLOCKS else None
    return None
