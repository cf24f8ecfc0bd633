"""Finding signatures that exist already.

Every finished shard in the store is a donor: those of the newest version with their removed rows, those that a
compaction replaced, and those of runs that died or lost a race. So a move, a copy, a touch, an image that comes back
and a resumed run are all one thing: a row is copied, and nothing is decoded.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import DamageError
from regionmatch.index.profiles import Profile, recorded_profile
from regionmatch.index.sources import Entries, Roots
from regionmatch.index.store import Manifest, Shard, ShardEntry, Snapshot, finished_shards, map_arrays
from regionmatch.jobs.core import Job
from regionmatch.jobs.indexing.encoding import hash_files
from regionmatch.jobs.indexing.plan import batches

_COLUMNS = ("files", "hashes", "keys")
_HASH_BATCH = (16384, 4 << 30, 2048)  # The most files and bytes of a task, and the fewest files.


class Donors(NamedTuple):
    """For each of some images, a row of `shards` with the same bytes, or −1, and their hash where it is known."""

    shards: Manifest
    rows: np.ndarray
    hashes: np.ndarray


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


def _shards(snapshot: Snapshot) -> Iterator[Shard]:
    """The donors, the newest version's first. One that is damaged or half deleted is left out."""
    for entry in _finished(snapshot):
        shard = Shard(snapshot.store.files, entry, snapshot.profile)
        with suppress(DamageError):
            map_arrays([shard], _COLUMNS)
            for name in _COLUMNS:
                shard.array(name)
            yield shard


def _same_files(shards: list[Shard], entries: Entries) -> np.ndarray:
    """For each entry, the first row of the shards that has its key, size, stamp and position, or −1."""
    rows, stamps = np.full(len(entries.keys), -1), np.sort(entries.stamps)
    places, first = None, 0
    for shard in shards:
        files = shard.array("files")
        alike = np.flatnonzero(_member(files[:, 1], stamps)[0])
        if len(alike):
            places = places or dict(zip(entries.keys, range(len(rows)), strict=True))
            keys = shard.keys.all()
            at = np.array([places.get(keys[row], -1) for row in alike.tolist()])
            facts = np.column_stack([column[at] for column in entries[2:]])
            same = (at >= 0) & (rows[at] < 0) & (files[alike] == facts).all(axis=1)
            rows[at[same]] = first + alike[same]
        first += shard.entry.rows
    return rows


def _hashed(job: Job, entries: Entries, roots: Roots) -> np.ndarray:
    hashes = np.zeros(len(entries.keys), "S16")
    job.stage("hashing", len(hashes))
    tasks = ((group, entries.take(group)) for group in batches(entries.sizes, job.cluster.threads, *_HASH_BATCH))
    for (group, _), found in job.map(partial(hash_files, roots), tasks, lambda task: len(task[0])):
        hashes[group] = as_digests(found)
    return hashes


def find_donors(job: Job, snapshot: Snapshot, entries: Entries, roots: Roots) -> Donors:
    """Match images by key, size and stamp, and then, where some donor has their size, by reading and hashing them."""
    shards = list(_shards(snapshot)) if entries.keys else []
    rows, hashes = _same_files(shards, entries), np.zeros(len(entries.keys), "S16")
    if shards:
        donated = np.concatenate([as_digests(shard.array("hashes")) for shard in shards])
        sizes = np.concatenate([shard.array("files")[:, 0] for shard in shards])
        hashes[rows >= 0] = donated[rows[rows >= 0]]
        if len(suspects := np.flatnonzero((rows < 0) & np.isin(entries.sizes, sizes))):
            hashes[suspects] = _hashed(job, entries.take(suspects), roots)
            if len(offered := np.flatnonzero(_member(donated, np.sort(hashes[suspects]))[0])):
                offered = offered[np.argsort(donated[offered], kind="stable")]
                known, where = _member(hashes[suspects], donated[offered])
                rows[suspects[known]] = offered[where[known]]
    return Donors(Manifest(snapshot.manifest.profile, shards=[shard.entry for shard in shards]), rows, hashes)
