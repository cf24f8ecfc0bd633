"""Finding rows that can be copied, so that their images need no decoding.

A donor is a row of any finished shard in the store. That includes removed rows, shards that a compaction replaced, and
shards of runs that died or lost a race. So moving, copying, touching or restoring an image, resuming a run and filling
in a new column all work the same way: the image's donor is copied into a new shard.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import DamageError
from regionmatch.index.profiles import Profile, recorded_profile
from regionmatch.index.sources import Entries, Extent, Parcel, same_identity
from regionmatch.index.store import (
    Manifest,
    ShardEntry,
    Snapshot,
    Store,
    finished_shards,
    map_arrays,
    read_record,
    run_ids,
)
from regionmatch.jobs.core import Shelf
from regionmatch.jobs.indexing.batches import Desk
from regionmatch.jobs.indexing.crew import Crew
from regionmatch.jobs.indexing.hashing import as_digests
from regionmatch.jobs.indexing.repeats import Sieve, among

_COLUMNS = ("files", "identities", "hashes", "keys", "revision")


class Donors(NamedTuple):
    """The shards that can give rows, with those that lack nothing first; their extents; and their files' sizes."""

    shelf: Shelf
    extents: list[Extent]
    sizes: list[Parcel[np.ndarray]]

    def between(self, low: str, high: str) -> Shelf:
        return self.shelf.only([at for at, extent in enumerate(self.extents) if extent.meets(low, high)])


def _is_profile(record: Mapping[str, Any], profile: Profile) -> bool:
    return record["name"] == profile.name and recorded_profile(record) == profile


def _finished(snapshot: Snapshot) -> Iterator[ShardEntry]:
    named = snapshot.manifest.shards
    yield from named
    others = finished_shards(snapshot.store.files, but={shard.name for shard in named})
    yield from (entry for profile, entry in others if _is_profile(profile, snapshot.profile))


def _inspect(desk: Desk, shelf: Shelf) -> tuple[dict[str, tuple[bool, Extent]], Parcel[np.ndarray]]:
    """Whether each whole shard lacks anything, with its extent; and the distinct sizes of their files."""
    found, sizes = {}, [np.arange(0)]
    for shard in shelf.open().shards:
        with suppress(DamageError):
            map_arrays([shard], _COLUMNS)
            files, *_ = (shard.array(name) for name in _COLUMNS if name != "keys")
            found[shard.entry.name] = bool(shard.unfilled().any()), Extent.of(shard.keys)._replace(samples=[])
            sizes.append(files[:, 0])
    return found, desk.keep(np.unique(np.concatenate(sizes)))


def find_donors(crew: Crew, snapshot: Snapshot) -> Donors:
    """A damaged or half deleted shard is left out."""
    store, profile, entries = snapshot.store, snapshot.manifest.profile, list(_finished(snapshot))
    results = crew.map(_inspect, Shelf.of(store, Manifest(profile, shards=entries)).groups())
    found = {name: it for some, _ in results for name, it in some.items()}
    entries = sorted((entry for entry in entries if entry.name in found), key=lambda entry: found[entry.name][0])
    shelf = Shelf.of(store, Manifest(profile, shards=entries))
    return Donors(shelf, [found[entry.name][1] for entry in entries], [sizes for _, sizes in results])


def _first_run_time(store: Store) -> int:
    """When the store's first run began, in ns, or 0 if its record is gone."""
    record = next((read_record(store, run) for run in run_ids(store)[-1:]), None)
    return int(datetime.fromisoformat(record["started"]).timestamp() * 1e9) if record and not record["base"] else 0


def twin_marks(entries: Entries) -> np.ndarray:
    """Files of one size and time have the same."""
    return entries.stamps ^ entries.sizes


def same_files(
    donors: Shelf, entries: Entries, twins: Sequence[Parcel[np.ndarray]] | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """For each entry, the first row with its key, size, stamp, position and identity, or −1; its hash; and `unfilled`.

    A row that holds no identity counts only if its file has not changed since before the store was made. Also no other
    of the run's files may have its size and time, since renaming a folder could have swapped two such files and left
    their change times alone. `twins` has the marks of those that do. If it is needed and None, so is the result.
    """
    count, listed = len(entries.keys), entries.files
    rows, hashes, unfilled = np.full(count, -1), np.zeros(count, "S16"), np.zeros(count, bool)
    stamps, places, old = np.sort(entries.stamps), None, None
    for shard, first in donors.opened() if count else ():
        files = shard.array("files")
        alike = np.flatnonzero(stamps[stamps.searchsorted(files[:, 1]).clip(max=count - 1)] == files[:, 1])
        if len(alike):
            places = places or dict(zip(entries.keys, range(count), strict=True))
            keys, identities = shard.keys.all(), shard.array("identities")[alike]
            at = np.array([places.get(keys[row], -1) for row in alike.tolist()])
            same, fits = same_identity(identities, entries.identities[at]), (files[alike] == listed[at]).all(axis=1)
            if (unknown := ~same & fits & (at >= 0) & ~identities.any(axis=1)).any():
                if twins is None:
                    return None
                if old is None:
                    old = (entries.identities[:, 2] < _first_run_time(donors.store)) & ~among(
                        twin_marks(entries), twins
                    )
                same |= unknown & old[at]
            same &= fits & (at >= 0) & (rows[at] < 0)
            at, alike = at[same], alike[same]
            rows[at], unfilled[at] = first + alike, shard.unfilled()[alike]
            hashes[at] = as_digests(shard.array("hashes")[alike])
    return rows, hashes, unfilled


def same_bytes(donors: Shelf, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each hash, the first row that has it, or −1; and whether that row must be filled in from the file."""
    wanted, each = np.unique(hashes, return_inverse=True)
    rows, unfilled, sieve = np.full(len(wanted), -1), np.zeros(len(wanted), bool), Sieve(wanted.view("<u8")[::2])
    for group in donors.groups():
        for shard, first in group.opened():
            donated = as_digests(shard.array("hashes"))
            if len(offered := sieve.places(donated.view("<u8")[::2])):
                at = wanted.searchsorted(donated[offered]).clip(max=len(wanted) - 1)
                fits = (wanted[at] == donated[offered]) & (rows[at] < 0)
                at, firsts = np.unique(at[fits], return_index=True)
                offered = offered[fits][firsts]
                rows[at], unfilled[at] = first + offered, shard.unfilled()[offered]
    return rows[each], unfilled[each]
