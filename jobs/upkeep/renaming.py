"""Renaming and removing stored images by a rule, a few shards at a time, on the workers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.store import Manifest, ShardEntry, Snapshot, Store, damage
from regionmatch.jobs.core import SHARD_ROWS, Job, Renaming, copy_shard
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


def _batches(base: Manifest) -> Iterator[Manifest]:
    """Runs of whole shards, each with no more images than one new shard may hold, or else with one shard."""
    batch: list[ShardEntry] = []
    images = 0
    for shard in base.shards:
        if batch and images + shard.images > SHARD_ROWS:
            yield Manifest(base.profile, shards=batch)
            batch, images = [], 0
        batch.append(shard)
        images += shard.images
    if batch:
        yield Manifest(base.profile, shards=batch)


def _apply(store: Store, run: str, rule: Rule, batch: Manifest) -> Outcome:
    gone, renamed = rule(stored_images(Snapshot(store, batch)))
    shard, copied = copy_shard(store, run, batch, renamed.rows, Renaming(renamed.entries, renamed.sources))
    if not copied.all():
        damaged = batch.shards[np.searchsorted(batch.starts(), renamed.rows[~copied][0], "right") - 1]
        raise damage(damaged.folder, "is damaged")
    old = batch.without(np.concatenate([renamed.rows, gone.rows])).shards
    return Outcome(old, [shard] if shard else [], gone.number, renamed.number, set(renamed.sources))


def rewritten(job: Job, base: Manifest, rule: Rule) -> tuple[Manifest, Outcome]:
    """The base after a rule has been applied to all its images, and the sum of what that did."""
    job.stage("copying", base.images)
    work = partial(_apply, job.store, job.run.id, rule)
    small = job.is_small(base.images)
    done = list(map(work, _batches(base)) if small else job.results(work, _batches(base), lambda it: it.images))
    old, new = [shard for it in done for shard in it.old], [shard for it in done for shard in it.new]
    counts = sum(it.removed for it in done), sum(it.renamed for it in done)
    return replace(base, shards=old + new), Outcome(old, new, *counts, set().union(*(it.owners for it in done)))
