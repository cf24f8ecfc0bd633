"""Choosing a job's images by their attributes, on a worker. The job holds the choice as compressed bitmaps."""

from dataclasses import replace
from functools import partial

import numpy as np

from regionmatch.index.query import Condition, meeting, why_unmet
from regionmatch.index.store import Manifest, Snapshot
from regionmatch.jobs.core.job import Job


def _bitmaps(snapshot: Snapshot, conditions: tuple[Condition, ...]) -> tuple[list[str], str]:
    whole = snapshot.reopened()
    kept = np.zeros(len(whole.live), bool)
    kept[meeting(whole, conditions).rows] = True
    return [shard.removed for shard in whole.manifest.only(kept)], why_unmet(whole, conditions)


def narrowed(job: Job, snapshot: Snapshot, conditions: tuple[Condition, ...]) -> tuple[Snapshot, str]:
    """The snapshot without the images that fail a condition, and why none is left, or "". Rows keep their numbers."""
    if not conditions:
        return snapshot, ""
    bitmaps, note = job.call(partial(_bitmaps, snapshot, conditions), snapshot.images)
    shards = [replace(shard, removed=bitmap) for shard, bitmap in zip(snapshot.manifest.shards, bitmaps, strict=True)]
    return Snapshot(snapshot.store, Manifest(snapshot.manifest.profile, shards=shards), snapshot.roots), note
