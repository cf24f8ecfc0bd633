"""Publishing a change as the next version, however many other runs are doing the same."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.store import FORMAT, Manifest, ShardEntry
from regionmatch.jobs.core.copying import SHARD_ROWS, copy_rows
from regionmatch.jobs.core.job import Job
from regionmatch.jobs.core.prefilter import with_prefilter

Draft = TypeVar("Draft", bound=Manifest | None)

_RACES = 50
_SMALL_ROWS = SHARD_ROWS // 16
_MANY_SMALL = 32


def to_merge(shards: list[ShardEntry], eager: bool) -> list[ShardEntry]:
    """Return the shards to merge into full ones.

    With `eager`, those are all that have a removed row or are under half full. Otherwise they are the small ones and
    those that are a third removed, and only once there are enough of them to be worth the work.
    """
    if eager:
        chosen = [shard for shard in shards if shard.removed or shard.rows < SHARD_ROWS // 2]
        return chosen if len(chosen) > 1 or any(shard.removed for shard in chosen) else []
    small = [shard for shard in shards if shard.rows < _SMALL_ROWS]
    hollow = [shard for shard in shards if 3 * shard.images < 2 * shard.rows]
    dead = sum(shard.rows - shard.images for shard in hollow)
    if len(small) > _MANY_SMALL or dead > max(_SMALL_ROWS, sum(shard.rows for shard in shards) // 10):
        return list({shard.name: shard for shard in small + hollow}.values())
    return []


def merged(job: Job, draft: Manifest, eager: bool) -> Manifest:
    """The draft with the shards of `to_merge` replaced by full ones."""
    chosen = to_merge(draft.shards, eager)
    if not chosen:
        return draft
    rows = np.flatnonzero(np.concatenate([shard.live() for shard in chosen]))
    shards, _ = copy_rows(job, Manifest(draft.profile, shards=chosen), rows)
    names = {shard.name for shard in chosen}
    return replace(draft, shards=[shard for shard in draft.shards if shard.name not in names] + shards)


def publish_draft(job: Job, draft: Manifest) -> Manifest | None:
    """Publish a draft as the next version, in this release's format. Return None if another run took that number."""
    draft = merged(job, draft, eager=False)
    try:
        draft = with_prefilter(job, draft)
    except DamageError:
        if not draft.prefilter:
            raise
        draft = with_prefilter(job, replace(draft, prefilter=None))  # It is derived, so damage to it loses nothing.
    draft = replace(draft, version=draft.version + 1, run=job.run.id, format=FORMAT)
    job.stage("publishing")
    job.run.record["progress"] = job.run.record["progress"] | {"version": draft.version}
    job.run.save()  # Sweeps now spare the run's files until that version exists, however long the run is frozen.
    job.run.renew()
    if not job.store.publish(draft):
        return None
    job.run.record["published"] = draft.version
    return draft


def publish(job: Job, change: Callable[[Manifest | None], Draft]) -> Draft:
    """Apply `change` to the newest version, and publish the result. Start again after a lost race.

    Nothing is published if nothing changed, unless the store has an old format and the job has begun to write.
    """
    for _ in range(_RACES):
        base = job.store.newest()
        draft = change(base)
        if draft is None or (draft == base and (draft.format == FORMAT or not job.run.begun)):
            return draft
        if job.store.version() == draft.version and (published := publish_draft(job, draft)):
            return cast(Draft, published)
    raise StoreError(f"other runs published first {_RACES} times; run again when the store is quieter")
