"""What a writer does in the background: merging its packs, keeping the prefilter up, and sweeping.

It is an ordinary job with a lease, so it can be killed at any point, and writes go on while it works.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from regionmatch.cluster import Result, Task
from regionmatch.index.errors import Error, StoreError
from regionmatch.index.search import newest_snapshot
from regionmatch.index.sources import Roots
from regionmatch.index.store import (
    FEWEST_IMAGES,
    Manifest,
    Rows,
    ShardEntry,
    Snapshot,
    Store,
    read_record,
    run_ids,
    unique_name,
    version_named,
    write_pack,
)
from regionmatch.jobs.core import BRIEF_SECONDS, SHARD_ROWS, TIDY, Job, publish_draft, sweep_if_possible
from regionmatch.jobs.live.committing import live_rows
from regionmatch.jobs.live.folder import UploadFolder

DUE_ROWS = 256
"""Tidying is due once this many rows are in writers' own packs or outside the prefilter, or after so many versions."""
_GROWTH = 8  # Each tidied pack has this many times the rows of the next.
_PAUSE_SECONDS = 60.0  # between two sweeps, and after a failure
_RECORDS_READ = 8

_log = logging.getLogger("regionmatch.jobs")


class _ThreadJob(Job):
    """A job that runs its tasks in its own thread, so that a writer never starts Dask."""

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], size: Callable[[Task], int], *_: Any, **__: Any
    ) -> Iterator[tuple[Task, Result]]:
        for task in tasks:
            yield task, function(task)
            self.advance(size(task))


def is_due(manifest: Manifest) -> bool:
    fresh = sum(shard.rows for shard in manifest.shards if version_named(shard.name))
    uncovered = manifest.uncovered if manifest.images >= FEWEST_IMAGES else 0
    return max(fresh, uncovered, manifest.streak) >= DUE_ROWS


def packs_to_merge(shards: list[ShardEntry]) -> list[ShardEntry]:
    """The writers' own packs and those that are a third removed; then the smallest, until the rest are far larger."""
    packs = sorted((shard for shard in shards if shard.pack), key=lambda shard: shard.images)
    chosen = [pack for pack in packs if version_named(pack.name) or 3 * pack.images < 2 * pack.rows]
    for pack in packs:
        count = sum(it.images for it in chosen)
        if pack not in chosen and pack.images < _GROWTH * count and count + pack.images <= SHARD_ROWS:
            chosen.append(pack)
    return chosen


def _merged(job: Job, base: Manifest) -> Manifest:
    if not (chosen := packs_to_merge(base.shards)):
        return base
    packs = Snapshot(job.store, Manifest(base.profile, shards=chosen))
    job.stage("copying", packs.images)
    rows = Rows.join([live_rows(shard, shard.entry.live()) for shard in packs.shards])
    pack = write_pack(job.store.files, unique_name(job.run.id), packs.profile, rows)
    return replace(base, shards=[*(shard for shard in base.shards if shard not in chosen), pack])


def _delete_earlier_records(job: Job) -> None:
    """Delete the records of earlier tidyings that went well. They would crowd other runs out of the dashboard."""
    earlier = [run for run in run_ids(job.store, TIDY) if run < job.run.id][:_RECORDS_READ]
    ended = [run for run in earlier if (record := read_record(job.store, run)) and record["state"] == "done"]
    with suppress(StoreError):
        job.store.files.delete([f"runs/{run}.json" for run in ended])


def tidy(store: Store, roots: Roots, sweeps: bool) -> None:
    """Publish a tidied version if one is due, and perhaps sweep."""
    with _ThreadJob(TIDY, store.require().location, root=roots, workers=1, progress=False) as job:
        job.write()
        if is_due(base := job.store.latest()):
            publish_draft(job, _merged(job, base), base)
        _delete_earlier_records(job)
        if sweeps:
            sweep_if_possible(job)


class Tidier:
    """A thread that tidies whenever the `latest` version is due for it."""

    def __init__(self, latest: Callable[[], Snapshot], folder: UploadFolder) -> None:
        self._latest, self._folder = latest, folder
        self._wake, self._closing, self._written = threading.Event(), False, False
        self._swept = self._failed = -math.inf
        self._thread = threading.Thread(target=self._work, name="regionmatch-tidying", daemon=True)
        self._thread.start()

    def note_version(self) -> None:
        self._written = True
        if is_due(self._latest().manifest):
            self._wake.set()

    def stop(self) -> None:
        """End the thread, once it has done what is due."""
        self._closing = True
        self._wake.set()

    def join(self) -> None:
        self._thread.join()

    def _work(self) -> None:
        unswept = False
        while True:
            quiet = not self._wake.wait(BRIEF_SECONDS + _PAUSE_SECONDS)
            self._wake.clear()
            closing, written, self._written = self._closing, self._written, False
            due = written and is_due(self._latest().manifest)
            if (due or (quiet and (written or unswept))) and time.monotonic() - self._failed > _PAUSE_SECONDS:
                self._try()
            unswept = written or (unswept and not quiet)  # The newest versions are still in their grace period.
            if closing:
                return

    def _try(self) -> None:
        latest, sweeps = self._latest(), time.monotonic() - self._swept > _PAUSE_SECONDS
        try:
            if sweeps or is_due(latest.store.latest()):
                tidy(latest.store, latest.roots, sweeps)
            if self._swept < 0:
                self._folder.clear_left_over(newest_snapshot(latest.store, latest.roots, latest))
            if sweeps:
                self._swept = time.monotonic()
        except Exception as error:
            self._failed = time.monotonic()
            _log.warning("cannot tidy the uploads: %s", error, exc_info=not isinstance(error, Error))
