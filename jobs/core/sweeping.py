"""Deleting the files that nothing needs any more.

A shard or a prefilter file is deleted only if all of these hold:

- No version that must stay names it. The newest version must stay, and so must each one that a running job may be
  reading, or that was replaced within the grace period.
- It is older than the grace period, or the sweeping job wrote it itself.
- The run that wrote it is not running, has not just failed, and did not stop just short of publishing it.

Writers publish far too often for a grace period of days. Their versions, and the files that only those name, have a
brief one. Their manifests are then deleted, where a job's is emptied.
"""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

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
    version_named,
    version_of,
)
from regionmatch.index.store.backends import TEMPORARY, Listed
from regionmatch.jobs.core.job import TIDY, Job
from regionmatch.jobs.core.scratch import PARTS

GRACE_DAYS = 7.0
BRIEF_SECONDS = 600.0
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


class _Grace(NamedTuple):
    """When a grace period began, and the oldest version that it or a running job keeps."""

    cutoff: float
    oldest: int


def _is_a_jobs(run: str) -> bool:
    return not (version_named(run) or run.endswith(f"-{TIDY}"))


def _milestones(store: Store, versions: Iterable[int], listed: Container[int]) -> dict[int, bool]:
    """The versions that jobs or tidying published, each with whether a job did.

    Any other version names only its own new pack and files of the version before it, so it need not be read. A damaged
    version counts as a job's. So does a job's that is not `listed`, since no sweep deletes those.
    """
    found: dict[int, bool] = {}
    streak_began = None
    for version in sorted(versions, reverse=True):
        if streak_began is None or version <= streak_began:
            try:
                manifest = store.manifest(version)
            except (DamageError, ExpiredError):
                if version in map(version_of, store.files.names("manifests")):  # Otherwise another sweep took it.
                    found[version] = True
                continue
            streak_began = version - manifest.streak
            if not manifest.streak:
                found[version] = not manifest.since_job
            job_before = manifest.last_job if manifest.since_job else version - _is_a_jobs(manifest.parent)
            if job_before and job_before not in listed:
                found[job_before] = True
    return found


def _graces(published: Mapping[int, float], now: float, seconds: float, floor: int) -> tuple[_Grace, _Grace]:
    """The usual grace period and the brief one.

    Where writers' manifests are gone, the version before the gap counts as replaced by the first one after it.
    """
    cutoff, brief = now - seconds, now - min(seconds, BRIEF_SECONDS)
    oldest, recent = (oldest_needed(published, time, floor) for time in (cutoff, brief))
    oldest = max((version for version in published if version <= oldest), default=oldest)
    recent = min((version for version in published if version >= recent), default=recent)
    return _Grace(cutoff, oldest), _Grace(brief, recent)


def _is_due(file: Listed, spared: set[str], usual: _Grace, brief: _Grace, own: str) -> bool:
    """Whether a file may be deleted if no version names it. `own` is the run that is sweeping."""
    if version := version_named(_unit(file.name)):
        return version <= brief.oldest
    if (run := maker(_unit(file.name))) is None:
        return False
    return run == own or (run not in spared and file.modified <= (usual if _is_a_jobs(run) else brief).cutoff)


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
    data = [file for folder in ("shards", "packs", "prefilter", PARTS) for file in files.walk(folder)]
    newest = store.version()
    if not full:
        job.run.save()
    logs = {file.name: file for _ in range(2) for file in files.walk("runs")}  # One listing may miss a renamed file.
    records = {_unit(name).removesuffix(".json"): file for name, file in logs.items() if name.endswith(".json")}
    now = files.now() if full else records[job.run.id].modified  # By the store's clock, like every other time here.
    recent = {run for run, file in records.items() if file.modified > now - LEASE_SECONDS}
    spared, held = _leases(store, recent - {job.run.id})
    manifests = files.walk("manifests")

    published = {at: it.modified for it in manifests if (at := version_of(it.name)) and it.size != len(EXPIRED)}
    floor, milestones = min([newest, *held]), _milestones(store, published, {version_of(it.name) for it in manifests})
    usual, brief = _graces(published, now, grace_days * _DAY, floor)
    needed = {at for at, by_job in milestones.items() if at >= (usual if by_job else brief).oldest}
    needed |= published.keys() & {brief.oldest, floor}
    due = [file for file in data if _is_due(file, spared, usual, brief, job.run.id)]
    if (doomed := _unnamed(store, due, newest, sorted(needed - {newest}))) is None:
        return []  # Nothing is safe to delete until the damaged manifest has had its grace period too.
    makers = {run for file in doomed if (run := maker(_unit(file.name))) and run != job.run.id}
    spared |= {run for run in makers & records.keys() if _may_yet_publish(store, run, newest)}
    doomed = [file for file in doomed if maker(_unit(file.name)) not in spared]
    for version, by_job in milestones.items():
        if by_job and version < usual.oldest and not full:
            files.replace(manifest_name(version), EXPIRED)

    doomed.sort(key=lambda file: not file.name.endswith(FINISHED))  # So that no run reuses half a shard.
    passed = (it for it in manifests if (at := version_of(it.name)) in published and at < brief.oldest)
    doomed = sorted(it for it in passed if not milestones.get(version_of(it.name))) + doomed  # `Store` needs the order.
    doomed += _surplus(records, spared)
    partial = (file for file in [*manifests, *logs.values()] if _unit(file.name).startswith(TEMPORARY))
    doomed += [file for file in partial if file.modified < now - LEASE_SECONDS]
    files.delete([file.name for file in doomed])
    return doomed


def sweep_if_possible(job: Job) -> None:
    """Sweep after publishing. If deleting is forbidden or fails, the job has still succeeded."""
    with suppress(StoreError):
        sweep(job, GRACE_DAYS)
