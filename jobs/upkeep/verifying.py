"""The job that checks every file of a store's newest version, and repairs it by dropping what is damaged."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Unpack

from regionmatch.index.errors import DamageError, Keyword, StoreError
from regionmatch.index.profiles import recorded_profile
from regionmatch.index.runtime import spelled_out
from regionmatch.index.store import (
    FINISHED,
    ExpiredError,
    File,
    Location,
    Manifest,
    Shard,
    ShardEntry,
    Store,
    attribute_dtypes,
    damage,
    finished_shards,
    manifest_name,
    read_finished,
    version_of,
    witnessed_version,
)
from regionmatch.jobs.core import Job, JobOptions, publish_draft

Unit = ShardEntry | File


@dataclass
class VerifyReport:
    """`damaged` names each bad file with its fault, and `dropped` the keys that a repair removed.

    `unnamed` counts dropped images whose keys were themselves damaged. The next `index` finds those too.
    `went_back_to` is the version that was checked in place of a damaged manifest's, or 0 if none is whole.
    `lost_attributes` names the attributes that a repair took from some images. `index` needs their table again.
    """

    version: int
    files: int = 0
    damaged: list[dict[str, str]] = field(default_factory=list)
    repaired: bool = False
    dropped: list[str] = field(default_factory=list)
    unnamed: int = 0
    went_back_to: int | None = None
    lost_attributes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether the store is sound now."""
        return self.repaired or not self.damaged

    def error(self) -> DamageError | None:
        """The damage that is left, as an error."""
        if self.ok:
            return None
        files = f"{len(self.damaged):,} file{'s' * (len(self.damaged) != 1)}"
        return DamageError(f"{files} damaged; run again with ", Keyword("repair", True), ", then index again")

    def json(self) -> dict[str, Any]:
        return {"ok": self.ok} | asdict(self)


def _fault(error: DamageError) -> dict[str, str]:
    return {"file": error.file, "reason": error.fault}


def _check(store: Store, unit: Unit) -> list[dict[str, str]]:
    """The faults of a shard or of one file, read from the store itself and never from a cache."""
    faults = []
    for file in [unit] if isinstance(unit, File) else unit.files():
        try:
            file.check(store.files.read(file.name))
        except DamageError as error:
            faults.append(_fault(error))
    if isinstance(unit, ShardEntry) and not unit.pack:
        record = f"{unit.folder}/{FINISHED}"
        try:
            if read_finished(store.files, unit.name)[1].sums != unit.sums:
                raise damage(record, "has other checksums than the manifest")
        except DamageError as error:
            faults.append(_fault(error))
    return faults


def _sound_manifest(store: Store, report: VerifyReport) -> Manifest | None:
    """The newest manifest that is whole. A gap below one that exists is no damage, since sweeps leave gaps."""
    listed = map(version_of, store.files.names("manifests"))
    kept = sorted((version for version in listed if 0 < version <= report.version), reverse=True)
    for version in [*range(report.version, max(kept, default=0), -1), *kept]:
        try:
            return store.manifest(version)
        except DamageError as error:
            report.damaged.append(_fault(error))
        except ExpiredError:
            if version == report.version:  # Only a version that was replaced expires.
                report.damaged.append({"file": manifest_name(version + 1), "reason": "is missing"})
            break
    return None


def _empty_manifest(store: Store) -> Manifest:
    """An empty version, for a store with no whole manifest. The next `index` copies its rows from the shards."""
    for profile, _ in finished_shards(store.files):
        return Manifest(profile)
    raise StoreError(f"{store.location} has no manifest or shard that is whole; index into a new store")


def _damaged_units(job: Job, manifest: Manifest, report: VerifyReport) -> list[Unit]:
    units: list[Unit] = [*manifest.shards, *(manifest.prefilter.files() if manifest.prefilter else ())]
    job.stage("verifying", len(units), "parts")
    found = {unit.name: faults for unit, faults in job.map(partial(_check, job.store), units, lambda _: 1)}
    report.files = 1 + sum(not shard.pack for shard in manifest.shards) + len(list(manifest.files()))
    report.damaged += [fault for unit in units for fault in found[unit.name]]
    return [unit for unit in units if found[unit.name]]


def _without(job: Job, manifest: Manifest, bad: list[Unit], report: VerifyReport) -> Manifest:
    for entry in bad:
        if isinstance(entry, ShardEntry):
            report.unnamed += entry.images
            with suppress(DamageError):
                keys = Shard(job.store.files, entry, recorded_profile(manifest.profile)).keys.all()
                report.dropped += [key for key, live in zip(keys, entry.live(), strict=True) if live]
                report.unnamed -= entry.images
    prefilter = None if any(isinstance(unit, File) for unit in bad) else manifest.prefilter
    return replace(manifest, shards=[shard for shard in manifest.shards if shard not in bad], prefilter=prefilter)


def _only_uploads_came(job: Job, checked: Manifest | None) -> bool:
    """Whether the job's lease kept the checked version's files, and only writers have published since.

    Starting again for each of their versions might never end.
    """
    return bool(checked and job.run.begun and not job.store.has_job_after(checked.version))


def _lost_attributes(store: Store, manifest: Manifest | None, bad: list[Unit], went_back: bool) -> list[str]:
    """Those of the dropped shards. After going back, also those of the shards that the older version does not name."""
    shards = [unit for unit in bad if isinstance(unit, ShardEntry)]
    if went_back:
        named = {shard.name for shard in manifest.shards} if manifest else set()
        shards += [entry for _, entry in finished_shards(store.files, but=named)]
    return list(attribute_dtypes(shards))


def _attempt(job: Job, repair: bool) -> VerifyReport | None:
    """Check the newest version, and perhaps repair it. None means that another run has replaced it meanwhile."""
    store = job.store
    witnessed, listed = witnessed_version(store), store.version()
    report = VerifyReport(max(witnessed, listed))
    manifest = _sound_manifest(store, report)
    if report.damaged:
        report.went_back_to = manifest.version if manifest else 0
    bad = _damaged_units(job, manifest, report) if manifest else []
    whole = manifest if report.went_back_to is None else None
    if report.damaged and store.require().version() != listed and not _only_uploads_came(job, whole):
        return None  # A compaction may have deleted what we were reading.
    if report.damaged and repair:
        draft = _without(job, manifest or _empty_manifest(store), bad, report)
        if not (published := publish_draft(job, replace(draft, version=report.version), whole)):
            return None
        report.version, report.repaired = published.version, True
        report.lost_attributes = _lost_attributes(store, manifest, bad, report.went_back_to is not None)
    return report


@spelled_out
def verify(store: Location, *, repair: bool = False, **options: Unpack[JobOptions]) -> VerifyReport:
    """Check every checksum. Only a wrong one or a confirmed absence is damage; any other fault raises.

    `repair` publishes a version without the damaged shards, so that the next `index` encodes their images again.
    """
    with Job("verify", store, **options) as job:
        job.store.require()
        job.write() if repair else job.watch()
        while not (report := _attempt(job, repair)):
            pass
        dropped = {"dropped": len(report.dropped) + report.unnamed, "dropped_keys": report.dropped[:20]}
        job.report(report.json() | {"damaged": len(report.damaged), "damaged_files": report.damaged[:20]} | dropped)
        job.failure = report.error()
        return report
