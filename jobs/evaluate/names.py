"""Finding the stored images that the rows of a user's table name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product
from typing import Generic, NamedTuple, TypeVar

from regionmatch.index.errors import UsageError
from regionmatch.index.io import Value, is_web
from regionmatch.index.redaction import without_secrets
from regionmatch.index.sources import Roots, at_home, composed, normalise, not_utf8

PATH_HEADERS = ["image", "key", "path", "file", "file name", "file path", "image path", "image name", "image file"]
PATH_HEADERS += ["url", "image url", "uri", "image src", "image link", "product image url"]
PATH_HEADERS += ["photo", "picture", "img", "images", "files"]
IMAGE_HEADERS = [*PATH_HEADERS, "name", "image id", "id"]

Texts = TypeVar("Texts", bound=Sequence[str])

_START = re.compile(r"^(\.{0,2}/)+")


class NamedImages(NamedTuple, Generic[Texts]):
    """A store's images in key order. An image is known by its place here; one without an id has "".

    home:      the folder that `~` stands for in a name.
    attribute: gives each image's value of an attribute, or None where it is absent.
    """

    keys: Texts
    ids: Texts
    roots: Roots
    home: str
    attribute: Callable[[str], Iterable[Value | None]] | None = None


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
    keys: Iterable[str], ends: Collection[str], plain: Callable[[str], str] = composed
) -> dict[str, list[int]]:
    """The keys that end in each text, on whole names of folders and files."""
    found, depths = defaultdict(list), sorted({end.count("/") + 1 for end in ends})
    for place, key in enumerate(keys):
        for depth in depths:
            last = key.rsplit("/", depth)[1:]
            if len(last) == depth and (end := plain("/".join(last))) in ends:
                found[end].append(place)
    return found


def _without_query(key: str) -> str:
    return key.partition("?")[0] if is_web(key) else key


def _without_extension(key: str) -> str:
    stem, _, extension = (path := _without_query(key)).rpartition(".")
    return path if "/" in extension else stem


def _places(keys: Iterable[str], wanted: Collection[str]) -> dict[str, int]:
    return {key: place for place, key in enumerate(keys) if key in wanted} if wanted else {}


def images_named(images: NamedImages, texts: Sequence[str]) -> list[list[int]]:
    """The images that each text names.

    It is a key, an id, another path to the file, or the end of its path, such as `beach/12.jpg` or `12`. The first of
    these that fits counts. Case counts only where it tells images apart.

    It passes over the keys and ids a few times, and keeps only those that are named.
    """
    exact = _places(images.keys, given := set(texts))
    texts = [text if text in exact or text.isalnum() else without_secrets(text) for text in texts]
    exact |= _places(images.keys, set(texts) - given)
    found = {text: [exact[text]] for text in texts if text in exact}
    wanted = set(texts) - found.keys() - {""}
    for place, name in enumerate(images.ids if wanted else ()):
        if name in wanted:
            found.setdefault(name, []).append(place)
    ends = {text: _START.sub("", text.replace("\\", "/")) for text in wanted - found.keys()}
    cuts: list[Callable[[str], str]] = [str, _without_query, _without_extension]
    if ends and not any(map(is_web, images.keys)):
        cuts.remove(_without_query)
    for plain, cut in product((composed, folded), cuts):
        if left := {text: plain(end) for text, end in ends.items() if text not in found}:
            by_end = ending_in(map(cut, images.keys), set(left.values()), plain)
            found |= {text: by_end[end] for text, end in left.items() if end in by_end}

    folder = cache(partial(normalise, roots=images.roots))
    paths = {}
    for text in ends:
        if len(found.get(text, ())) != 1 and text.startswith(("/", "~", "file:")):
            with suppress(UsageError):
                parent, last = os.path.split(at_home(text, images.home))
                paths[text] = f"{folder(parent)}/{last}"
    exact = _places(images.keys, set(paths.values()))
    found |= {text: [exact[key]] for text, key in paths.items() if key in exact}
    return [found.get(text, []) for text in texts]


def find_images(images: NamedImages, names: Sequence[Name], file: str) -> tuple[list[int], list[Miss]]:
    """Each name's image, or −1 if it fits none or several."""
    places, misses = [], []
    for (text, line), found in zip(names, images_named(images, [name.text for name in names]), strict=True):
        places.append(found[0] if len(found) == 1 else -1)
        if len(found) != 1:
            misses.append(Miss(file, line, without_secrets(text), len(found)))
    if not names:
        raise UsageError(f"{file} names no image")
    if len(misses) == len(names):
        raise UsageError(f"no row names one stored image, such as {images.keys[0]}; {misses[0]}")
    return places, misses
