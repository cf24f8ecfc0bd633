"""Deleting the files that nothing needs any more."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.store.files import TEMPORARY, Listed
from regionmatch.index.store.manifest import EXPIRED, ExpiredError
from regionmatch.index.store.runs import LEASE_SECONDS, read_record
from regionmatch.index.store.shard import RECORD
from regionmatch.index.store.store import Store, manifest_name, version_of
from regionmatch.index.store.writer import maker
from regionmatch.jobs.job import Job

GRACE_DAYS = 7.0
RECORDS_KEPT = 1000  # For each kind of job.
_DAY = 86400


def _unit(name: str) -> str:
    """What is kept or deleted as one: a shard's folder, or a file of the prefilter."""
    return name.split("/")[1]


def oldest_needed(published: Mapping[int, float], cutoff: float, floor: int) -> int:
    """The oldest version whose files must stay: `floor`, or an earlier one that was replaced after `cutoff`."""
    return max(1, min([floor, *(version - 1 for version, time in published.items() if time > cutoff)]))


def unneeded(files: Iterable[Listed], named: set[str], spared: set[str], cutoff: float, own: str) -> list[Listed]:
    """The files that no needed version names and no spared run made, once they are old or if run `own` made them."""
    chosen = []
    for file in files:
        run = maker(_unit(file.name))
        if run and run not in spared and _unit(file.name) not in named and (run == own or file.modified <= cutoff):
            chosen.append(file)
    return sorted(chosen, key=lambda file: not file.name.endswith(RECORD))  # A shard stops being a donor first.


def _surplus(records: Mapping[str, Listed], spared: set[str]) -> list[Listed]:
    """The records past the number that is kept of each job."""
    jobs = {run.rpartition("-")[2] for run in records}
    old = (sorted(run for run in records if run.endswith(f"-{job}"))[:-RECORDS_KEPT] for job in jobs)
    return [records[run] for runs in old for run in runs if run not in spared]


def _leases(store: Store, runs: Iterable[str]) -> tuple[set[str], list[int]]:
    """Of some runs that wrote lately, those whose files are spared, and the versions that they hold.

    A run that has just failed is spared too: it may be about to be run again, or its manifest may still be on its way.
    """
    records = {run: read_record(store, run) or {"state": "running", "base": 0} for run in runs}
    held = [record["base"] for record in records.values() if record["state"] == "running"]
    return {run for run, record in records.items() if record["state"] != "done"}, held


def _named(store: Store, versions: Iterable[int], newest: int) -> set[str] | None:
    """What some versions name, or None if that cannot be known. Those before `newest` may have expired."""
    named: set[str] = set()
    for version in versions:
        try:
            named.update(_unit(file.name) for file in store.manifest(version).files())
        except DamageError:
            return None
        except ExpiredError:
            if version >= newest:
                return None
    return named


def sweep(job: Job, grace_days: float) -> list[Listed]:
    """Delete what has been unneeded for the grace period, and list it. The job must have no unpublished work left.

    The order of the reads matters. A run that starts after the leases were read works from `newest` or a later
    version, and one that ended before has its version among the manifests, which are read last.
    """
    store, files = job.store, job.store.files
    data = files.walk("shards") + files.walk("prefilter")
    newest = store.version()
    job.run.save()
    logs = {file.name: file for _ in range(2) for file in files.walk("runs")}  # One listing may miss a renamed file.
    records = {_unit(name).removesuffix(".json"): file for name, file in logs.items() if name.endswith(".json")}
    now = records[job.run.id].modified  # By the store's clock, like every other time here.
    recent = {run for run, file in records.items() if file.modified > now - LEASE_SECONDS}
    spared, held = _leases(store, recent - {job.run.id})
    manifests = files.walk("manifests")

    cutoff = now - grace_days * _DAY
    expired = {version_of(file.name) for file in manifests if file.size == len(EXPIRED)}
    published = {at: file.modified for file in manifests if (at := version_of(file.name)) and at not in expired}
    oldest = oldest_needed(published, cutoff, min([newest, *held]))
    needed = (at for at in range(oldest, max([newest, *published]) + 1) if at >= newest or at not in expired)
    if (named := _named(store, needed, newest)) is None:
        return []  # Nothing is safe to delete until the damaged manifest has had its grace period too.
    for version in published:
        if version < oldest:
            files.replace(manifest_name(version), EXPIRED)

    doomed = unneeded(data, named, spared, cutoff, job.run.id) + _surplus(records, spared)
    partial = (file for file in [*manifests, *logs.values()] if _unit(file.name).startswith(TEMPORARY))
    doomed += [file for file in partial if file.modified < now - LEASE_SECONDS]
    files.delete([file.name for file in doomed])
    return doomed


def sweep_if_possible(job: Job) -> None:
    """Sweep after a run whose work is published. A writer that may not delete has still done its job."""
    with suppress(StoreError):
        sweep(job, GRACE_DAYS)
