"""Bringing the prefilter up to date with a draft version's shards."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from operator import itemgetter
from typing import TYPE_CHECKING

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
from regionmatch.jobs.core.pieces import Piece, pieces
from regionmatch.jobs.core.scratch import Part, Scratch

if TYPE_CHECKING:
    from regionmatch.index.prefilter import Model

_TASK_ROWS = 4096, 32768
_FILE_ROWS = 1 << 20  # Filling an index file takes about 150 bytes of memory for each.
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


def _embed(scratch: Scratch, model: File, task: tuple[int, Piece]) -> Part:
    snapshot, rows = task[1].open()
    return scratch.put(_model(snapshot, model).codes(snapshot, rows).tobytes())


def _fill(run: str, model: File, task: tuple[Snapshot, list[Part]]) -> IndexFile:
    snapshot, codes = task
    data = _model(snapshot, model).part((it.map() for it in codes), snapshot.rows)
    for it in codes:
        it.discard()
    return IndexFile(_write(snapshot, run, "faiss", data), {it.name: it.rows for it in snapshot.manifest.shards})


def _by_file(shards: Sequence[ShardEntry]) -> list[list[ShardEntry]]:
    """Some shards in runs of about equal rows. A run passes `_FILE_ROWS` by less than a shard."""
    *firsts, rows = accumulate((shard.rows for shard in shards), initial=0)
    files = -(-rows // _FILE_ROWS)
    runs = groupby(zip(firsts, shards, strict=True), lambda it: it[0] * files // rows)
    return [[shard for _, shard in run] for _, run in runs]


def _make_parts(job: Job, draft: Manifest, model: File, shards: Sequence[ShardEntry]) -> list[IndexFile]:
    """Index files of some shards. Workers embed the images, and then each file is filled by one of them."""
    snapshots = [Snapshot(job.store, Manifest(draft.profile, shards=run)) for run in _by_file(shards)]
    job.stage("embedding", images := sum(snapshot.images for snapshot in snapshots))
    most = min(_TASK_ROWS[1], max(_TASK_ROWS[0], -(-images // job.cluster.threads)))
    tasks = ((number, piece) for number, snapshot in enumerate(snapshots) for piece in pieces(snapshot, most))
    done = job.map(partial(_embed, job.scratch, model), tasks, lambda task: len(task[1]))
    codes = {(number, piece.span.start): part for (number, piece), part in done}
    by_file = groupby(sorted(codes), itemgetter(0))
    fills = [(snapshots[number], [codes[key] for key in keys]) for number, keys in by_file]
    files = [file for _, file in job.map(partial(_fill, job.run.id, model), fills, lambda _: 0)]
    return sorted(files, key=lambda file: list(file.shards))


def kept_parts(parts: Sequence[IndexFile], shards: Sequence[ShardEntry], fewest: int = 0) -> list[IndexFile]:
    """Return the prefilter's index files to keep. The rows of the others go into new files.

    A file is dropped once a third of its rows have been removed. The smallest files are dropped too, until each has
    four times the new rows and at least `fewest`, or is half full. That keeps the files few.
    """
    images = {shard.name: shard.images for shard in shards}

    def live(part: IndexFile) -> int:
        return sum(images.get(name, 0) for name in part.shards)

    kept = sorted((part for part in parts if 3 * live(part) > 2 * sum(part.shards.values())), key=live, reverse=True)
    while kept and (new := sum(images.values()) - sum(map(live, kept))):
        if live(kept[-1]) >= min(max(4 * new, fewest), _FILE_ROWS // 2):
            break
        kept.pop()
    return kept


def _covering(job: Job, draft: Manifest, entry: PrefilterEntry) -> PrefilterEntry:
    """The entry with index files that hold every shard of the draft."""
    parts = kept_parts(entry.parts, draft.shards, _TIDY_ROWS * job.tidies)
    covered = {name for part in parts for name in part.shards}
    if fresh := [shard for shard in draft.shards if shard.name not in covered]:
        parts += _make_parts(job, draft, entry.model, fresh)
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

    from regionmatch.jobs.core.boxes import with_boxes  # A small store need not load faiss.
    from regionmatch.jobs.core.recall import kept_up, tuned

    if entry and not _is_outgrown(entry, draft.images) and (kept := kept_up(job, draft, _covering(job, draft, entry))):
        return with_boxes(job, draft, kept)
    return with_boxes(job, draft, tuned(job, draft, _trained(job, draft), entry.added if entry else 0))
