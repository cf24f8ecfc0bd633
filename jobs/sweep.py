"""Deleting the files that nothing needs any more."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from regionmatch.index.errors import StoreError
from regionmatch.index.store.files import Listed
from regionmatch.index.store.manifest import EXPIRED
from regionmatch.index.store.runs import LEASE_SECONDS, read_record
from regionmatch.index.store.shard import RECORD
from regionmatch.index.store.store import manifest_name, version_of
from regionmatch.jobs.job import Job

GRACE_DAYS = 7.0
_DAY = 86400
_RECORDS_KEPT = 1000  # For each kind of job.
_MADE_BY = re.compile(r"(?:shards|prefilter)/(\d{8}T\d+-\w+-[a-z]+)_[0-9a-f]{12}\b")


class Swept(NamedTuple):
    files: int
    bytes: int


def _unit(name: str) -> str:
    """What is kept or deleted as one: a shard's folder, or a file of the prefilter."""
    return "/".join(name.split("/")[:2])


def oldest_needed(written: Mapping[int, float], expired_before: float, floor: int) -> int:
    """The oldest version whose files must stay: `floor`, or an earlier one that was replaced too lately."""
    versions = sorted(written)
    recent = (version for version, later in pairwise(versions) if written[later] > expired_before)
    return min(floor, next(recent, floor))


def unneeded(
    files: Iterable[Listed], named: set[str], spared: set[str], expired_before: float, own: str
) -> list[Listed]:
    """The files that no needed version names and no spared run made, once they are old or if run `own` made them."""
    chosen = []
    for file in files:
        if (made := _MADE_BY.match(file.name)) and _unit(file.name) not in named and made[1] not in spared:
            chosen += [file] if made[1] == own or file.modified <= expired_before else []
    return sorted(chosen, key=lambda file: not file.name.endswith(RECORD))  # A shard stops being a donor first.


def sweep(job: Job, grace_days: float = GRACE_DAYS) -> Swept:
    """Delete what has been unneeded for the grace period. The job must have no unpublished work left.

    The order of the reads matters. A run that starts after the leases were read works from `newest` or a later
    version, and one that ended before has its version among the manifests, which are read last.
    """
    store, files = job.store, job.store.files
    data = files.walk("shards") + files.walk("prefilter")
    newest = store.version()
    job.run.save()
    records = {file.name.removeprefix("runs/").removesuffix(".json"): file for file in files.walk("runs")}
    now = records[job.run.id].modified  # By the store's clock, like every other time here.
    recent = [run for run, file in records.items() if file.modified > now - LEASE_SECONDS and run[0] != "."]
    leases = {run: read_record(store, run) or {"state": "running", "base": 0} for run in recent if run != job.run.id}
    bases = {run: record["base"] for run, record in leases.items() if record["state"] == "running"}
    listed = files.walk("manifests")
    manifests = {version_of(file.name): file for file in listed if version_of(file.name)}

    expired_before = now - grace_days * _DAY
    written = {version: file.modified for version, file in manifests.items()}
    oldest = oldest_needed(written, expired_before, min([newest, *bases.values()]))
    named: set[str] = set()
    for version, file in manifests.items():
        if version >= oldest and file.size > len(EXPIRED):
            try:
                named.update(_unit(needed.name) for needed in store.manifest(version).files())
            except StoreError:
                return Swept(0, 0)  # What it names is unknown, so nothing is safe to delete until it has expired.
    for version, file in manifests.items():
        if version < oldest and file.size > len(EXPIRED):
            files.replace(manifest_name(version), EXPIRED)

    doomed = unneeded(data, named, set(bases), expired_before, job.run.id)
    partial = (file for file in [*listed, *records.values()] if "/.partial-" in file.name)
    doomed += [file for file in partial if file.modified < now - LEASE_SECONDS]
    for kind in {run.rpartition("-")[2] for run in records}:
        runs = sorted(run for run in records if run.endswith(f"-{kind}"))
        doomed += [records[run] for run in runs[:-_RECORDS_KEPT] if run not in bases]
    files.delete([file.name for file in doomed])
    return Swept(len(doomed), sum(file.size for file in doomed))


def sweep_if_possible(job: Job) -> None:
    """Sweep after a run whose work is published. A writer that may not delete has still done its job."""
    with suppress(StoreError):
        sweep(job)
