"""Finding rows that can be copied, so that their images need no decoding.

A donor is a row of any finished shard in the store. That includes removed rows, shards that a compaction replaced, and
shards of runs that died or lost a race. So moving, copying, touching or restoring an image, resuming a run and filling
in a new column all work the same way: the image's donor is copied into a new shard.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import DamageError
from regionmatch.index.profiles import Profile, recorded_profile
from regionmatch.index.sources import Entries, same_identity
from regionmatch.index.store import (
    Manifest,
    Shard,
    ShardEntry,
    Snapshot,
    Store,
    finished_shards,
    map_arrays,
    read_record,
    run_ids,
)
from regionmatch.jobs.core import Job
from regionmatch.jobs.indexing.encoding import hash_files
from regionmatch.jobs.indexing.plan import batches

_COLUMNS = ("files", "identities", "hashes", "keys", "revision")
_HASH_BATCH = (16384, 4 << 30, 2048)  # The most files and bytes of a task, and the fewest files.


class Donors(NamedTuple):
    """The donors of some images.

    rows:     for each image, a row of `shards` that was made from the same bytes, or −1.
    hashes:   each image's hash, where it is known.
    unfilled: whether the donor's row must be filled in from the file.
    """

    shards: Manifest
    rows: np.ndarray
    hashes: np.ndarray
    unfilled: np.ndarray

    def take(self, which: np.ndarray) -> "Donors":
        return Donors(self.shards, self.rows[which], self.hashes[which], self.unfilled[which])


def as_digests(hashes: np.ndarray) -> np.ndarray:
    """(n, 16) uint8 hashes as (n,) values that sort and compare."""
    return np.ascontiguousarray(hashes).view("S16").reshape(-1)


def _is_profile(record: Mapping[str, Any], profile: Profile) -> bool:
    return record["name"] == profile.name and recorded_profile(record) == profile


def _finished(snapshot: Snapshot) -> Iterator[ShardEntry]:
    named = snapshot.manifest.shards
    yield from named
    others = finished_shards(snapshot.store.files, but={shard.name for shard in named})
    yield from (entry for profile, entry in others if _is_profile(profile, snapshot.profile))


def _member(values: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each value is in a sorted array that is not empty, and where."""
    at = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return ordered[at] == values, at


def donor_shards(snapshot: Snapshot) -> list[Shard]:
    """The shards that can give rows, with those that lack nothing first. A damaged or half deleted one is left out."""
    shards = []
    for entry in _finished(snapshot):
        shard = Shard(snapshot.store.files, entry, snapshot.profile)
        with suppress(DamageError):
            map_arrays([shard], _COLUMNS)
            for name in _COLUMNS:
                shard.array(name)
            shards.append((bool(shard.unfilled().any()), shard))
    return [shard for _, shard in sorted(shards, key=lambda pair: pair[0])]


def _first_run_time(store: Store) -> int:
    """When the store's first run began, in ns, or 0 if its record is gone."""
    record = next((read_record(store, run) for run in run_ids(store)[-1:]), None)
    return int(datetime.fromisoformat(record["started"]).timestamp() * 1e9) if record and not record["base"] else 0


def _older_than_store(store: Store, entries: Entries) -> np.ndarray:
    """Which files are surely those that were indexed under their keys, for rows that do not hold an identity.

    Such a file has not changed since before the store was made. Also no other has its size and time, since renaming a
    folder could have swapped two such files and left their change times alone.
    """
    _, kinds, counts = np.unique(entries.stamps ^ entries.sizes, return_inverse=True, return_counts=True)
    return (entries.identities[:, 2] < _first_run_time(store)) & (counts[kinds] == 1)


def _same_files(store: Store, shards: list[Shard], entries: Entries) -> np.ndarray:
    """For each entry, the first row of the shards with its key, size, stamp, position and identity, or −1."""
    rows, stamps, listed = np.full(len(entries.keys), -1), np.sort(entries.stamps), entries.files
    places, old, first = None, None, 0
    for shard in shards:
        files = shard.array("files")
        alike = np.flatnonzero(_member(files[:, 1], stamps)[0])
        if len(alike):
            places = places or dict(zip(entries.keys, range(len(rows)), strict=True))
            keys, identities = shard.keys.all(), shard.array("identities")[alike]
            at = np.array([places.get(keys[row], -1) for row in alike.tolist()])
            same = same_identity(identities, entries.identities[at])
            if (unknown := ~same & ~identities.any(axis=1)).any():
                old = _older_than_store(store, entries) if old is None else old
                same |= unknown & old[at]
            same &= (at >= 0) & (rows[at] < 0) & (files[alike] == listed[at]).all(axis=1)
            rows[at[same]] = first + alike[same]
        first += shard.entry.rows
    return rows


def hash_all(job: Job, entries: Entries) -> np.ndarray:
    """Each file's hash, as `as_digests` gives it, computed on the workers. It is empty if the file cannot be read."""
    hashes = np.zeros(len(entries.keys), "S16")
    job.stage("hashing", len(hashes))
    tasks = ((group, entries.take(group)) for group in batches(entries.sizes, job.cluster.threads, *_HASH_BATCH))
    for (group, _), found in job.map(partial(hash_files, job.roots), tasks, lambda task: len(task[0])):
        hashes[group] = as_digests(found)
    return hashes


def find_donors(job: Job, snapshot: Snapshot, entries: Entries) -> Donors:
    """Find each image's donor: a row of the very same file, or else one with its hash.

    A file is read and hashed only if some row has its size. A URL never is, since that is one more download.
    """
    shards = donor_shards(snapshot) if entries.keys else []
    rows, hashes = _same_files(snapshot.store, shards, entries), np.zeros(len(entries.keys), "S16")
    unfilled = np.zeros(len(rows), bool)
    if shards:
        donated = np.concatenate([as_digests(shard.array("hashes")) for shard in shards])
        sizes = np.concatenate([shard.array("files")[:, 0] for shard in shards])
        hashes[rows >= 0] = donated[rows[rows >= 0]]
        if len(suspects := np.flatnonzero((rows < 0) & np.isin(entries.sizes, sizes) & ~entries.web)):
            hashes[suspects] = hash_all(job, entries.take(suspects))
            if len(offered := np.flatnonzero(_member(donated, np.sort(hashes[suspects]))[0])):
                offered = offered[np.argsort(donated[offered], kind="stable")]
                known, where = _member(hashes[suspects], donated[offered])
                rows[suspects[known]] = offered[where[known]]
        unfilled = np.concatenate([shard.unfilled() for shard in shards])[rows] & (rows >= 0)
    manifest = Manifest(snapshot.manifest.profile, shards=[shard.entry for shard in shards])
    return Donors(manifest, rows, hashes, unfilled)
