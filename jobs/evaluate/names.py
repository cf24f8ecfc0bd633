"""Finding the stored images that the rows of a user's table name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import product
from typing import Generic, NamedTuple, TypeVar

from regionmatch.index.errors import UsageError
from regionmatch.index.io import Pile, Value, chunks_of, is_web
from regionmatch.index.redaction import without_secrets
from regionmatch.index.sources import Roots, at_home, composed, normalise, not_utf8
from regionmatch.jobs.evaluate.joining import Found, Join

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


def _ends(keys: list[str], depth: int) -> list[str | None]:
    """The last so many names of folders and files in each key, or None if it has no more than those."""
    return [key[len(parts[0]) + 1 :] if len(parts := key.rsplit("/", depth)) > depth else None for key in keys]


def ending_in(keys: Iterable[str], ends: Collection[str]) -> dict[str, list[int]]:
    """The keys that end in each text, on whole names of folders and files."""
    found, depths, start = defaultdict(list), {end.count("/") + 1 for end in ends}, 0
    for chunk in chunks_of(keys):
        for depth in depths:
            for place, end in enumerate(_ends(chunk, depth), start):
                if end is not None and (end := composed(end)) in ends:
                    found[end].append(place)
        start += len(chunk)
    return found


def _without_query(key: str) -> str:
    return key.partition("?")[0] if is_web(key) else key


def _without_extension(key: str) -> str:
    stem, _, extension = (path := _without_query(key)).rpartition(".")
    return path if "/" in extension else stem


def _if_key(text: str) -> str | None:
    return text if text.startswith("/") or "://" in text else None


def _as_end(plain: Callable[[str], str], text: str) -> str:
    return plain(_START.sub("", text) if (text := text.replace("\\", "/")).startswith((".", "/")) else text)


def _ending(
    plain: Callable[[str], str], cut: Callable[[str], str], keys: list[str], depths: Collection[int]
) -> Iterator[list[str | None]]:
    keys = list(map(cut, keys))
    return ([end and plain(end) for end in _ends(keys, depth)] for depth in depths)


def _resolved(folder: Callable[[str], str], home: str, text: str) -> str | None:
    """The key of a file that a whole path may name. `folder` gives a folder's."""
    if text.startswith(("/", "~", "file:")):
        with suppress(UsageError):
            parent, last = os.path.split(at_home(text, home))
            return f"{folder(parent)}/{last}"
    return None


def images_named(images: NamedImages, texts: Pile[str], key_of: Callable[[str], str | None] | None = None) -> Found:
    """The images that each text names.

    It is a key, an id, another path to the file, or the end of its path, such as `beach/12.jpg` or `12`. The first of
    these that fits counts. Case counts only where it tells images apart. `key_of` gives a key to try before them all.

    It passes over the texts, the keys and the ids a few times, and keeps only their digests.
    """
    join = Join(len(texts))
    if key_of:
        join.look_up(texts, join.left, key_of, images.keys)
    join.look_up(texts, join.left, _if_key, images.keys)
    pairs = zip(texts, join.left.tobytes(), strict=True)
    texts = Pile.of((text if text.isalnum() else without_secrets(text)) if left else "" for text, left in pairs)
    given = texts.where(len)
    join.look_up(texts, given, _if_key, images.keys)
    if any(images.ids):
        join.look_up(texts, given & join.left, str, images.ids)

    given &= join.left
    cuts: list[Callable[[str], str]] = [str, _without_query, _without_extension]
    if given.any() and not any(map(is_web, images.keys)):
        cuts.remove(_without_query)
    for plain, cut in product((composed, folded), cuts):
        join.look_up(texts, given & join.left, partial(_as_end, plain), images.keys, partial(_ending, plain, cut))

    folder = lru_cache(1 << 16)(partial(normalise, roots=images.roots))
    join.look_up(texts, given & (join.found.counts != 1), partial(_resolved, folder, images.home), images.keys)
    return join.found


def find_images(images: NamedImages, names: Sequence[Name], file: str) -> tuple[list[int], list[Miss]]:
    """Each name's image, or −1 if it fits none or several."""
    found = images_named(images, Pile.of(name.text for name in names))
    places, misses = found.single.tolist(), []
    for (text, line), count in zip(names, found.counts.tolist(), strict=True):
        if count != 1:
            misses.append(Miss(file, line, without_secrets(text), count))
    if not names:
        raise UsageError(f"{file} names no image")
    if len(misses) == len(names):
        raise UsageError(f"no row names one stored image, such as {images.keys[0]}; {misses[0]}")
    return places, misses
