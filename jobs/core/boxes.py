"""What a job does for boxes and palettes: it trains the words, checks their recall, and makes sketches ahead of use."""

from dataclasses import replace
from functools import partial

import numpy as np

from regionmatch.index.colours import colour_recipe
from regionmatch.index.prefilter import Tree, has_words, topped_up, uncrowded, words_of
from regionmatch.index.profiles import recorded_profile
from regionmatch.index.search import check_boxes
from regionmatch.index.store import (
    FEWEST_IMAGES,
    FEWEST_KEPT,
    BoxEntry,
    File,
    Manifest,
    PrefilterEntry,
    Snapshot,
    keep_sketches,
    unique_name,
)
from regionmatch.jobs.core.job import Job
from regionmatch.jobs.core.recall import decided

TARGET = 0.98
"""The recall at 10 that a check of boxes must find, for the newest images and for the others."""

_TRAINING_IMAGES = 6000
_SCANNED = 3000  # The random images that a check scores for each query.
_BROADER = 1.5


def _train(run: str, snapshot: Snapshot) -> File:
    random = np.random.default_rng(0)
    rows = topped_up(uncrowded(snapshot, snapshot.rows, _TRAINING_IMAGES, random), snapshot.rows, FEWEST_IMAGES, random)
    data = Tree.train(snapshot.profile, snapshot.signatures(np.sort(rows)).regions, random).dump()
    snapshot.store.files.write({(name := f"prefilter/{unique_name(run)}.words"): data})
    return File.of(name, data)


def _keep(snapshot: Snapshot, numbers: slice) -> None:
    entry = snapshot.manifest.prefilter
    keep_sketches(snapshot.shards[numbers], colour_recipe(snapshot.profile))
    if entry and entry.boxes:
        keep_sketches(snapshot.shards[numbers], words_of(snapshot).recipe)


def _sketch_ahead(job: Job, snapshot: Snapshot) -> None:
    """Spare the first searches on this machine from making sketches. A remote worker's cache would not serve them."""
    large = sum(shard.rows >= FEWEST_KEPT for shard in snapshot.manifest.shards)
    if job.cluster.local and (count := min(large, job.cluster.threads)):
        job.stage("sketching", count, "tasks")
        list(job.map(partial(_keep, snapshot), [slice(first, None, count) for first in range(count)], lambda _: 1))


def _checked(job: Job, draft: Manifest, entry: PrefilterEntry, boxes: BoxEntry) -> BoxEntry:
    """While the check falls short, searches ask for more candidates. That ends at the latest when they scan."""
    added = min(entry.added, abs(entry.changes(draft.images) - (boxes.checked_at or 0)))
    while True:
        snapshot = Snapshot(job.store, replace(draft, prefilter=replace(entry, boxes=boxes)))
        check = decided(job, snapshot, added, _SCANNED, check_boxes, TARGET)
        job.log("recall at 10 of boxes is %.4f with %d candidates", check.recall, boxes.candidates(draft.images))
        if check.worst_recall >= TARGET or boxes.candidates(draft.images) >= draft.images:
            return boxes._replace(recall=round(float(check.recall), 4), checked_at=entry.checked_at)
        boxes = boxes._replace(breadth=boxes.breadth * _BROADER)


def with_boxes(job: Job, draft: Manifest, entry: PrefilterEntry) -> Manifest:
    """The draft with a prefilter. Its words are trained and checked whenever the rest of it has been."""
    profile, boxes = recorded_profile(draft.profile), entry.boxes
    if boxes is None and has_words(profile):
        job.stage("training", 1, "models")
        snapshot = Snapshot(job.store, replace(draft, prefilter=None))
        [(_, words)] = job.map(partial(_train, job.run.id), [snapshot], lambda _: 1)
        boxes = BoxEntry(words)
    if profile.has_regions:
        _sketch_ahead(job, Snapshot(job.store, replace(draft, prefilter=replace(entry, boxes=boxes))))
    if boxes and boxes.checked_at != entry.checked_at:
        boxes = _checked(job, draft, entry, boxes)
    return replace(draft, prefilter=replace(entry, boxes=boxes))
