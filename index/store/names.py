"""The keys and ids of many rows, and the rows in the order of their keys. No more than a few shards' names are held."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Any, Literal

import numpy as np

from regionmatch.index.store.shard import Shard, map_arrays
from regionmatch.index.store.snapshot import Snapshot

_DENSE = 16  # Decoding all of a shard's names is quicker than looking up one in so many.
_BLOCK_ROWS = 1 << 16
_MERGED_ROWS = 128  # The keys of each shard that a merge holds at a time.


def _texts_of(snapshot: Snapshot, name: str, rows: np.ndarray) -> list[str]:
    """The keys or the ids of some ascending rows."""
    found: list[str] = []
    cuts = np.searchsorted(rows, snapshot.starts)
    for number in np.flatnonzero(np.diff(cuts)).tolist():
        places = (rows[cuts[number] : cuts[number + 1]] - snapshot.starts[number]).tolist()
        texts, low, high = getattr(snapshot.shards[number], name), places[0], places[-1] + 1
        if len(places) * _DENSE > high - low:
            decoded = texts.all(range(low, high))
            found += [decoded[place - low] for place in places]
        else:
            found += [texts[place] for place in places]
    return found


def names_of(snapshot: Snapshot, rows: np.ndarray) -> tuple[list[str], list[str | None]]:
    """The keys and the ids of some ascending rows."""
    return _texts_of(snapshot, "keys", rows), [id or None for id in _texts_of(snapshot, "ids", rows)]


class Names(Sequence[str]):
    """The keys or the ids of some rows, in any order, decoded only as they are read. A missing id is ""."""

    def __init__(self, snapshot: Snapshot, name: Literal["keys", "ids"], rows: np.ndarray) -> None:
        self._snapshot, self._name, self._rows = snapshot, name, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return Names(self._snapshot, self._name, self._rows[at])
        shard, place = self._snapshot.locate(self._rows[at])
        return getattr(shard, self._name)[place]

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self._rows), _BLOCK_ROWS):
            rows, places = np.unique(self._rows[start : start + _BLOCK_ROWS], return_inverse=True)
            yield from map(_texts_of(self._snapshot, self._name, rows).__getitem__, places.tolist())


def _keyed(shard: Shard, first: int) -> Iterator[tuple[str, int]]:
    for low, high in pairwise([*range(0, shard.entry.rows, _MERGED_ROWS), shard.entry.rows]):
        yield from zip(shard.keys.all(range(low, high)), count(first + low))


def _overlapping(shards: Sequence[Shard]) -> Iterator[list[int]]:
    """The shards' numbers, in sets whose keys all come before those of the next set."""
    numbers: list[int] = []
    last = ""
    for first_key, number in sorted((shard.keys[0], number) for number, shard in enumerate(shards)):
        if numbers and first_key > last:
            yield numbers
            numbers = []
        numbers.append(number)
        last = max(last, shards[number].keys[shards[number].entry.rows - 1])
    if numbers:
        yield numbers


def key_order(snapshot: Snapshot) -> np.ndarray:
    """(images,): the live rows in the order of their keys. Each shard is in that order, so they are only merged."""
    shards, starts = snapshot.shards, snapshot.starts.tolist()
    map_arrays(shards, ["keys"])
    order, done = np.empty(snapshot.images, np.int64), 0
    for numbers in _overlapping(shards):
        if len(numbers) == 1:
            rows = np.arange(starts[numbers[0]], starts[numbers[0] + 1])
        else:
            merged = heapq.merge(*(_keyed(shards[number], starts[number]) for number in numbers))
            rows = np.fromiter((row for _, row in merged), np.int64, sum(shards[it].entry.rows for it in numbers))
        rows = rows[snapshot.live[rows]]
        order[done : (done := done + len(rows))] = rows
    return order
