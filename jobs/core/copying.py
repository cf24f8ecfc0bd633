"""Writing new shards from the rows of old ones, for moves, relocations, compactions and migrations."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import DamageError
from regionmatch.index.io import Cells
from regionmatch.index.profiles import Profile, recorded_profile
from regionmatch.index.sources import Entries
from regionmatch.index.store import Manifest, Rows, Shard, ShardEntry, Store, listed_columns, write_shard
from regionmatch.jobs.core.job import Job

SHARD_ROWS = 32768
"""The most rows of a shard that is made by copying."""

Fill = Callable[[Rows, Entries], tuple[Rows, np.ndarray]]
"""Fills in what some rows lack, from their files. It also gives (rows,) bool: the rows that may be kept."""


class Renaming(NamedTuple):
    """The entries and the sources that copied rows get, in place of their own."""

    entries: Entries
    sources: list[str]

    def take(self, which: np.ndarray) -> "Renaming":
        return Renaming(self.entries.take(which), [self.sources[at] for at in which.tolist()])


class Supplied(NamedTuple):
    """What users gave for some images: all their attributes, and their values in some columns, such as `ids`."""

    attributes: Mapping[str, Cells]
    columns: Mapping[str, np.ndarray]

    def take(self, which: np.ndarray) -> "Supplied":
        attributes = {name: cells.take(which) for name, cells in self.attributes.items()}
        return Supplied(attributes, {name: values[which] for name, values in self.columns.items()})

    def applied(self, rows: Rows) -> Rows:
        missing = {name: lacks for name, lacks in rows.missing.items() if name not in self.columns}
        return Rows(rows.signatures, {**rows.columns, **self.columns}, missing).with_attributes(self.attributes)


class _Task(NamedTuple):
    """The rows for one new shard. `places` gives their positions among all the rows that are copied."""

    parts: list[tuple[ShardEntry, np.ndarray]]
    places: np.ndarray
    renaming: Renaming | None
    supplied: Supplied | None


def _copy_shard(
    store: Store, run: str, profile: Profile, fill: Fill | None, task: _Task
) -> tuple[ShardEntry | None, np.ndarray]:
    """The new shard, and which of the task's rows are in it."""
    taken, readable = [], []
    for entry, chosen in task.parts:
        try:
            taken.append(Shard(store.files, entry, profile).rows().take(chosen))
            readable.append(np.ones(len(chosen), bool))
        except DamageError:
            if not task.renaming:
                raise
            readable.append(np.zeros(len(chosen), bool))
    copied = np.concatenate(readable)
    if not taken:
        return None, copied
    rows = Rows.join(taken)
    renaming = task.renaming and task.renaming.take(np.flatnonzero(copied))
    if renaming:
        listed = listed_columns(*renaming)
        rows = rows.filled(listed | {"ids": np.where(listed["ids"] == "", rows.columns["table_ids"], listed["ids"])})
    if task.supplied:
        rows = task.supplied.take(np.flatnonzero(copied)).applied(rows)
    if renaming and fill:
        rows, kept = fill(rows, renaming.entries)
        rows, copied[copied] = rows.take(np.flatnonzero(kept)), kept
    return write_shard(store.files, run, profile, rows) if copied.any() else None, copied


def _tasks(
    donors: Manifest, rows: np.ndarray, renaming: Renaming | None, supplied: Supplied | None, count: int
) -> Iterator[_Task]:
    starts = donors.starts()
    for places in np.array_split(np.argsort(rows, kind="stable"), count):
        numbers, firsts = np.unique(np.searchsorted(starts, rows[places], "right") - 1, return_index=True)
        groups = zip(numbers, np.split(rows[places], firsts[1:]), strict=True)
        parts = [(donors.shards[number], group - starts[number]) for number, group in groups]
        yield _Task(parts, places, renaming and renaming.take(places), supplied and supplied.take(places))


def copy_rows(
    job: Job,
    donors: Manifest,
    rows: np.ndarray,
    renaming: Renaming | None = None,
    fill: Fill | None = None,
    shard_rows: int = SHARD_ROWS,
    supplied: Supplied | None = None,
) -> tuple[list[ShardEntry], np.ndarray]:
    """Copy rows of `donors` into new shards, on the workers. Return the shards, and which rows were copied.

    With a `renaming`, the rows of a damaged shard are left out, and `fill` is applied. Without one, damage raises.
    The rows keep their attributes, unless others are `supplied`.
    """
    shards, copied = [], np.zeros(len(rows), bool)
    if len(rows):
        job.stage("filling" if fill else "copying", len(rows))
        work = partial(_copy_shard, job.store, job.run.id, recorded_profile(donors.profile), fill)
        tasks = _tasks(donors, rows, renaming, supplied, -(-len(rows) // shard_rows))
        reads = (lambda task: task.renaming.entries.keys) if fill else None
        for task, (shard, done) in job.map(work, tasks, lambda task: len(task.places), reads=reads):
            copied[task.places] = done
            shards += [shard] if shard else []
    return shards, copied
