"""Bringing the prefilter up to date with a draft version's shards."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regionmatch.index.store import (
    FEWEST_IMAGES,
    PREFILTER_REVISION,
    File,
    IndexFile,
    Manifest,
    PrefilterEntry,
    ShardEntry,
    Snapshot,
    unique_name,
)
from regionmatch.jobs.core.job import Job

if TYPE_CHECKING:
    from regionmatch.index.prefilter import Model

_TASK_ROWS = 32768
_TIDY_ROWS = 8192  # Tidying adds a few rows at a time, and would otherwise leave many small files to search.


def _write(snapshot: Snapshot, run: str, ending: str, data: bytes) -> File:
    file = File.of(f"prefilter/{unique_name(run)}.{ending}", data)
    snapshot.store.files.write({file.name: data})
    return file


def _train(run: str, snapshot: Snapshot) -> File:
    from regionmatch.index.prefilter import Model

    return _write(snapshot, run, "npz", Model.train(snapshot).dump())


def _model(snapshot: Snapshot, file: File) -> "Model":
    from regionmatch.index.prefilter import Model

    return Model.load(file, snapshot.store.files.map([file])[0])


def _embed(snapshot: Snapshot, model: File, rows: np.ndarray) -> np.ndarray:
    return _model(snapshot, model).codes(snapshot, rows)


def _make_part(job: Job, draft: Manifest, model: File, shards: Sequence[ShardEntry]) -> IndexFile:
    snapshot = Snapshot(job.store, Manifest(draft.profile, shards=list(shards)))
    job.stage("embedding", snapshot.images)
    count = max(-(-snapshot.images // _TASK_ROWS), min(job.cluster.threads, -(-snapshot.images // 4096)))
    tasks = np.array_split(snapshot.rows, count)
    pieces = {int(rows[0]): data for rows, data in job.map(partial(_embed, snapshot, model), tasks, len)}
    data = _model(snapshot, model).part(np.concatenate([pieces.pop(first) for first in sorted(pieces)]), snapshot.rows)
    return IndexFile(_write(snapshot, job.run.id, "faiss", data), {shard.name: shard.rows for shard in shards})


def kept_parts(parts: Sequence[IndexFile], shards: Sequence[ShardEntry], fewest: int = 0) -> list[IndexFile]:
    """Return the prefilter's index files to keep. The rows of the others go into one new file.

    A file is dropped once a third of its rows have been removed. The smallest files are dropped too, until each has
    four times the rows of the new one, and at least `fewest`. That keeps the files few.
    """
    images = {shard.name: shard.images for shard in shards}

    def live(part: IndexFile) -> int:
        return sum(images.get(name, 0) for name in part.shards)

    kept = sorted((part for part in parts if 3 * live(part) > 2 * sum(part.shards.values())), key=live, reverse=True)
    while kept and (new := sum(images.values()) - sum(map(live, kept))) and live(kept[-1]) < max(4 * new, fewest):
        kept.pop()
    return kept


def _covering(job: Job, draft: Manifest, entry: PrefilterEntry) -> PrefilterEntry:
    """The entry with index files that hold every shard of the draft."""
    parts = kept_parts(entry.parts, draft.shards, _TIDY_ROWS * job.tidies)
    covered = {name for part in parts for name in part.shards}
    if fresh := [shard for shard in draft.shards if shard.name not in covered]:
        parts.append(_make_part(job, draft, entry.model, fresh))
    return replace(entry, parts=parts)


def _trained(job: Job, draft: Manifest) -> PrefilterEntry:
    job.stage("training", 1, "models")
    snapshot = Snapshot(job.store, replace(draft, prefilter=None))
    [(_, model)] = job.map(partial(_train, job.run.id), [snapshot], lambda _: 1)
    return _covering(job, draft, PrefilterEntry(model, [], draft.images, revision=PREFILTER_REVISION))


def _is_outgrown(entry: PrefilterEntry, images: int) -> bool:
    return entry.revision != PREFILTER_REVISION or entry.added > entry.trained_on / 2 or images < entry.trained_on / 4


def with_prefilter(job: Job, draft: Manifest) -> Manifest:
    """The draft with a prefilter of all its images. The model is kept, unless it is outgrown or fails its check."""
    entry = draft.prefilter
    if draft.images < FEWEST_IMAGES:
        return replace(draft, prefilter=None)

    from regionmatch.jobs.core.recall import kept_up, tuned  # A small store need not load faiss.

    if entry and not _is_outgrown(entry, draft.images) and (kept := kept_up(job, draft, _covering(job, draft, entry))):
        return replace(draft, prefilter=kept)
    return replace(draft, prefilter=tuned(job, draft, _trained(job, draft), entry.added if entry else 0))
