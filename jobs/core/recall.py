"""Calibrating a draft version's prefilter, and checking its recall, when enough has changed."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from regionmatch.index.prefilter import choose, first_reach, needs, topped_up, uncrowded
from regionmatch.index.search import check_searches
from regionmatch.index.store import Manifest, PrefilterEntry, Snapshot
from regionmatch.jobs.core.job import Job

Result = TypeVar("Result")

TARGET = 0.99
"""The recall at 10 that a check must find, for the newest images and for the others."""

_CHECK_SHARE, _CHECK_CHANGES = 0.005, (100, 1000)  # A check is due after this share of changes, kept in this range.
_CALIBRATION_SHARE = 0.1

_CALIBRATION_QUERIES = 400
_CHECK_QUERIES, _SECOND_CHECK_QUERIES = 64, 256
_ANY_IMAGE = 8  # One of this many queries of a check may be from a crowd.
_SCANNED = (3000, 50_000)  # The range of the random images that a check scores for each query.
_FEWEST_IN_GROUP = 100

_MOST_WIDENED = 0.25  # If more of a check's searches need more candidates, the model no longer suits the store.
_MOST_CANDIDATES = 250_000  # A prefilter that needs more is not used.

_log = logging.getLogger("regionmatch.jobs")


class _Check(NamedTuple):
    """The recall of all of a check's searches, and the worst group's recall and share of widened searches."""

    recall: float
    worst_recall: float
    widened: float


def _groups(snapshot: Snapshot, added: int) -> list[np.ndarray]:
    """The rows of the newest shards, which hold the last `added` images, and the other rows; or else all as one group.

    They are measured apart, because new images of another kind would be lost in an average.
    """
    rows = snapshot.rows
    if 0 < added < len(rows):
        first = snapshot.starts[np.searchsorted(snapshot.starts, rows[-added], "right") - 1]
        groups = np.split(rows, [np.searchsorted(rows, first)])
        if min(map(len, groups)) >= _FEWEST_IN_GROUP:
            return groups
    return [rows]


def _for_each(
    job: Job, stage: str, work: Callable[[np.ndarray], Sequence[Result]], samples: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Run `work` on the cluster over all the samples' rows, and return each sample's results."""
    rows = np.concatenate(samples)
    job.stage(stage, len(rows), "queries")
    tasks = min(job.cluster.threads, 20, len(rows))
    results = {}
    for task, found in job.map(work, [rows[first::tasks] for first in range(tasks)], len):
        results.update(zip(task.tolist(), found, strict=True))
    return [np.array([results[row] for row in sample.tolist()]) for sample in samples]


def _calibrated(job: Job, draft: Manifest, entry: PrefilterEntry, added: int, most: int) -> PrefilterEntry:
    """The entry with the candidates and probes that a sample needs. It stops looking once it needs over `most`.

    Queries from crowds are left out. They would set the cost of every search, and they widen by themselves.
    """
    snapshot, random = Snapshot(job.store, replace(draft, prefilter=entry)), np.random.default_rng([1, draft.version])
    groups, images = _groups(snapshot, added), snapshot.images
    samples = [uncrowded(snapshot, rows, _CALIBRATION_QUERIES // len(groups), random) for rows in groups]
    if min(map(len, samples)) < _FEWEST_IN_GROUP // 2:
        samples = [uncrowded(snapshot, snapshot.rows, _CALIBRATION_QUERIES, random)]
        samples = [topped_up(samples[0], snapshot.rows, _FEWEST_IN_GROUP // 2, random)]
    reach = first_reach(images)
    while True:
        needed = _for_each(job, "calibrating", partial(needs, snapshot, reach), samples)
        found = choose(needed, images)
        candidates = round(found.candidates / entry.growth(images))
        if candidates > most or reach >= min(4 * found.candidates, images):  # Otherwise neighbours may lie beyond it.
            return replace(entry, candidates=candidates, probes=found.probes, calibrated_at=entry.changes(images))
        reach *= 4


def _check(job: Job, snapshot: Snapshot, added: int, queries: int, scanned: int, seed: Sequence[int]) -> _Check:
    groups, random = _groups(snapshot, added), np.random.default_rng([queries, *seed])
    each = queries // len(groups)
    ordinary = [uncrowded(snapshot, rows, each - each // _ANY_IMAGE, random) for rows in groups]
    samples = [
        topped_up(some, rows, len(some) + each // _ANY_IMAGE, random)
        for some, rows in zip(ordinary, groups, strict=True)
    ]
    results = _for_each(job, "checking", partial(check_searches, snapshot, scanned), samples)
    recalls = [group[:, 0] for group in results]
    widened = [group[: len(some), 1].sum() / each for group, some in zip(results, ordinary, strict=True)]
    return _Check(np.concatenate(recalls).mean(), min(group.mean() for group in recalls), max(widened))


def _checked(job: Job, draft: Manifest, entry: PrefilterEntry, added: int) -> tuple[PrefilterEntry, _Check]:
    """The entry with its measured recall. A few queries can fall short by chance, so more of them then decide.

    Each query is scored against as many random images as have changed, so the cost follows that of the run.
    """
    images, changes = draft.images, entry.changes(draft.images)
    if entry.reach(images)[0] > min(images, _MOST_CANDIDATES):
        scanning = replace(entry, candidates=images, recall=1.0, checked_at=changes)
        return scanning, _Check(1.0, 1.0, 0.0)
    snapshot, seed = Snapshot(job.store, replace(draft, prefilter=entry)), (draft.version, entry.candidates)
    scanned = int(np.clip(images if entry.checked_at is None else abs(changes - entry.checked_at), *_SCANNED))
    check = _check(job, snapshot, added, _CHECK_QUERIES, scanned, seed)
    if check.worst_recall < TARGET:
        check = _check(job, snapshot, added, _SECOND_CHECK_QUERIES, scanned, seed)
    _log.info("%s: recall at 10 is %.4f with %d candidates", job.name, check.recall, entry.candidates)
    return replace(entry, recall=round(float(check.recall), 4), checked_at=changes), check


def tuned(job: Job, draft: Manifest, entry: PrefilterEntry, added: int) -> PrefilterEntry:
    """A newly trained entry, calibrated and checked. While it falls short, it takes twice the candidates and lists.

    That ends at the latest with so many that searches scan. `added` counts the images that prompted the training.
    """
    entry = _calibrated(job, draft, entry, added, _MOST_CANDIDATES)
    while True:
        entry, check = _checked(job, draft, entry, added)
        if check.worst_recall >= TARGET:
            return entry
        entry = replace(entry, candidates=2 * entry.candidates, probes=2 * entry.probes, checked_at=None)


def kept_up(job: Job, draft: Manifest, entry: PrefilterEntry) -> PrefilterEntry | None:
    """An older entry after the calibration and the check that are due, or None if its model must be trained again."""
    images, changes, most = draft.images, entry.changes(draft.images), 2 * entry.candidates
    unchecked = abs(changes - (entry.checked_at or 0))
    if entry.checked_at is not None and unchecked < np.clip(_CHECK_SHARE * images, *_CHECK_CHANGES):
        return entry
    if abs(changes - entry.calibrated_at) >= _CALIBRATION_SHARE * images:
        entry = _calibrated(job, draft, entry, entry.added, most)
        if entry.candidates > most:
            return None
    entry, check = _checked(job, draft, entry, min(entry.added, unchecked))
    return entry if check.worst_recall >= TARGET and check.widened <= _MOST_WIDENED else None
