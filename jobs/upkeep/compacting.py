"""The job that merges small shards and deletes unneeded files."""

from dataclasses import asdict, dataclass
from typing import Any, Unpack

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.runtime import spelled_out
from regionmatch.index.store import Location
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


@spelled_out
def compact(store: Location, *, grace_days: float = GRACE_DAYS, **options: Unpack[JobOptions]) -> CompactReport:
    """Merge small shards, drop removed rows, and delete the files that no version has named for `grace_days`."""
    if not grace_days >= 0:
        raise UsageError(Keyword("grace_days"), f" must be a number from 0 up, not {grace_days!r}")
    with Job("compact", store, **options) as job:
        before = job.store.latest()
        job.write()
        deleted = sweep(job, grace_days)  # First too, since merging needs room on what may be a full disk.
        after = publish(job, lambda base: merged(job, base or before, eager=True))
        if after != before:
            deleted += sweep(job, grace_days)
        shards, freed = (len(before.shards), len(after.shards)), (len(deleted), sum(file.size for file in deleted))
        report = CompactReport(after.version, after.images, *shards, *freed, job.run.seconds)
        job.report(report.json())
        return report
