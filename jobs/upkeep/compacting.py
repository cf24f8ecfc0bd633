"""The job that merges small shards and deletes unneeded files."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Unpack

from regionmatch.index.errors import Keyword, StoreError, UsageError
from regionmatch.index.runtime import spelled_out
from regionmatch.index.store import Location, Manifest
from regionmatch.index.store.backends import Listed
from regionmatch.jobs.core import GRACE_DAYS, Job, JobOptions, merged, publish, sweep


@dataclass(frozen=True)
class CompactReport:
    version: int
    images: int
    shards_before: int
    shards: int
    deleted_files: int
    deleted_bytes: int
    seconds: float

    def json(self) -> dict[str, Any]:
        return asdict(self)


def _make_room(job: Job, grace_days: float) -> list[Listed]:
    """Begin the job and sweep, since merging needs room. This works on a disk that is too full for the job's record."""
    try:
        job.write()
        return sweep(job, grace_days)
    except StoreError:
        if not (deleted := sweep(job, grace_days, full=True)):
            raise
    job.write()
    return deleted + sweep(job, grace_days)


def _merge(job: Job, before: Manifest, grace_days: float) -> Manifest:
    """Publish merged shards and their prefilter. If writing those fails, as when the disk fills, delete them again."""
    try:
        return publish(job, lambda base: merged(job, base or before, eager=True))
    except StoreError:
        if job.progress.stage != "publishing":  # By then the manifest that names them may be on its way.
            with suppress(StoreError):
                sweep(job, grace_days, full=True)
        raise


@spelled_out
def compact(store: Location, *, grace_days: float = GRACE_DAYS, **options: Unpack[JobOptions]) -> CompactReport:
    """Merge small shards, drop removed rows, and delete the files that no version has named for `grace_days`."""
    if not grace_days >= 0:
        raise UsageError(Keyword("grace_days"), f" must be a number from 0 up, not {grace_days!r}")
    with Job("compact", store, **options) as job:
        before = job.store.latest()
        deleted = _make_room(job, grace_days)
        after = _merge(job, before, grace_days)
        if after != before:
            deleted += sweep(job, grace_days)
        shards, freed = (len(before.shards), len(after.shards)), (len(deleted), sum(file.size for file in deleted))
        report = CompactReport(after.version, after.images, *shards, *freed, job.run.seconds)
        job.report(report.json())
        return report
