"""A store's state at a glance. It reads no shard, and loads no kernel."""

from dataclasses import asdict, dataclass
from typing import Any

from regionmatch.index.io import Kind
from regionmatch.index.sources import AnyRoots
from regionmatch.index.store.derived import PrefilterEntry
from regionmatch.index.store.manifest import Manifest
from regionmatch.index.store.runs import Record, read_runs
from regionmatch.index.store.schema import attribute_kinds
from regionmatch.index.store.store import Location, Store


@dataclass(frozen=True)
class Status:
    """The newest version of a store.

    bytes:      the size of its files.
    attributes: each one's kind, by name.
    last_run:   the record of the newest `index` run.
    """

    store: str
    format: int
    version: int
    images: int
    profile: str | None
    parameters: dict[str, Any]
    bytes: int
    shards: int
    sources: list[str]
    failed: list[dict[str, str]]
    attributes: dict[str, Kind]
    prefilter: dict[str, float] | None
    last_run: Record | None

    def json(self) -> dict[str, Any]:
        return asdict(self)


def status(store: Location, *, root: AnyRoots = None) -> Status:
    """Describe a store. It reads no source, so `root` changes nothing."""
    opened = Store(store).require()
    return status_of(opened, opened.newest() or Manifest({"name": None, "parameters": {}}))


def _measured(prefilter: PrefilterEntry) -> dict[str, float]:
    whole = {name: getattr(prefilter, name) for name in ("candidates", "probes", "recall")}
    return whole | ({"box_recall": prefilter.boxes.recall} if prefilter.boxes else {})


def status_of(store: Store, manifest: Manifest, last_run: bool = True) -> Status:
    """Describe one version of a store. Without `last_run`, nothing is read."""
    return Status(
        store=store.location,
        format=manifest.format,
        version=manifest.version,
        images=manifest.images,
        profile=manifest.profile["name"],
        parameters=manifest.profile["parameters"],
        bytes=sum(file.size for file in manifest.files()),
        shards=len(manifest.shards),
        sources=sorted(manifest.sources),
        failed=[{"key": failure.key, "reason": failure.reason} for failure in manifest.failures],
        attributes=attribute_kinds(manifest.shards),
        prefilter=_measured(manifest.prefilter) if manifest.prefilter else None,
        last_run=next(iter(read_runs(store, "index", 1)), None) if last_run else None,
    )
