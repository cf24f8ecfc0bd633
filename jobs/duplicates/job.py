"""The job that groups copies and near copies. It reads only the store, and deletes nothing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack

import numpy as np

from regionmatch.index.runtime import spelled_out
from regionmatch.index.store import Location, Snapshot
from regionmatch.jobs.core import Job, JobOptions
from regionmatch.jobs.duplicates.groups import components, links
from regionmatch.jobs.duplicates.likeness import HUES, regions_agree
from regionmatch.jobs.duplicates.pairs import ORDERS, WINDOW, Sketch, Stretch, find_pairs, sketch
from regionmatch.jobs.duplicates.report import write_report
from regionmatch.jobs.reports import output_folder

_SKETCH_ROWS = 16384
_STRETCH_ROWS = 1 << 16
_CONFIRMED_PAIRS = 4096


@dataclass(repr=False)
class Duplicates:
    """`groups` holds each group's keys in order, the largest group first. `files` is what `out` wrote."""

    version: int
    images: int
    groups: list[list[str]]
    seconds: float = 0.0
    files: list[str] = field(default_factory=list)

    @property
    def copies(self) -> int:
        """How many images there are beyond one for each group."""
        return sum(map(len, self.groups)) - len(self.groups)

    def __repr__(self) -> str:
        return f"Duplicates(images={self.images}, groups={len(self.groups)}, copies={self.copies})"

    def json(self) -> dict[str, Any]:
        return vars(self) | {"copies": self.copies}


def _sketches(job: Job, snapshot: Snapshot, rows: np.ndarray) -> Sketch:
    count = len(rows)
    whole = Sketch(np.empty((count, ORDERS), np.uint64), np.empty((count, HUES), np.uint8), np.empty(count, bool))
    job.stage("hashing", count)
    tasks = (rows[start : start + _SKETCH_ROWS] for start in range(0, count, _SKETCH_ROWS))
    for task, parts in job.map(partial(sketch, snapshot), tasks, len):
        start = np.searchsorted(rows, task[0])
        for array, part in zip(whole, parts, strict=True):
            array[start : start + len(task)] = part
    return whole


def _pairs(job: Job, snapshot: Snapshot, rows: np.ndarray, sketches: Sketch) -> np.ndarray:
    """(pairs, 2) int32 rows, each pair once."""
    numbers = np.flatnonzero(sketches.detailed)

    def stretches() -> Iterator[Stretch]:
        for codes in sketches.codes.T:
            order = numbers[np.argsort(codes[numbers])]
            for start in range(0, len(order), _STRETCH_ROWS):
                taken = order[start : start + _STRETCH_ROWS + WINDOW]
                yield Stretch(rows[taken].astype(np.uint32), sketches.tints[taken])

    job.stage("comparing", ORDERS * len(numbers), "places")
    results = job.map(partial(find_pairs, snapshot), stretches(), lambda stretch: len(stretch.rows))
    found = np.sort(np.concatenate([np.zeros(0, np.int64), *(pairs for _, pairs in results)]))
    return found[np.diff(found, prepend=-1) > 0].view(np.int32).reshape(-1, 2)


def _likenesses(job: Job, snapshot: Snapshot, rows: np.ndarray) -> np.ndarray:
    """For ascending rows whose files all differ, a number that copies share."""
    sketches = _sketches(job, snapshot, rows)
    pairs = _pairs(job, snapshot, rows, sketches)
    if not len(pairs):
        return np.arange(len(rows))
    paired = np.bincount(pairs.ravel()) > 0
    places, involved = np.cumsum(paired, dtype=np.int32) - 1, np.flatnonzero(paired)
    tints = sketches.tints[np.searchsorted(rows, involved)]
    pairs = involved[links(snapshot.column("thumbnails", involved), tints, places[pairs])]
    job.stage("confirming", len(pairs), "pairs")
    tasks = np.array_split(pairs, len(pairs) // _CONFIRMED_PAIRS + 1)
    confirmed = [task[agree] for task, agree in job.map(partial(regions_agree, snapshot), tasks, len)]
    return components(len(rows), np.searchsorted(rows, np.concatenate(confirmed)))


def _groups(job: Job, snapshot: Snapshot) -> list[list[tuple[str, int]]]:
    """Each group's keys and rows. Of identical files, only the first is compared with others."""
    rows = snapshot.rows
    if len(rows) < 2:
        return []
    _, firsts, files = np.unique(snapshot.column("hashes", rows).view("V16")[:, 0], True, True)
    distinct = np.sort(firsts)
    numbers = np.empty(len(rows), np.int64)
    numbers[distinct] = _likenesses(job, snapshot, rows[distinct])
    numbers = numbers[firsts[files]]
    grouped = np.bincount(numbers)[numbers] > 1
    groups: dict[int, list[tuple[str, int]]] = {}
    for number, row in zip(numbers[grouped].tolist(), rows[grouped].tolist(), strict=True):
        groups.setdefault(number, []).append((snapshot.key(row), row))
    return sorted(map(sorted, groups.values()), key=lambda group: (-len(group), group[0]))


@spelled_out
def duplicates(
    store: Location, *, out: str | os.PathLike[str] | None = None, **options: Unpack[JobOptions]
) -> Duplicates:
    """Group the images that are one picture: the same file, or scaled, compressed again or saved in another format.

    `out` is a folder for a page that shows the groups, and a table of them. Only that page reads the images.
    """
    with Job("duplicates", store, **options) as job:
        snapshot = job.read()
        folder = None if out is None else output_folder(out)
        groups = _groups(job, snapshot)
        report = Duplicates(snapshot.manifest.version, snapshot.images, [[key for key, _ in group] for group in groups])
        if folder:
            report.files = write_report(job, snapshot, groups, job.roots, folder)
        report.seconds = job.run.seconds
        job.report(report.json() | {"groups": len(groups)})
        return report
