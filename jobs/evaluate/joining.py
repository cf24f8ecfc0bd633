"""Joining texts to the images that are written in the same way, by their digests, so that neither side is held."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from regionmatch.index.io import Pile, chunks_of, text_digests

Forms = Callable[[list[str], Collection[int]], Iterable[Sequence[str | None]]]
"""Gives the ways to write each of some keys or ids, for texts that have so many parts between slashes."""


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


def _digested(forms: Sequence[str | None], places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The digests and the places of the forms that are not None."""
    if len(given := [form for form in forms if form is not None]) < len(forms):
        places = places[[form is not None for form in forms]]
    return text_digests(given), places


def _in_order(digests: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return digests[order := np.argsort(digests, kind="stable")], places[order]


def _wanted(
    texts: Pile[str], which: np.ndarray, form: Callable[[str], str | None]
) -> tuple[list[np.ndarray], set[int]]:
    """The digests and the places of some texts' forms, and the numbers of parts that those have."""
    parts, depths, start = [], set[int](), 0
    for chunk in texts.chunks():
        own = which[start : start + len(chunk)]
        written = list(map(form, compress(chunk, own.tobytes())))
        depths |= {text.count("/") + 1 for text in written if text is not None}
        parts.append(_digested(written, start + np.flatnonzero(own).astype(np.int32)))
        start += len(chunk)
    return list(map(np.concatenate, zip(*parts, strict=True))), depths


def _looked_up(
    wanted: np.ndarray, depths: set[int], among: Iterable[str], forms: Forms
) -> tuple[np.ndarray, np.ndarray]:
    """For each of some sorted digests, how many images are written so; and those images, digest after digest.

    Of equal digests, only the first has any.
    """
    hits, images, start = [], [], 0
    for chunk in chunks_of(among):
        for written in forms(chunk, depths):
            digests, places = _in_order(*_digested(written, np.arange(start, start + len(chunk), dtype=np.int32)))
            at = wanted.searchsorted(digests).clip(max=len(wanted) - 1).astype(np.int32)
            hits.append(at[same := wanted[at] == digests])
            images.append(places[same])
        start += len(chunk)
    hit, image = (np.concatenate([np.zeros(0, np.int32), *parts]) for parts in (hits, images))
    return np.bincount(hit, minlength=len(wanted)).astype(np.int32), image[np.argsort(hit, kind="stable")]


class Join:
    """What has been `found` so far for so many texts."""

    def __init__(self, texts: int) -> None:
        self.found = Found(np.zeros(texts, np.int32), np.zeros(texts, np.int32), np.zeros(0, np.int32))

    @property
    def left(self) -> np.ndarray:
        """(texts,) bool: those that name no image yet."""
        return self.found.counts == 0

    def look_up(
        self,
        texts: Pile[str],
        which: np.ndarray,
        form: Callable[[str], str | None],
        among: Iterable[str],
        forms: Forms = lambda chunk, _: [chunk],
    ) -> None:
        """Seek the `form` of some texts, unless that is None. What is found replaces what a text had."""
        wanted, depths = _wanted(texts, which, form) if which.any() else ([], set())
        if not depths:
            return
        digests, places = wanted = list(_in_order(*wanted))
        counts, images = _looked_up(digests, depths, among, forms)
        is_first = np.append(True, digests[1:] != digests[:-1])
        del digests, wanted
        firsts = np.maximum.accumulate(np.arange(len(places), dtype=np.int32) * is_first)
        places, firsts = places[named := counts[firsts] > 0], firsts[named]
        self.found.counts[places] = counts[firsts]
        self.found.starts[places] = len(self.found.images) + (counts.cumsum(dtype=np.int32) - counts)[firsts]
        self.found = self.found._replace(images=np.concatenate([self.found.images, images]))
