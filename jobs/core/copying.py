"""Writing new shards from the rows of old ones. Moves, relocations and compactions are all this."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import DamageError
from regionmatch.index.profiles import Profile, recorded_profile
from regionmatch.index.sources import Entries
from regionmatch.index.store import Manifest, Rows, Shard, ShardEntry, Store, write_shard
from regionmatch.jobs.core.job import Job

SHARD_ROWS = 32768
"""The most rows of a shard that is made by copying."""

Names = tuple[Entries, list[str]]


class Copy(NamedTuple):
    """Rows to take from shards, their places among all that are copied, and any new entries and sources for them."""

    parts: list[tuple[ShardEntry, np.ndarray]]
    places: np.ndarray
    names: Names | None


def _copy_shard(store: Store, run: str, profile: Profile, task: Copy) -> tuple[ShardEntry | None, np.ndarray]:
    """The new shard, and which of the task's rows are in it: a donor that is damaged or gone gives none."""
    taken, copied = [], []
    for entry, rows in task.parts:
        try:
            taken.append(Shard(store.files, entry, profile).rows().take(rows))
            copied.append(np.ones(len(rows), bool))
        except DamageError:
            if not task.names:
                raise
            copied.append(np.zeros(len(rows), bool))
    done = np.concatenate(copied)
    if not taken:
        return None, done
    joined = Rows.join(taken)
    if task.names:
        entries, sources = task.names
        joined = joined._replace(entries=entries.take(done), sources=np.array(sources, object)[done].tolist())
    return write_shard(store.files, run, profile, joined), done


def _tasks(donors: Manifest, rows: np.ndarray, names: Names | None) -> Iterator[Copy]:
    starts = donors.starts()
    for places in np.array_split(np.argsort(rows, kind="stable"), -(-len(rows) // SHARD_ROWS)):
        numbers, firsts = np.unique(np.searchsorted(starts, rows[places], "right") - 1, return_index=True)
        groups = zip(numbers, np.split(rows[places], firsts[1:]), strict=True)
        parts = [(donors.shards[number], group - starts[number]) for number, group in groups]
        yield Copy(parts, places, names and (names[0].take(places), [names[1][at] for at in places.tolist()]))


def copy_rows(
    job: Job, donors: Manifest, rows: np.ndarray, names: Names | None = None
) -> tuple[list[ShardEntry], np.ndarray]:
    """Copy rows of `donors` into new shards, on the workers, and say which were copied.

    With `names`, the copies get those entries and sources, and a damaged donor is passed over. Without, it is an error.
    """
    shards, copied = [], np.zeros(len(rows), bool)
    if len(rows):
        job.stage("copying", len(rows))
        work = partial(_copy_shard, job.store, job.run.id, recorded_profile(donors.profile))
        for task, (shard, done) in job.map(work, _tasks(donors, rows, names), lambda task: len(task.places)):
            copied[task.places] = done
            shards += [shard] if shard else []
    return shards, copied
