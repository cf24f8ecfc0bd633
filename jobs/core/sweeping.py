"""Deleting the files that nothing needs any more.

A shard or a prefilter file is deleted only if all of these hold:

- No version that must stay names it. The newest version must stay, and so must each one that a running job may be
  reading, or that was replaced within the grace period.
- It is older than the grace period, or the sweeping job wrote it itself.
- The run that wrote it is not running, has not just failed, and did not stop just short of publishing it.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.store import (
    EXPIRED,
    FINISHED,
    LEASE_SECONDS,
    ExpiredError,
    Store,
    maker,
    manifest_name,
    read_record,
    version_of,
)
from regionmatch.index.store.backends import TEMPORARY, Listed
from regionmatch.jobs.core.job import Job

GRACE_DAYS = 7.0
RECORDS_KEPT = 1000  # For each kind of job.
_DAY = 86400


def _unit(name: str) -> str:
    """The second part of a file's path. For a shard's file that is the shard's name, since a shard goes as a whole."""
    return name.split("/")[1]


def oldest_needed(published: Mapping[int, float], cutoff: float, floor: int) -> int:
    """Return the oldest version whose files must stay.

    That is `floor`, unless an older version was replaced after the time `cutoff`. `published` has each version's time.
    """
    return max(1, min([floor, *(version - 1 for version, when in published.items() if when > cutoff)]))


def _is_due(file: Listed, spared: set[str], cutoff: float, own: str) -> bool:
    """Whether a file may be deleted if no version names it. `own` is the run that is sweeping."""
    run = maker(_unit(file.name))
    return run == own or (run is not None and run not in spared and file.modified <= cutoff)


def _surplus(records: Mapping[str, Listed], spared: set[str]) -> list[Listed]:
    """The run records to delete: all but each job's newest `RECORDS_KEPT`, and but those of spared runs."""
    jobs = {run.rpartition("-")[2] for run in records}
    old = (sorted(run for run in records if run.endswith(f"-{job}"))[:-RECORDS_KEPT] for job in jobs)
    return [records[run] for runs in old for run in runs if run not in spared]


def _leases(store: Store, runs: Iterable[str]) -> tuple[set[str], list[int]]:
    """Of some recent runs, return those whose files must be spared, and the versions that the running ones read.

    A failed run is spared too. It may be run again soon, or its manifest may still be on its way to the store. A run
    whose record cannot be read counts as running, and as reading every version.
    """
    records = {run: read_record(store, run) or {"state": "running", "base": 0} for run in runs}
    held = [record["base"] for record in records.values() if record["state"] == "running"]
    return {run for run, record in records.items() if record["state"] != "done"}, held


def _may_yet_publish(store: Store, run: str, newest: int) -> bool:
    """Whether a run was last heard of as it was about to publish a version whose number is still free.

    It may only be frozen, and would then publish on waking, long after its lease ended.
    """
    record = read_record(store, run)
    return bool(record and record["state"] == "running" and (record["progress"] or {}).get("version", 0) > newest)


def _unnamed(store: Store, files: list[Listed], newest: int, others: Iterable[int]) -> list[Listed] | None:
    """Return the files that neither `newest` nor the `others` name, or None if a manifest is too damaged to tell."""
    for version in filter(None, (newest, *others)):
        try:
            named = {_unit(file.name) for file in store.manifest(version).files()}
        except DamageError:
            return None
        except ExpiredError:
            if version >= newest:
                return None
            continue
        if not (files := [file for file in files if _unit(file.name) not in named]):
            break
    return files


def sweep(job: Job, grace_days: float, full: bool = False) -> list[Listed]:
    """Delete what has been unneeded for the grace period, and list it. The job must have no unpublished work left.

    `full` is for a store that has no room for a single byte. Nothing is written then, not even the job's record.

    The order of the reads keeps this safe beside other runs:

    1. The data files. A file that is written later is not considered.
    2. The newest version, and then the leases. A run that starts after that reads `newest` or a later version.
    3. The manifests. A run that ended before step 2 has published by now, so its version is among them.
    """
    store, files = job.store, job.store.files
    data = files.walk("shards") + files.walk("prefilter")
    newest = store.version()
    if not full:
        job.run.save()
    logs = {file.name: file for _ in range(2) for file in files.walk("runs")}  # One listing may miss a renamed file.
    records = {_unit(name).removesuffix(".json"): file for name, file in logs.items() if name.endswith(".json")}
    now = files.now() if full else records[job.run.id].modified  # By the store's clock, like every other time here.
    recent = {run for run, file in records.items() if file.modified > now - LEASE_SECONDS}
    spared, held = _leases(store, recent - {job.run.id})
    manifests = files.walk("manifests")

    cutoff = now - grace_days * _DAY
    published = {at: it.modified for it in manifests if (at := version_of(it.name)) and it.size != len(EXPIRED)}
    oldest = oldest_needed(published, cutoff, min([newest, *held]))
    others = (at for at in range(oldest, max([newest, *published]) + 1) if at != newest)
    due = [file for file in data if _is_due(file, spared, cutoff, job.run.id)]
    if (doomed := _unnamed(store, due, newest, others)) is None:
        return []  # Nothing is safe to delete until the damaged manifest has had its grace period too.
    makers = {run for file in doomed if (run := maker(_unit(file.name))) and run != job.run.id}
    spared |= {run for run in makers & records.keys() if _may_yet_publish(store, run, newest)}
    doomed = [file for file in doomed if maker(_unit(file.name)) not in spared]
    for version in published:
        if version < oldest and not full:
            files.replace(manifest_name(version), EXPIRED)

    doomed.sort(key=lambda file: not file.name.endswith(FINISHED))  # So that no run reuses half a shard.
    doomed += _surplus(records, spared)
    partial = (file for file in [*manifests, *logs.values()] if _unit(file.name).startswith(TEMPORARY))
    doomed += [file for file in partial if file.modified < now - LEASE_SECONDS]
    files.delete([file.name for file in doomed])
    return doomed


def sweep_if_possible(job: Job) -> None:
    """Sweep after publishing. If deleting is forbidden or fails, the job has still succeeded."""
    with suppress(StoreError):
        sweep(job, GRACE_DAYS)
