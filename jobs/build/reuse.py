"""Finding signatures that exist already.

Every finished shard in the store is a donor: those of the newest version with their removed rows, those that a
compaction replaced, and those of runs that died or lost a race. So a move, a copy, a touch, an image that comes back
and a resumed run are all one thing: a row is copied, and nothing is decoded.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import DamageError
from regionmatch.index.sources.entries import Entries
from regionmatch.index.sources.locations import Roots
from regionmatch.index.store.manifest import Manifest, ShardEntry
from regionmatch.index.store.shard import Shard
from regionmatch.index.store.snapshot import Snapshot
from regionmatch.index.store.writer import finished_shard
from regionmatch.jobs.build.encoding import hash_files
from regionmatch.jobs.build.plan import batches
from regionmatch.jobs.job import Job


class Donors(NamedTuple):
    """For each of some images, a row of `shards` with the same bytes, or −1, and their hash where it is known."""

    shards: Manifest
    rows: np.ndarray
    hashes: np.ndarray


def as_digests(hashes: np.ndarray) -> np.ndarray:
    """(n, 16) uint8 hashes as (n,) values that sort and compare."""
    return np.ascontiguousarray(hashes).view("S16").reshape(-1)


def _finished(snapshot: Snapshot) -> Iterator[ShardEntry]:
    yield from snapshot.manifest.shards
    for name in sorted(set(snapshot.store.files.names("shards")) - {shard.name for shard in snapshot.manifest.shards}):
        with suppress(DamageError):
            if entry := finished_shard(snapshot.store.files, name, snapshot.profile):
                yield entry


def _member(values: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each value is in a sorted array that is not empty, and where."""
    at = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return ordered[at] == values, at


def find_donors(job: Job, snapshot: Snapshot, entries: Entries, roots: Roots) -> Donors:
    """Match images by key, size and stamp, and then, where some donor has their size, by reading and hashing them."""
    count = len(entries.keys)
    rows, hashes = np.full(count, -1), np.zeros(count, "S16")
    shards: list[ShardEntry] = []
    sizes, digests = [np.arange(0)], [np.zeros(0, "S16")]
    places, stamps, first = None, np.sort(entries.stamps), 0
    for entry in _finished(snapshot) if count else ():
        with suppress(DamageError):  # It may be half deleted.
            shard = Shard(snapshot.store.files, entry, snapshot.profile)
            files, digest = shard.array("files"), as_digests(shard.array("hashes"))
            alike = np.flatnonzero(_member(files[:, 1], stamps)[0])
            keys = shard.keys.all() if len(alike) else []
            shards.append(entry)
            sizes.append(files[:, 0])
            digests.append(digest)
            for row, facts in zip(alike.tolist(), files[alike].tolist(), strict=True):
                places = places or dict(zip(entries.keys, range(count), strict=True))
                at = places.get(keys[row])
                if at is not None and facts == [entries.sizes[at], entries.stamps[at], entries.positions[at]]:
                    rows[at], hashes[at] = first + row, digest[row]
            first += entry.rows

    suspects = np.flatnonzero((rows < 0) & np.isin(entries.sizes, np.concatenate(sizes)))
    if len(suspects):
        job.stage("hashing", len(suspects))
        groups = (
            suspects[batch] for batch in batches(entries.sizes[suspects], job.cluster.threads, 16384, 4 << 30, 2048)
        )
        tasks = ((group, entries.take(group)) for group in groups)
        for (group, _), found in job.map(partial(hash_files, roots), tasks, lambda task: len(task[0])):
            hashes[group] = as_digests(found)
        suspects = suspects[np.argsort(hashes[suspects])]
        wanted, donated = hashes[suspects], np.concatenate(digests)
        offered = np.flatnonzero(_member(donated, wanted)[0])
        if len(offered):
            offered = offered[np.argsort(donated[offered], kind="stable")]
            known, where = _member(wanted, donated[offered])
            rows[suspects[known]] = offered[where[known]]
    return Donors(Manifest(snapshot.manifest.profile, shards=shards), rows, hashes)
