"""Finding the stored images that the rows of a user's table name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from regionmatch.index.errors import UsageError
from regionmatch.index.redaction import redact
from regionmatch.index.sources import Roots, composed, normalise, not_utf8

IMAGE_HEADERS = ["image", "key", "path", "file", "file name", "file path", "image path", "image name", "image file"]
IMAGE_HEADERS += ["url", "image url", "photo", "picture", "img", "images", "files", "name", "image id", "id"]


class NamedImages(NamedTuple):
    """A store's images in key order. An image is known by its place here; one without an id has ""."""

    keys: list[str]
    ids: list[str]
    roots: Roots


class Name(NamedTuple):
    """How a user names an image, and on which line of a file, if any."""

    text: str
    line: int | None = None


class Miss(NamedTuple):
    """A row that matches no image, or several."""

    file: str
    line: int | None
    image: str
    matches: int

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}" if self.line else self.file
        found = f"{self.matches:,} images; give more of its path" if self.matches else "no image"
        cause = "; it is not UTF-8, so save the table as CSV UTF-8" if not_utf8(self.image) and not self.matches else ""
        return f"{place}: {self.image!r} matches {found}{cause}"


def folded(text: str) -> str:
    """Text without regard to case, spacing, a closing full stop, or how its letters are coded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def ending_in(
    keys: Sequence[str], ends: Collection[str], plain: Callable[[str], str] = composed
) -> dict[str, list[int]]:
    """The keys that end in each text, on whole names of folders and files."""
    files, found = {end.rpartition("/")[2] for end in ends}, defaultdict(list)
    for place, key in enumerate(map(plain, keys)):
        cut = key.rfind("/")
        if key[cut + 1 :] in files:
            while cut >= 0:
                if key[cut + 1 :] in ends:
                    found[key[cut + 1 :]].append(place)
                cut = key.rfind("/", 0, cut)
    return found


def find_images(images: NamedImages, names: Sequence[Name], file: str) -> tuple[list[int], list[Miss]]:
    """Each name's image, or −1. A name is a key, an id, another path to the file, or the end of its path.

    An end, such as `beach/12.jpg`, must fit only one image. Case counts only where it tells images apart.
    """
    exact = {key: place for place, key in enumerate(images.keys)}
    names = [name if name.text in exact else name._replace(text=redact(name.text)) for name in names]
    loose = {name.text: composed(re.sub(r"^(\.{0,2}/)+", "", name.text)) for name in names if name.text not in exact}
    by_end = ending_in(images.keys, set(loose.values())) if loose else {}
    unmatched = {folded(end) for end in loose.values() if end not in by_end}
    in_any_case = ending_in(images.keys, unmatched, folded) if unmatched else {}
    by_id = defaultdict(list)
    for place, name in enumerate(images.ids):
        if name in loose:
            by_id[name].append(place)

    @cache
    def folder(path: str) -> str:
        return normalise(path, images.roots)

    def matches(text: str) -> list[int]:
        if text in exact:
            return [exact[text]]
        found = by_id.get(text) or by_end.get(loose[text]) or in_any_case.get(folded(loose[text]), [])
        if len(found) != 1 and text.startswith(("/", "~", "file:")):
            with suppress(UsageError):
                parent, last = os.path.split(text)
                if (place := exact.get(f"{folder(parent)}/{last}")) is not None:
                    return [place]
        return found

    places, misses = [], []
    for text, line in names:
        found = matches(text)
        places.append(found[0] if len(found) == 1 else -1)
        if len(found) != 1:
            misses.append(Miss(file, line, text, len(found)))
    if not names:
        raise UsageError(f"{file} names no image")
    if len(misses) == len(names):
        raise UsageError(f"no row names one stored image, such as {images.keys[0]}; {misses[0]}")
    return places, misses
