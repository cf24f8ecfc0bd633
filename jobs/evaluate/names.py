"""Finding the stored images that the rows of a user's table name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import compress, product
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.io import Pile, Value, chunks_of, is_web, text_digests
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


class Found(NamedTuple):
    """The images that some texts name. Each text has `counts` of them, in order, from its start in `images`."""

    starts: np.ndarray
    counts: np.ndarray
    images: np.ndarray

    @property
    def single(self) -> np.ndarray:
        """Each text's image, or −1 if it names none or several."""
        return np.append(self.images, np.int32(-1))[np.where(self.counts == 1, self.starts, -1)]

    def of(self, text: int) -> np.ndarray:
        return self.images[self.starts[text] :][: self.counts[text]]

    def take(self, texts: np.ndarray | slice) -> "Found":
        return Found(self.starts[texts], self.counts[texts], self.images)

    def reach(self) -> int:
        """How many images the texts name, alone or among others."""
        lengths = np.zeros(len(self.images) + 1, np.int32)
        lengths[self.starts[self.counts > 0]] = self.counts[self.counts > 0]
        places = np.arange(len(lengths), dtype=np.int32)
        named = self.images[(np.maximum.accumulate(places + lengths) > places)[:-1]]
        return int(np.count_nonzero(np.bincount(named)))


_Forms = Callable[[list[str], Collection[int]], Iterable[Sequence[str | None]]]
"""Gives the ways to write each of some keys or ids, for names that have so many parts between slashes."""


def _digested(forms: Sequence[str | None], places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The digests and the places of the forms that are not None."""
    if None in forms:
        places = places[[form is not None for form in forms]]
    return text_digests(form for form in forms if form is not None), places


def _looked_up(wanted: np.ndarray, among: Iterable[str], forms: Callable[[list[str]], Any]) -> tuple[np.ndarray, ...]:
    """For each of some sorted digests, how many images are written so; and those images, digest after digest."""
    hits, images, start = [], [], 0
    for chunk in chunks_of(among):
        for written in forms(chunk):
            digests, places = _digested(written, np.arange(start, start + len(chunk), dtype=np.int32))
            at = wanted.searchsorted(digests).clip(max=len(wanted) - 1).astype(np.int32)
            hits.append(at[same := wanted[at] == digests])
            images.append(places[same])
        start += len(chunk)
    hit, image = (np.concatenate([np.zeros(0, np.int32), *parts]) for parts in (hits, images))
    return np.bincount(hit, minlength=len(wanted)).astype(np.int32), image[np.argsort(hit, kind="stable")]


def _with_more(
    found: Found,
    texts: Pile[str],
    which: np.ndarray,
    form: Callable[[str], str | None],
    among: Iterable[str],
    forms: _Forms = lambda chunk, _: [chunk],
) -> Found:
    """Look up the `form` of some texts, unless that is None. What is found replaces what a text had."""
    parts, depths, start = [], set[int](), 0
    for chunk in texts.chunks() if which.any() else ():
        own = np.flatnonzero(which[start : start + len(chunk)]).astype(np.int32)
        written = list(map(form, compress(chunk, which[start : start + len(chunk)].tobytes())))
        depths |= {text.count("/") + 1 for text in written if text is not None}
        parts.append(_digested(written, start + own))
        start += len(chunk)
    if not depths:
        return found
    digests, places = map(np.concatenate, zip(*parts, strict=True))
    del parts
    digests, places = digests[order := np.argsort(digests)], places[order]
    del order
    counts, images = _looked_up(digests, among, lambda chunk: forms(chunk, depths))
    firsts = np.flatnonzero(counts)  # Of equal digests, the first has the images.
    lengths = digests.searchsorted(digests[firsts], "right") - firsts
    groups = np.repeat(np.arange(len(firsts), dtype=np.int32), lengths)
    named = places[np.arange(len(groups)) + (firsts - np.cumsum(lengths) + lengths)[groups]]
    found.counts[named] = counts[firsts][groups]
    found.starts[named] = (len(found.images) + np.cumsum(counts[firsts]) - counts[firsts])[groups]
    return found._replace(images=np.concatenate([found.images, images]))


def _if_key(text: str) -> str | None:
    return text if text.startswith("/") or "://" in text else None


def _as_end(plain: Callable[[str], str], text: str) -> str:
    return plain(_START.sub("", text) if (text := text.replace("\\", "/")).startswith((".", "/")) else text)


def _ending(
    plain: Callable[[str], str], cut: Callable[[str], str], keys: list[str], depths: Collection[int]
) -> Iterator[list[str | None]]:
    keys = list(map(cut, keys))
    return ([end and plain(end) for end in _ends(keys, depth)] for depth in depths)


def images_named(images: NamedImages, texts: Pile[str], key_of: Callable[[str], str | None] | None = None) -> Found:
    """The images that each text names.

    It is a key, an id, another path to the file, or the end of its path, such as `beach/12.jpg` or `12`. The first of
    these that fits counts. Case counts only where it tells images apart. `key_of` gives a key to try before them all.

    It passes over the texts, the keys and the ids a few times, and keeps only their digests.
    """
    found = Found(np.zeros(len(texts), np.int32), np.zeros(len(texts), np.int32), np.zeros(0, np.int32))
    for form in (key_of, _if_key) if key_of else (_if_key,):
        found = _with_more(found, texts, found.counts == 0, form, images.keys)
    left = (found.counts == 0).tobytes()
    texts = Pile.of(
        "" if not is_left else it if it.isalnum() else without_secrets(it)
        for it, is_left in zip(texts, left, strict=True)
    )
    given = texts.where(len)
    found = _with_more(found, texts, given, _if_key, images.keys)
    if any(images.ids):
        found = _with_more(found, texts, given & (found.counts == 0), str, images.ids)

    given &= found.counts == 0
    cuts: list[Callable[[str], str]] = [str, _without_query, _without_extension]
    if given.any() and not any(map(is_web, images.keys)):
        cuts.remove(_without_query)
    for plain, cut in product((composed, folded), cuts):
        found = _with_more(
            found,
            texts,
            given & (found.counts == 0),
            partial(_as_end, plain),
            images.keys,
            partial(_ending, plain, cut),
        )

    folder = lru_cache(1 << 16)(partial(normalise, roots=images.roots))

    def resolved(text: str) -> str | None:
        with suppress(UsageError):
            if text.startswith(("/", "~", "file:")):
                parent, last = os.path.split(at_home(text, images.home))
                return f"{folder(parent)}/{last}"
        return None

    return _with_more(found, texts, given & (found.counts != 1), resolved, images.keys)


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
