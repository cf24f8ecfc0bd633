"""One version of a store, open for reading."""

from __future__ import annotations

import copy
import functools
import os
import threading
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, TypeVar

import numpy as np

from regionmatch.index.errors import StoreError, UnknownKeyError, UsageError
from regionmatch.index.match import VALUES, Scattered, Signatures
from regionmatch.index.profiles import Profile, recorded_profile
from regionmatch.index.redaction import without_secrets
from regionmatch.index.sources import Roots, composed, normalise
from regionmatch.index.store.checksums import File, damage
from regionmatch.index.store.gather import copy_values, first_damaged, gather, locate
from regionmatch.index.store.manifest import Manifest, ShardEntry
from regionmatch.index.store.shard import ATTRIBUTES, Shard, map_arrays
from regionmatch.index.store.store import Store

Made = TypeVar("Made")
Reference = bytes | tuple[int, str]
"""A manifest, or its version and its run."""

ROWS = "rows"
"""Among the extras that a scorer reads, this stands for the images' row numbers."""

_SENT_SHARDS = 16  # A manifest with no more than this is sent sooner than it is read.
_SEARCHED = "offsets", "checks", "regions", "keys", "ids", "files", "hashes", "thumbnails", ATTRIBUTES


class Snapshot:
    """The rows of a version, by number. Threads may share it, and it pickles as a reference to the store.

    `roots` says where this machine has the sources. What an `earlier` version has loaded is shared with it.
    If the version is `leased`, its manifest stays in the store, so a worker reads it there once and no task carries it.
    """

    def __init__(
        self, store: Store, manifest: Manifest, roots: Roots = (), earlier: Snapshot | None = None, leased: bool = False
    ) -> None:
        self.store, self.manifest, self.roots, self._leased = store, manifest, roots, leased
        if earlier and not self._follows(earlier):
            earlier = None
        self.profile: Profile = earlier.profile if earlier else recorded_profile(manifest.profile)
        opened = {shard.entry.name: shard for shard in earlier.shards} if earlier else {}
        self.shards: list[Shard] = [self._shard(entry, opened.get(entry.name)) for entry in manifest.shards]
        wanted = manifest.prefilter.files() if manifest.prefilter else []
        mapped = earlier._derived if earlier else {}
        self._derived: dict[File, np.ndarray | None] = {file: mapped.get(file) for file in wanted}
        self.starts = manifest.starts()
        self._firsts = self.starts.tolist()
        self.images = manifest.images
        self._made: dict[Callable[..., Any], Any] = {}
        self._locks: dict[int, threading.RLock] = {}  # By process, since a fork may copy one that is held.

    def _follows(self, other: Snapshot) -> bool:
        """A version that is not later is of a store that was put in place, perhaps because the old one was damaged."""
        old, new = other.manifest, self.manifest
        return other.store.location == self.store.location and old.version < new.version and old.profile == new.profile

    def _shard(self, entry: ShardEntry, opened: Shard | None) -> Shard:
        if opened is None:
            return Shard(self.store.files, entry, self.profile)
        if opened.entry.removed != entry.removed:
            opened = copy.copy(opened)
            opened.entry = entry
        return opened

    def __reduce__(self) -> tuple[Callable[..., Snapshot], tuple[str, Reference, Roots]]:
        return shared_snapshot, (self.store.location, self._reference, self.roots)

    def reopened(self) -> Snapshot:
        """This version with nothing loaded, for a step whose columns should not outlive it."""
        return Snapshot(self.store, self.manifest, self.roots, leased=self._leased)

    def once(self, make: Callable[[Snapshot], Made]) -> Made:
        """`make(self)`, computed once for this version. The result must not refer to the snapshot."""
        if make not in self._made:
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                if make not in self._made:
                    self._made[make] = make(self)
        return self._made[make]

    @cached_property
    def _reference(self) -> Reference:
        if self._leased and len(self.shards) > _SENT_SHARDS:
            return self.manifest.version, self.manifest.run
        return replace(self.manifest, failures=[], sources={}).dump()

    @cached_property
    def live(self) -> np.ndarray:
        """(rows,) bool: false for the rows that were removed."""
        return np.concatenate([np.ones(0, bool), *(shard.entry.live() for shard in self.shards)])

    @cached_property
    def rows(self) -> np.ndarray:
        """(images,): the rows that count."""
        return np.flatnonzero(self.live)

    @cached_property
    def mean_regions(self) -> float:
        return max(1.0, self._table[:, 3].sum() / max(self._firsts[-1], 1))

    def pin(self) -> None:
        """Map all that a search reads, so that it stays readable when a sweep deletes it."""
        new = [shard for shard in self.shards if "pinned" not in shard.cache]
        map_arrays([shard for shard in new if shard.entry.pack], ["regions"])  # One array keeps a whole pack mapped.
        folders = [shard for shard in new if not shard.entry.pack]
        map_arrays(folders, (*_SEARCHED, *self.profile.extras))
        map_arrays([shard for shard in folders if shard.has_urls], ("receipts", "sources"))
        for shard in new:
            shard.cache["pinned"] = True
        self.derived()

    def derived(self) -> list[np.ndarray]:
        """The bytes of the prefilter's files. The caller checks them."""
        if absent := [file for file, view in self._derived.items() if view is None]:
            self._derived.update(zip(absent, self.store.files.map(absent), strict=True))
        return [view for view in self._derived.values() if view is not None]

    @cached_property
    def _width(self) -> int:
        return (VALUES + len(self.profile.columns)) * np.dtype(self.profile.dtype).itemsize

    @cached_property
    def _table(self) -> np.ndarray:
        names = ("offsets", "checks", "regions")
        map_arrays(self.shards, names)
        mapped = ([shard.unchecked(name) for name in names] for shard in self.shards)
        table = [[*(array.ctypes.data for array in arrays), len(arrays[2]) // self._width] for arrays in mapped]
        return np.array(table, np.int64).reshape(-1, 4)

    @cached_property
    def _addresses(self) -> dict[str, np.ndarray]:
        """For each extra: where each shard's array is, or 0 until it has been checked."""
        return {name: np.zeros((len(self.shards), 1), np.int64) for name in self.profile.extras}

    def _extra(self, name: str, rows: np.ndarray) -> np.ndarray:
        if (extra := self.profile.extras.get(name)) is None:
            return self.column(name, rows)
        out, addresses = np.empty((len(rows), extra.width), extra.dtype), self._addresses[name]
        if copy_values(addresses, np.array([out.itemsize * extra.width]), self.starts, rows, out.view(np.uint8)):
            return out
        out = self.column(name, rows)
        for number in np.unique(np.searchsorted(self.starts, rows, "right") - 1).tolist():
            addresses[number] = self.shards[number].address(name)
        return out

    def _damage(self, shard: int) -> StoreError:
        return damage(self.shards[shard].chunk("regions").name, "holds a signature with a wrong checksum")

    def in_place(self, use: Callable[[Scattered], Made], rows: np.ndarray, extras: Iterable[str] = ()) -> Made:
        """What `use` makes of some rows' signatures where they lie, with the extras that are named.

        Each signature is checked afterwards, when it is in the processor's cache. So `use` must be safe on any bytes.
        """
        places, damaged = locate(self._table, self.starts, rows, self._width)
        if damaged >= 0:
            raise self._damage(damaged)
        read = {name: rows if name == ROWS else self._extra(name, rows) for name in extras}
        made = use(Scattered(places[0], places[1], read))
        if (damaged := first_damaged(self._table, places, self._width)) >= 0:
            raise self._damage(damaged)
        return made

    def _gathered(self, images: Scattered) -> Signatures:
        offsets, data = gather(images.addresses, images.counts, self._width)
        regions = data.view(self.profile.dtype).reshape(-1, VALUES + len(self.profile.columns))
        return Signatures(offsets, regions, images.extras)

    def signatures(self, rows: np.ndarray, extras: Iterable[str] = ()) -> Signatures:
        """A checked copy of some rows' signatures, with the extras that are named."""
        return self.in_place(self._gathered, rows, extras)

    def signature(self, row: int) -> Signatures:
        """One row's signature, with every extra."""
        shard, place = self.locate(row)
        extras = {name: shard.array(name)[place : place + 1].copy() for name in self.profile.extras}
        return Signatures(*self.signatures(np.array([row]))[:2], extras)

    def regions(self, row: int) -> np.ndarray:
        return self.signatures(np.array([row])).regions

    def locate(self, row: int) -> tuple[Shard, int]:
        """A row's shard, and its place there."""
        number = bisect_right(self._firsts, row) - 1
        return self.shards[number], int(row) - self._firsts[number]

    def key(self, row: int) -> str:
        number = bisect_right(self._firsts, row) - 1
        return self.shards[number].keys[row - self._firsts[number]]

    def id(self, row: int) -> str | None:
        shard, place = self.locate(row)
        return (shard.ids[place] or None) if shard.has_ids else None

    def texts(self, name: Literal["keys", "ids"]) -> Iterator[str]:
        """Every row's key, or its id or "", those of removed rows too. It holds one shard's at a time."""
        map_arrays(self.shards, [name])
        return chain.from_iterable(getattr(shard, name).all() for shard in self.shards)

    def keys(self) -> list[str]:
        return list(self.texts("keys"))

    def column(self, name: str, rows: np.ndarray) -> np.ndarray:
        """A column's values for one or more rows. A row that lacks the column gives its `absent` value."""
        numbers = np.searchsorted(self.starts, rows, "right") - 1
        order = np.argsort(numbers, kind="stable")
        present, firsts = np.unique(numbers[order], return_index=True)
        map_arrays([self.shards[number] for number in present], [name])
        groups = zip(present, np.split(rows[order], firsts[1:]), strict=True)
        taken = np.concatenate(
            [self.shards[number].array(name)[group - self.starts[number]] for number, group in groups]
        )
        return taken[np.argsort(order)]

    def between(self, low: str, high: str) -> np.ndarray:
        """The live rows whose keys are at least `low` and below `high`, however their accents are spelled."""
        if low.isascii():
            return self._between(low, high)
        low, high, (keys, rows) = composed(low), composed(high), self.once(_respelled)
        return np.union1d(self._between(low, high), rows[bisect_left(keys, low) : bisect_left(keys, high)])

    def _between(self, low: str, high: str) -> np.ndarray:
        spans = ((first, shard.span(low, high)) for first, shard in zip(self._firsts, self.shards, strict=False))
        rows = np.concatenate([np.arange(0), *(np.arange(at + s.start, at + s.stop) for at, s in spans if s)])
        return rows[self.live[rows]]

    def under(self, prefix: str) -> np.ndarray:
        """The rows whose key is `prefix` or lies below it. `prefix` must be normalised."""
        folder = prefix.rstrip("/")
        return np.concatenate([self.between(prefix, prefix + "\0"), self.between(folder + "/", folder + "0")])

    def rows_with_id(self, id: str) -> list[int]:
        """The live rows that have an id, however its accents are spelled."""
        spellings = {id, composed(id), unicodedata.normalize("NFD", id)}
        return [
            first + place
            for first, shard in zip(self._firsts, self.shards, strict=False)
            if shard.has_ids
            for spelling in spellings
            for place in shard.ids.rows_of(spelling)
            if self.live[first + place]
        ]

    def find(self, name: Any) -> int:
        """The row of a key, an id, a hit, or a path that is another spelling of a key."""
        name = str(getattr(name, "key", name))
        if name and "\0" not in name:
            for first, shard in zip(self._firsts, self.shards, strict=False):
                if (span := shard.span(name, name + "\0")) and self.live[first + span.start]:
                    return first + span.start
            if len(with_id := self.rows_with_id(name)) > 1:
                raise UsageError(f"{len(with_id)} images have the id {name!r}; give a key: {self.key(with_id[0])}")
            if with_id:
                return with_id[0]
            key = without_secrets(name) if "://" in name else normalise(name, self.roots)
            for between in (self._between, self.between):
                if len(rows := between(key, key + "\0")):
                    return int(rows[0])
        raise UnknownKeyError(f"the store has no image with the key or id {name!r}")

    @cached_property
    def spread(self) -> np.ndarray:
        """Each value's standard deviation over all the regions of the collection."""
        blocks = np.array_split(self.rows, len(self.rows) // 65536 + 1)

        def mean(term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            terms = (term(self.signatures(rows).regions[:, VALUES:].astype(np.float64)) for rows in blocks)
            sums, counts = zip(*((values.sum(axis=0), len(values)) for values in terms), strict=True)
            return np.sum(sums, axis=0) / max(sum(counts), 1)

        centre = mean(lambda values: values)
        return np.sqrt(mean(lambda values: (values - centre) ** 2))


def _respelled(snapshot: Snapshot) -> tuple[list[str], np.ndarray]:
    """The live keys whose accents are apart from their letters: composed, in order, and with their rows."""
    keys = enumerate(snapshot.texts("keys"))
    found = sorted(
        (composed(key), row) for row, key in keys if not unicodedata.is_normalized("NFC", key) and snapshot.live[row]
    )
    return [key for key, _ in found], np.array([row for _, row in found], np.int64)


@functools.lru_cache(maxsize=2)
def shared_snapshot(location: str, reference: Reference, roots: Roots) -> Snapshot:
    """A worker's snapshot, opened once for all the tasks that name it."""
    store = Store(location)
    if isinstance(reference, bytes):
        return Snapshot(store, Manifest.load("a task's manifest", reference), roots)
    version, run = reference
    if store.version() < version or (manifest := store.manifest(version)).run != run:
        raise StoreError(f"a worker sees another store at {location}; mount the job's own there")
    return Snapshot(store, manifest, roots, leased=True)
