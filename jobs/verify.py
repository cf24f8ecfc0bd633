"""The job that checks every file of a store's newest version, and repairs it by dropping what is damaged."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.profiles import recorded_profile
from regionmatch.index.store.checksums import File
from regionmatch.index.store.manifest import Manifest, ShardEntry
from regionmatch.index.store.shard import Shard
from regionmatch.index.store.store import Location, Store, manifest_name
from regionmatch.index.store.writer import finished_shard
from regionmatch.jobs.job import Job
from regionmatch.jobs.publish import publish_draft


@dataclass
class VerifyReport:
    """`damaged` names each bad file with its fault, and `dropped` the keys that a repair removed.

    `unnamed` counts dropped images whose keys were themselves damaged. The next `index` finds those too.
    """

    version: int
    files: int = 0
    damaged: list[dict[str, str]] = field(default_factory=list)
    repaired: bool = False
    dropped: list[str] = field(default_factory=list)
    unnamed: int = 0

    @property
    def ok(self) -> bool:
        """Whether the store is sound now."""
        return self.repaired or not self.damaged

    def json(self) -> dict[str, Any]:
        return {"ok": self.ok} | asdict(self)


def _fault(name: str, error: DamageError) -> dict[str, str]:
    return {"file": name, "reason": str(error).partition(f"{name} ")[2].partition(";")[0]}


def _check(store: Store, profile: dict[str, Any], unit: ShardEntry | File) -> list[dict[str, str]]:
    """The faults of a shard or of one file, read from the store itself and never from a cache."""
    faults = []
    for file in [unit] if isinstance(unit, File) else unit.files():
        try:
            file.check(store.files.read(file.name))
        except DamageError as error:
            faults.append(_fault(file.name, error))
    if isinstance(unit, ShardEntry):
        try:
            finished_shard(store.files, unit.name, recorded_profile(profile))
        except DamageError as error:
            faults.append(_fault(f"{unit.folder}/finished.json", error))
    return faults


def _sound_manifest(store: Store, report: VerifyReport) -> Manifest:
    """The newest manifest that is whole, under the newest number."""
    for version in range(report.version, 0, -1):
        try:
            return replace(store.manifest(version), version=report.version)
        except DamageError as error:
            report.damaged.append(_fault(manifest_name(version), error))
    raise StoreError(f"{manifest_name(report.version)} is damaged, and no earlier one is whole; index into a new store")


def _without(job: Job, manifest: Manifest, bad: list[ShardEntry | File], report: VerifyReport) -> Manifest:
    for entry in bad:
        if isinstance(entry, ShardEntry):
            report.unnamed += entry.images
            with suppress(DamageError):
                keys = Shard(job.store.files, entry, recorded_profile(manifest.profile)).keys.all()
                report.dropped += [key for key, live in zip(keys, entry.live(), strict=True) if live]
                report.unnamed -= entry.images
    prefilter = None if any(isinstance(unit, File) for unit in bad) else manifest.prefilter
    return replace(manifest, shards=[shard for shard in manifest.shards if shard not in bad], prefilter=prefilter)


def verify(store: Location, *, repair: bool = False, root: Any = None, **where: Any) -> VerifyReport:
    """Check every checksum. Only a wrong one or a confirmed absence is damage; any other fault raises.

    `repair` publishes a version without the damaged shards, so that the next `index` encodes their images again.
    `where` takes `workers`, `scheduler` or `client`, and `progress`. No source is read, so `root` changes nothing.
    """
    with Job("verify", store, **where) as job:
        job.store.require()
        job.write() if repair else job.watch()
        while (report := VerifyReport(job.store.version())).version:
            manifest = _sound_manifest(job.store, report)
            units: list[ShardEntry | File] = [
                *manifest.shards,
                *(manifest.prefilter.files() if manifest.prefilter else ()),
            ]
            job.stage("verifying", len(units), "parts")
            found = list(job.map(partial(_check, job.store, manifest.profile), units, lambda _: 1))
            report.files = 1 + len(manifest.shards) + len(list(manifest.files()))
            report.damaged += sorted(
                (fault for _, faults in found for fault in faults), key=lambda fault: fault["file"]
            )
            if report.damaged and job.store.version() != report.version:
                continue  # A compaction may have deleted what we were reading.
            if not (repair and report.damaged):
                break
            if published := publish_draft(
                job, _without(job, manifest, [unit for unit, faults in found if faults], report)
            ):
                report.version, report.repaired = published.version, True
                break
        job.report({"version": report.version, "ok": report.ok, "damaged": len(report.damaged)})
        return report
