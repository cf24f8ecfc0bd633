"""Columns of millions of texts, kept compressed, so that only one chunk at a time is made of Python's objects."""

from __future__ import annotations

import pickle
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import xxhash

Item = TypeVar("Item")
Other = TypeVar("Other")

CHUNK = 1 << 16


def text_digests(texts: Iterable[str]) -> np.ndarray:
    """(texts,) S16: hashes that are long enough to stand for the texts."""
    encoded = map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass"))
    return np.fromiter(map(xxhash.xxh3_128_digest, encoded), "S16")


def chunks_of(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, CHUNK)), [])


def _thawed(data: bytes) -> Any:
    return pickle.loads(zlib.decompress(data))


class Pile(Sequence[Item]):
    """A sequence in chunks, each of which a function gives. Go through it, or `take` many items at once."""

    def __init__(self, chunks: Iterable[tuple[int, Callable[[], list[Item]]]] = ()) -> None:
        """Each chunk is its length and its function."""
        self._starts, self._chunks = [0], list[Callable[[], list[Item]]]()
        for length, chunk in chunks:
            self._append(length, chunk)

    def _append(self, length: int, chunk: Callable[[], list[Item]]) -> None:
        self._starts.append(self._starts[-1] + length)
        self._chunks.append(chunk)

    @classmethod
    def of(cls, items: Iterable[Item]) -> Pile[Item]:
        pile = cls()
        for chunk in chunks_of(items):
            pile.add(chunk)
        return pile

    @classmethod
    def join(cls, piles: Iterable[Pile[Item]]) -> Pile[Item]:
        return cls(chunk for pile in piles for chunk in pile._parts())

    def add(self, items: list[Item]) -> None:
        """Add a chunk. A short pile is not worth compressing."""
        if len(self) + len(items) < CHUNK:
            self._append(len(items), items.copy)
        else:
            self._append(len(items), partial(_thawed, zlib.compress(pickle.dumps(items, pickle.HIGHEST_PROTOCOL), 1)))

    def _parts(self) -> Iterator[tuple[int, Callable[[], list[Item]]]]:
        return zip(np.diff(self._starts).tolist(), self._chunks, strict=True)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, at: Any) -> Any:
        number = bisect_right(self._starts, range(len(self))[at]) - 1
        return self._chunks[number]()[at % len(self) - self._starts[number]]

    def chunks(self) -> Iterator[list[Item]]:
        return (chunk() for chunk in self._chunks)

    def __iter__(self) -> Iterator[Item]:
        return chain.from_iterable(self.chunks())

    def mapped(self, change: Callable[[list[Item]], list[Other]]) -> Pile[Other]:
        """The items after a change, which is made to a chunk each time that it is read."""

        def changed(chunk: Callable[[], list[Item]]) -> list[Other]:
            return change(chunk())

        return Pile((length, partial(changed, chunk)) for length, chunk in self._parts())

    def take(self, places: np.ndarray) -> np.ndarray:
        """(places,) objects."""
        taken, numbers = np.empty(len(places), object), np.searchsorted(self._starts, places, "right") - 1
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            own = numbers == number
            taken[own] = np.fromiter(self._chunks[number](), object)[places[own] - self._starts[number]]
        return taken

    def where(self, test: Callable[[Item], object]) -> np.ndarray:
        """(items,) bool."""
        return np.fromiter(map(bool, map(test, self)), bool, len(self))


def run_starts(ordered: np.ndarray) -> np.ndarray:
    """For each of some sorted values, the place of the first that is equal to it, as int32."""
    starts = np.arange(len(ordered), dtype=np.int32)
    starts[1:] *= ordered[1:] != ordered[:-1]
    return np.maximum.accumulate(starts, out=starts)


def first_equals(values: np.ndarray) -> np.ndarray:
    """The same for values in any order. `np.unique` would take twice the memory."""
    order = np.argsort(values, kind="stable").astype(np.int32)
    firsts = run_starts(values[order])
    firsts[order] = order[firsts]
    return firsts


class Coded(NamedTuple, Generic[Item]):
    """A column as its values in the order in which they first come, and each row's place among them.

    A value may be there more than once, but a column of few values has few.
    """

    distinct: Pile[Item]
    codes: np.ndarray

    def mapped(self, change: Callable[[list[Item]], list[Other]]) -> Coded[Other]:
        return Coded(self.distinct.mapped(change), self.codes)

    def at(self, row: int) -> Item:
        return self.distinct[int(self.codes[row])]

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.distinct.take(self.codes[rows])

    def where(self, test: Callable[[Item], object]) -> np.ndarray:
        """(rows,) bool."""
        return self.distinct.where(test)[self.codes]

    def first(self: Coded[str], hint: str, test: Callable[[str], object]) -> int | None:
        """The first row whose text holds the `hint` and passes a test."""
        if any(hint in "\n".join(chunk) for chunk in self.distinct.chunks()):
            for row in np.flatnonzero(self.where(lambda text: hint in text and test(text)))[:1].tolist():
                return row
        return None
