"""Joining texts to the images that are written in the same way, by their digests, so that neither side is held."""

from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from regionmatch.index.io import Pile, chunks_of, run_starts, text_digests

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
        reached = np.zeros(named.max(initial=0) + 1, bool)
        reached[named] = True
        return int(reached.sum())


def _digested(forms: Sequence[str | None], places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The digests and the places of the forms that are not None."""
    if len(given := [form for form in forms if form is not None]) < len(forms):
        places = places[[form is not None for form in forms]]
    return text_digests(given), places


def _wanted(
    texts: Pile[str], which: np.ndarray, form: Callable[[str], str | None]
) -> tuple[np.ndarray, np.ndarray, set[int]]:
    """The sorted digests of some texts' forms, their places, and the numbers of parts that the forms have."""
    digests, places = np.empty(which.sum(), "S16"), np.empty(which.sum(), np.int32)
    depths, start, count = set[int](), 0, 0
    for chunk in texts.chunks() if len(places) else ():
        own = which[start : start + len(chunk)]
        written = list(map(form, compress(chunk, own.tobytes())))
        depths |= {text.count("/") + 1 for text in written if text is not None}
        some, at = _digested(written, start + np.flatnonzero(own))
        digests[count : count + len(at)], places[count : count + len(at)] = some, at
        start, count = start + len(chunk), count + len(at)
    places = places[digests[:count].argsort()]
    digests[:count].sort()  # In place, since these are the most that is ever held.
    return digests[:count], places, depths


def _looked_up(wanted: np.ndarray, depths: set[int], among: Iterable[str], forms: Forms) -> np.ndarray:
    """Each image that is written as one of some sorted digests, as the first such digest's place << 32 | its own."""
    hits, start = array("q"), 0
    for chunk in chunks_of(among):
        for written in forms(chunk, depths):
            digests, places = _digested(written, np.arange(start, start + len(chunk)))
            digests, places = digests[order := digests.argsort()], places[order]  # So that the search runs one way.
            at = wanted.searchsorted(digests).clip(max=len(wanted) - 1)
            hits.frombytes((at << 32 | places)[wanted[at] == digests].tobytes())
        start += len(chunk)
    return np.asarray(hits)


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
        digests, places, depths = _wanted(texts, which, form)
        if not depths:
            return
        hits, firsts = _looked_up(digests, depths, among, forms), run_starts(digests)
        del digests
        hits.sort()
        images = hits.astype(np.int32)
        hits >>= 32
        counts = np.bincount(hits, minlength=len(places)).astype(np.int32)
        del hits
        places, firsts = places[named := counts[firsts] > 0], firsts[named]
        self.found.counts[places] = counts[firsts]
        self.found.starts[places] = len(self.found.images) + (counts.cumsum(dtype=np.int32) - counts)[firsts]
        self.found = self.found._replace(images=np.concatenate([self.found.images, images]))
