"""Some of a version's shards, for a task that needs no others. So a task does not grow with the store."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.store import Manifest, Shard, ShardEntry, Snapshot, Store

_GROUP_IMAGES = 1 << 20


def firsts_of(starts: Sequence[int] | np.ndarray, rows: np.ndarray) -> list[int]:
    """The first row of each shard that holds one of some rows. The row −1 is in none."""
    return np.asarray(starts, np.int64)[np.unique(np.searchsorted(starts, rows[rows >= 0], "right") - 1)].tolist()


class Shelf(NamedTuple):
    """Shards whose rows keep their numbers in the whole version. `firsts` has the first row of each."""

    store: Store
    profile: dict[str, Any]
    shards: list[ShardEntry]
    firsts: list[int]

    @classmethod
    def of(cls, store: Store, manifest: Manifest) -> Shelf:
        return cls(store, manifest.profile, manifest.shards, manifest.starts()[:-1].tolist())

    @property
    def manifest(self) -> Manifest:
        return Manifest(self.profile, shards=self.shards)

    @property
    def images(self) -> int:
        return sum(shard.images for shard in self.shards)

    def only(self, places: Sequence[int]) -> Shelf:
        return self._replace(shards=[self.shards[at] for at in places], firsts=[self.firsts[at] for at in places])

    def holding(self, firsts: Iterable[int]) -> Shelf:
        """The shards that begin at some rows."""
        return self.only(np.searchsorted(self.firsts, sorted(set(firsts))).tolist())

    def groups(self, most: int | None = None) -> list[Shelf]:
        """The shards in order, with up to `most` images at a time, or a million. A larger shard is alone."""
        groups, room = list[list[int]](), -1
        for at, shard in enumerate(self.shards):
            if shard.images > room:
                groups.append([])
                room = most or _GROUP_IMAGES
            groups[-1].append(at)
            room -= shard.images
        return list(map(self.only, groups))

    def open(self) -> Snapshot:
        """A snapshot of only these shards. `local` gives the numbers of rows in it."""
        return Snapshot(self.store, self.manifest)

    def opened(self) -> Iterator[tuple[Shard, int]]:
        return zip(self.open().shards, self.firsts, strict=True)

    def local(self, rows: np.ndarray) -> np.ndarray:
        shifts = np.append(self.manifest.starts()[:-1] - self.firsts, 0).astype(np.int64)
        return rows + shifts[np.searchsorted(self.firsts, rows, "right") - 1]
