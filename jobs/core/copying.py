"""Writing new shards from the rows of old ones, for moves, relocations, compactions and migrations."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import DamageError
from regionmatch.index.io import Cells
from regionmatch.index.profiles import recorded_profile
from regionmatch.index.sources import Entries
from regionmatch.index.store import Manifest, Rows, Shard, ShardEntry, Snapshot, Store, listed_columns, write_shard
from regionmatch.jobs.core.job import Job
from regionmatch.jobs.core.pieces import Piece, pieces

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


def copy_shard(
    store: Store,
    run: str,
    donors: Manifest,
    rows: np.ndarray,
    renaming: Renaming | None = None,
    fill: Fill | None = None,
    supplied: Supplied | None = None,
) -> tuple[ShardEntry | None, np.ndarray]:
    """Write some rows of `donors` as one new shard, in this process. Return it, and which of the rows are in it.

    With a `renaming`, the rows of a damaged shard are left out, and `fill` is applied. Without one, damage raises.
    The rows keep their attributes, unless others are `supplied`.
    """
    profile, starts = recorded_profile(donors.profile), donors.starts()
    numbers, taken, places = starts.searchsorted(rows, "right") - 1, [], []
    for number in np.unique(numbers).tolist():
        own = np.flatnonzero(numbers == number)
        try:
            taken.append(Shard(store.files, donors.shards[number], profile).rows().take(rows[own] - starts[number]))
            places.append(own)
        except DamageError:
            if not renaming:
                raise
    copied = np.zeros(len(rows), bool)
    if not taken:
        return None, copied
    joined, which = Rows.join(taken), np.concatenate(places)
    taken.clear()
    if renaming := renaming and renaming.take(which):
        listed = listed_columns(*renaming)
        ids = np.where(listed["ids"] == "", joined.columns["table_ids"], listed["ids"])
        joined = joined.filled(listed | {"ids": ids})
    if supplied:
        joined = supplied.take(which).applied(joined)
    if renaming and fill:
        joined, kept = fill(joined, renaming.entries)
        joined, which = joined.take(np.flatnonzero(kept)), which[kept]
    copied[which] = True
    return write_shard(store.files, run, profile, joined) if len(which) else None, copied


def _merge(run: str, piece: Piece) -> ShardEntry | None:
    return copy_shard(piece.shelf.store, run, piece.shelf.manifest, piece.open()[1])[0]


def merge_shards(job: Job, donors: Manifest) -> list[ShardEntry]:
    """Copy all the images of `donors` into as few shards as will hold them, on the workers."""
    job.stage("copying", donors.images)
    tasks = pieces(Snapshot(job.store, donors), SHARD_ROWS)
    return [shard for shard in job.results(partial(_merge, job.run.id), tasks, len) if shard]
