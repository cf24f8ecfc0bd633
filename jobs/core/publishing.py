"""Publishing a change as the next version, however many other runs are doing the same."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar, cast

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.store import FORMAT, Manifest, Precedence, ShardEntry
from regionmatch.jobs.core.copying import SHARD_ROWS, merge_shards
from regionmatch.jobs.core.job import Job
from regionmatch.jobs.core.prefilter import with_prefilter
from regionmatch.jobs.core.rebasing import Rebase

Draft = TypeVar("Draft", bound=Manifest | None)

RACES = 50
"""How many races for a version's number may be lost before giving up."""
_MANY_UNCOVERED = 512  # Uploads that came during a job. Every search scores them all, until the prefilter has them.
_SMALL_ROWS = SHARD_ROWS // 16
_MANY_SMALL = 32


def to_merge(shards: list[ShardEntry], eager: bool) -> list[ShardEntry]:
    """Return the shards to merge into full ones.

    With `eager`, those are all that have a removed row, are under half full or are packs. Otherwise they are the
    small ones and those that are a third removed, and only once there are enough of them to be worth the work.
    """
    if eager:
        chosen = [shard for shard in shards if shard.removed or shard.pack or shard.rows < SHARD_ROWS // 2]
        return chosen if len(chosen) > 1 or any(shard.removed or shard.pack for shard in chosen) else []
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
    shards = merge_shards(job, Manifest(draft.profile, shards=chosen))
    names = {shard.name for shard in chosen}
    return replace(draft, shards=[shard for shard in draft.shards if shard.name not in names] + shards)


def _with_sound_prefilter(job: Job, draft: Manifest) -> Manifest:
    try:
        return with_prefilter(job, draft)
    except DamageError:
        if not draft.prefilter:
            raise
        return with_prefilter(job, replace(draft, prefilter=None))  # It is derived, so damage to it loses nothing.


def _try_to_publish(job: Job, draft: Manifest) -> Manifest | None:
    draft = draft.next(job.run.id, draft.since_job + 1 if job.tidies else 0)
    job.stage("publishing")
    job.run.record["progress"] = job.run.record["progress"] | {"version": draft.version}
    job.run.save()  # Sweeps now spare the run's files until that version exists, however long the run is frozen.
    job.run.renew()
    if not job.store.publish(draft):
        return None
    job.run.record["published"] = draft.version
    return draft


def publish_draft(job: Job, draft: Manifest, base: Manifest | None = None) -> Manifest | None:
    """Publish a draft as the next version, in this release's format. Return None if another run took that number.

    Given the `base` that it was made from, the draft is carried over any versions that only changed the uploads.
    """
    draft = _with_sound_prefilter(job, draft if job.tidies else merged(job, draft, eager=False))
    if base is None:
        return _try_to_publish(job, draft)
    rebase = Rebase(job, base)
    if job.store.version() > base.version:
        if not (carried := rebase.onto_newest(draft)):
            return None
        draft = _with_sound_prefilter(job, carried) if carried.uncovered > _MANY_UNCOVERED else carried
    with Precedence(job.store) as turn:
        for _ in range(RACES):
            if published := _try_to_publish(job, draft):
                return published
            if job.store.has_job_after(draft.version):
                break
            turn.ask()
            if not (carried := rebase.onto_newest(draft)):
                break
            draft = carried
    return None


def publish(job: Job, change: Callable[[Manifest | None], Draft]) -> Draft:
    """Apply `change` to the newest version, and publish the result. Start again if another job was first.

    Nothing is published if nothing changed, unless the store has an old format and the job has begun to write.
    """
    for _ in range(RACES):
        base = job.store.newest()
        draft = change(base)
        if draft is None or (draft == base and (draft.format == FORMAT or not job.run.begun)):
            return draft
        if job.store.has_job_after(draft.version):
            continue
        if published := publish_draft(job, draft, base or Manifest(draft.profile)):
            return cast(Draft, published)
    raise StoreError(f"other runs published first {RACES} times; run again when the store is quieter")
