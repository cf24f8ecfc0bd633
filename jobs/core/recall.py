"""Calibrating a draft version's prefilter, and checking its recall, when enough has changed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from regionmatch.index.prefilter import calibration_queries, check_queries, choose, first_reach, needs
from regionmatch.index.search import check_searches
from regionmatch.index.store import Manifest, PrefilterEntry, Snapshot
from regionmatch.jobs.core.job import Job

TARGET = 0.99
"""The recall at 10 that a check must find, for the newest images and for the others."""

_NEARLY = 0.985

_CHECK_SHARE, _CHECK_CHANGES = 0.005, (100, 1000)  # A check is due after this share of changes, kept in this range.
_CALIBRATION_SHARE = 0.1

_CHECK_QUERIES, _SECOND_CHECK_QUERIES = 64, 256
_SCANNED = (3000, 50_000)  # The range of the random images that a check scores for each query.
_QUERIES_PER_TASK, _MOST_TASKS = 16, 20  # Each worker that takes a task must read the whole store.

_MORE_WIDENED = 0.25  # If this share more of the searches widen than after training, the model no longer suits.
_MOST_CANDIDATES = 250_000  # A prefilter that needs more is not used.

_Searches = Callable[[Snapshot, int, np.ndarray], Iterable[object]]


class _Check(NamedTuple):
    """The recall of all of a check's searches, and the worst group's recall and share of widened searches."""

    recall: float
    worst_recall: float
    widened: float


def _for_each(
    job: Job, stage: str, work: Callable[[np.ndarray], Iterable[object]], samples: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Run `work` on the cluster over all the samples' rows, and return each sample's results."""
    rows = np.concatenate(samples)
    job.stage(stage, len(rows), "queries")
    tasks = min(job.cluster.threads, _MOST_TASKS, len(rows) // _QUERIES_PER_TASK + 1)
    results: dict[int, object] = {}
    for task, found in job.map(work, [rows[first::tasks] for first in range(tasks)], len):
        results.update(zip(task.tolist(), found, strict=True))
    return [np.array([results[row] for row in sample.tolist()]) for sample in samples]


def _calibrated(job: Job, draft: Manifest, entry: PrefilterEntry, added: int, most: int) -> PrefilterEntry:
    """The entry with the candidates and probes that a sample needs. It stops looking once it needs over `most`."""
    snapshot, images = Snapshot(job.store, replace(draft, prefilter=entry)), draft.images
    job.stage("calibrating")
    [(_, samples)] = job.map(partial(calibration_queries, snapshot, added), [draft.version], lambda _: 0)
    reach = first_reach(images)
    while True:
        needed = _for_each(job, "calibrating", partial(needs, snapshot, reach), samples)
        found = choose(needed, images)
        candidates = round(found.candidates / entry.growth(images))
        # Neighbours may lie beyond the reach. Past the most that a search would take, the check finds that sooner.
        if candidates > most or reach >= min(4 * found.candidates, images, _MOST_CANDIDATES):
            return replace(entry, candidates=candidates, probes=found.probes, calibrated_at=entry.changes(images))
        reach = min(4 * reach, _MOST_CANDIDATES)


def _check(job: Job, snapshot: Snapshot, added: int, queries: int, scanned: int, searches: _Searches) -> _Check:
    job.stage("checking")
    [(_, samples)] = job.map(partial(check_queries, snapshot, added), [queries], lambda _: 0)
    results = _for_each(job, "checking", partial(searches, snapshot, scanned), [it.rows for it in samples])
    recalls = [group[:, 0] for group in results]
    widened = max(group[: it.ordinary, 1].sum() for group, it in zip(results, samples, strict=True))
    worst = min(group.mean() for group in recalls)
    return _Check(np.concatenate(recalls).mean(), worst, widened * len(samples) / queries)


def decided(job: Job, snapshot: Snapshot, added: int, scanned: int, searches: _Searches, target: float) -> _Check:
    """A check. A few queries can fall short of the target by chance, so more of them then decide."""
    check = _check(job, snapshot, added, _CHECK_QUERIES, scanned, searches)
    if check.worst_recall < target:
        return _check(job, snapshot, added, _SECOND_CHECK_QUERIES, scanned, searches)
    return check


def _checked(job: Job, draft: Manifest, entry: PrefilterEntry, added: int) -> tuple[PrefilterEntry, _Check]:
    """The entry with its measured recall.

    Each query is scored against as many random images as have changed, so the cost follows that of the run.
    """
    images, changes = draft.images, entry.changes(draft.images)
    if entry.reach(images)[0] > min(images, _MOST_CANDIDATES):
        scanning = replace(entry, candidates=images, recall=1.0, checked_at=changes)
        return scanning, _Check(1.0, 1.0, 0.0)
    snapshot = Snapshot(job.store, replace(draft, prefilter=entry))
    scanned = int(np.clip(images if entry.checked_at is None else abs(changes - entry.checked_at), *_SCANNED))
    check = decided(job, snapshot, added, scanned, check_searches, TARGET)
    job.log("recall at 10 is %.4f with %d candidates", check.recall, entry.candidates)
    return replace(entry, recall=round(float(check.recall), 4), checked_at=changes), check


def tuned(job: Job, draft: Manifest, entry: PrefilterEntry, added: int) -> PrefilterEntry:
    """A newly trained entry, calibrated and checked. While it falls short, it takes more candidates and lists.

    That ends at the latest with so many that searches scan. `added` counts the images that prompted the training.
    """
    entry = _calibrated(job, draft, entry, added, _MOST_CANDIDATES)
    while True:
        entry, check = _checked(job, draft, entry, added)
        if check.worst_recall >= TARGET:
            return replace(entry, widened=round(float(check.widened), 2))
        more = 1.5 if check.worst_recall >= _NEARLY else 2
        candidates, probes = ceil(more * entry.candidates), ceil(more * entry.probes)
        entry = replace(entry, candidates=candidates, probes=probes, checked_at=None)


def kept_up(job: Job, draft: Manifest, entry: PrefilterEntry) -> PrefilterEntry | None:
    """An older entry after the calibration and the check that are due, or None if its model must be trained again."""
    images, changes, most = draft.images, entry.changes(draft.images), 2 * entry.candidates
    unchecked = abs(changes - (entry.checked_at or 0))
    if entry.checked_at is not None and unchecked < np.clip(_CHECK_SHARE * images, *_CHECK_CHANGES):
        return entry
    if entry.checked_at is None or abs(changes - entry.calibrated_at) >= _CALIBRATION_SHARE * images:
        entry = _calibrated(job, draft, entry, entry.added, most)
        if entry.candidates > most:
            return None
    entry, check = _checked(job, draft, entry, min(entry.added, unchecked))
    return entry if check.worst_recall >= TARGET and check.widened <= entry.widened + _MORE_WIDENED else None
