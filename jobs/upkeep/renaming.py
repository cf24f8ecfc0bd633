"""Renaming and removing stored images by a rule, a few shards at a time, on the workers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.store import Manifest, ShardEntry, damage
from regionmatch.jobs.core import SHARD_ROWS, Job, Renaming, Shelf, copy_shard
from regionmatch.jobs.indexing import Inventory, stored_images

Rule = Callable[[Inventory], tuple[Inventory, Inventory]]
"""Of some images, gives those to remove, and those to write again, with their new keys, ids and sources."""


class Outcome(NamedTuple):
    """What stays of some shards, and the new ones. `owners` are the sources of the renamed images."""

    old: list[ShardEntry]
    new: list[ShardEntry]
    removed: int
    renamed: int
    owners: set[str]


def _apply(run: str, rule: Rule, shelf: Shelf) -> Outcome:
    gone, renamed = rule(stored_images(shelf.open()))
    store, batch = shelf.store, shelf.manifest
    shard, copied = copy_shard(store, run, batch, renamed.rows, Renaming(renamed.entries, renamed.sources))
    if not copied.all():
        damaged = batch.shards[np.searchsorted(batch.starts(), renamed.rows[~copied][0], "right") - 1]
        raise damage(damaged.folder, "is damaged")
    old = batch.without(np.concatenate([renamed.rows, gone.rows])).shards
    return Outcome(old, [shard] if shard else [], gone.number, renamed.number, set(renamed.sources))


def rewritten(job: Job, base: Manifest, rule: Rule) -> tuple[Manifest, Outcome]:
    """The base after a rule has been applied to all its images, and the sum of what that did."""
    job.stage("copying", base.images)
    work, shelves = partial(_apply, job.run.id, rule), Shelf.of(job.store, base).groups(SHARD_ROWS)
    small = job.is_small(base.images)
    done = list(map(work, shelves) if small else job.results(work, shelves, lambda it: it.images))
    old, new = [shard for it in done for shard in it.old], [shard for it in done for shard in it.new]
    counts = sum(it.removed for it in done), sum(it.renamed for it in done)
    return replace(base, shards=old + new), Outcome(old, new, *counts, set().union(*(it.owners for it in done)))
