"""Finding the values that occur twice in a whole run, or among very many, without holding them all."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.io import text_digests
from regionmatch.index.sources import Keep, Parcel
from regionmatch.jobs.indexing.batches import Desk
from regionmatch.jobs.indexing.crew import Crew

TASK_MARKS = 1 << 22


class Sieve:
    """Tells quickly which of many 64-bit values are among some wanted ones. Their low bits must be well mixed."""

    def __init__(self, wanted: np.ndarray) -> None:
        self._wanted, self._mask = np.sort(wanted), (1 << (16 * len(wanted)).bit_length()) - 1
        self._maybe = np.zeros(self._mask + 1, bool)
        self._maybe[wanted & self._mask] = True

    def places(self, values: np.ndarray) -> np.ndarray:
        at = np.flatnonzero(self._maybe[values & self._mask])
        return at[self._wanted[self._wanted.searchsorted(values[at]).clip(max=len(self._wanted) - 1)] == values[at]]


def _twice(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return np.unique(ordered[1:][ordered[1:] == ordered[:-1]])


def _repeated(parcels: Sequence[Parcel[np.ndarray]], desk: Desk, share: tuple[int, int]) -> Parcel[np.ndarray] | None:
    opened = (parcel() for parcel in parcels)
    marks, inodes = np.concatenate([it if share[1] == 1 else it[:, it[0] % share[1] == share[0]] for it in opened], 1)
    if not len(found := _twice(marks)):
        return None
    again = np.isin(marks, found)
    marks, inodes = marks[again], inodes[again]
    exact = marks * 0xC2B2AE35 + inodes
    found = np.unique(marks[(inodes == 0) | np.isin(exact, _twice(exact))])
    return desk.keep(found) if len(found) else None


def repeated(crew: Crew, parcels: Sequence[Parcel[np.ndarray]], count: int) -> list[Parcel[np.ndarray]]:
    """The marks that two of `count` files share, unless their inodes tell them apart.

    A parcel is (2, files) int64: the marks, and the inodes, with 0 for an unknown one.
    """
    tasks = -(-count // TASK_MARKS)
    return list(filter(None, crew.map(partial(_repeated, parcels), [(at, tasks) for at in range(tasks)])))


def among(values: np.ndarray, parcels: Sequence[Parcel[np.ndarray]]) -> np.ndarray:
    """(values,) bool: those that some parcel holds."""
    return np.logical_or.reduce([np.zeros(len(values), bool), *(np.isin(values, parcel()) for parcel in parcels)])


class Texts(NamedTuple):
    """A section's texts that are not empty, with which of them are of interest; and their hashes as `marks`."""

    number: int
    texts: Parcel[tuple[np.ndarray, np.ndarray]]
    marks: Parcel[np.ndarray]

    @classmethod
    def of(cls, keep: Keep, texts: np.ndarray, of_interest: np.ndarray) -> "Texts":
        texts, of_interest = texts[given := texts != ""], of_interest[given]
        marks = text_digests(texts).view(np.int64)[::2]
        return cls(len(texts), keep((texts, of_interest)), keep(np.stack([marks, np.zeros_like(marks)])))


def _least(marks: Sequence[Parcel[np.ndarray]], _: Desk, some: Texts) -> str:
    texts, of_interest = some.texts()
    return min(texts[of_interest & among(some.marks()[0], marks)], default="")


def _uses(text: str, _: Desk, some: Texts) -> int:
    return int((some.texts()[0] == text).sum())


def shared_text(crew: Crew, sections: Sequence[Texts]) -> tuple[str, int]:
    """The least text of interest that occurs twice in a whole run, and how often it does; or else "" and 0."""
    marks = repeated(crew, [it.marks for it in sections], sum(it.number for it in sections))
    least = min(filter(None, crew.map(partial(_least, marks), sections if marks else [])), default="")
    return least, sum(crew.map(partial(_uses, least), sections if least else []))
