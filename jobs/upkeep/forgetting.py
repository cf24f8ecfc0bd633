"""The jobs that change which sources a store has: `forget` and `relocate`. Neither reads an image."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from itertools import chain
from operator import ne
from typing import Any, Unpack

import numpy as np

from regionmatch.index.errors import SourceError
from regionmatch.index.runtime import spelled_out
from regionmatch.index.sources import (
    UPLOADS,
    Roots,
    cause,
    composed,
    is_s3,
    locate,
    look_up,
    normalise,
    parse_roots,
    under,
)
from regionmatch.index.store import Location, Manifest, Snapshot, SourceEntry, damage
from regionmatch.jobs.core import Job, JobOptions, Renaming, copy_rows, publish, sweep_if_possible
from regionmatch.jobs.indexing import Inventory, Scope, hand_over, move_sources, stored_images

_SAMPLE = 64


@dataclass
class SourceReport:
    """`kept` counts the images of a forgotten source that stay because they lie in another."""

    version: int = 0
    images: int = 0
    removed: int = 0
    kept: int = 0
    moved: int = 0

    def json(self) -> dict[str, Any]:
        return asdict(self)


def _renamed(job: Job, base: Manifest, renamed: Inventory, gone: np.ndarray) -> Manifest:
    """The base with some rows under new names, and without others."""
    shards, copied = copy_rows(job, base, renamed.rows, Renaming(renamed.entries, renamed.sources))
    if not copied.all():
        shard = base.shards[np.searchsorted(base.starts(), renamed.rows[~copied][0], "right") - 1]
        raise damage(shard.folder, "is damaged")
    draft = base.without(np.concatenate([renamed.rows, gone]))
    return replace(draft, shards=draft.shards + shards)


def _run(name: str, store: Location, options: JobOptions, change: Callable[..., Manifest]) -> SourceReport:
    with Job(name, store, **options) as job:
        first, report = job.store.latest(), SourceReport()
        job.write()
        after = publish(
            job, lambda base: change(job, base or first, stored_images(Snapshot(job.store, base or first)), report)
        )
        sweep_if_possible(job)
        report.version, report.images = after.version, after.images
        job.report(report.json())
        return report


def _spelling(given: Location, base: Manifest, stored: Inventory, roots: Roots) -> str:
    """Return a location as the store spells it. If the store knows it, it is not resolved: it may be a link by now."""
    [(literal, _)] = parse_roots({given: given})
    literal = next(
        (it for it in base.sources if composed(it) == composed(literal) and literal not in base.sources), literal
    )
    held = any(under(location, literal) for location in chain(base.sources, stored.entries.keys))
    return literal if held else normalise(given, roots)


def _unknown(location: str, base: Manifest) -> SourceError:
    known = ", ".join(sorted(base.sources)[:5]) + (", …" if len(base.sources) > 5 else "")
    return SourceError(f"the store has no source at {location}; it has {known or 'none'}")


@spelled_out
def forget(source: Location, store: Location, **options: Unpack[JobOptions]) -> SourceReport:
    """Remove a source, with those of its images that no other source holds. It need not exist any more."""

    def change(job: Job, base: Manifest, stored: Inventory, report: SourceReport) -> Manifest:
        location = _spelling(source, base, stored, job.roots)
        # Users know the uploads by the folder that they gave. If that is a source too, the first `forget` takes it.
        if location not in base.sources and (inner := f"{location.rstrip('/')}/{UPLOADS}") in base.sources:
            location = inner
        if location not in base.sources:
            raise _unknown(location, base)
        sources = {other: kind for other, kind in base.sources.items() if other != location}
        own = stored.take(np.array([owner == location for owner in stored.sources], bool))
        gone, kept = hand_over(own, Scope([], sources))
        report.removed, report.kept = gone.number, kept.number
        failures = [failure for failure in base.failures if failure.source != location]
        return replace(_renamed(job, base, kept, gone.rows), sources=sources, failures=failures)

    return _run("forget", store, options, change)


def relocated(base: Manifest, stored: Inventory, before: str, after: str) -> tuple[Manifest, Inventory]:
    """Move `before` to `after`. Return the base with its sources and failures moved, and the renamed images."""

    def move(location: str) -> str:
        return locate(location, ((before, after),))

    sources = move_sources(base.sources, ((before, after),))
    scope, owners = Scope([], sources), {at: move(at) for at in base.sources}

    def owner(key: str, source: str) -> str:
        """A folder that is moved out of its source joins the one that it lands in, or becomes one."""
        source = owners.get(source, source)
        if not (scope.is_list(source) or under(key, source)):
            source = scope.next_owner(key) or after
            sources.setdefault(source, SourceEntry("prefix" if is_s3(after) else "folder", []))
        return source

    keys = list(map(move, stored.entries.keys))
    if len(set(keys)) < len(keys):
        raise SourceError(f"the store has images at {after} already; forget that source first, or {before}")
    images = Inventory(stored.entries._replace(keys=keys), list(map(owner, keys, stored.sources)), stored.rows)
    renamed = [*map(ne, zip(keys, images.sources, strict=True), zip(stored.entries.keys, stored.sources, strict=True))]
    failures = sorted(it._replace(key=move(it.key), source=owner(move(it.key), it.source)) for it in base.failures)
    return replace(base, sources=sources, failures=failures), images.take(np.array(renamed, bool))


def _require_arrival(keys: list[str], after: str, roots: Roots) -> None:
    """Refuse a new place that does not exist, or that has none of a sample of the moved images."""
    place = locate(after, roots)
    if not is_s3(place) and not os.path.exists(place):
        raise SourceError(f"{place} does not exist; check the path, and that it is mounted")
    try:
        found = look_up(keys[:: len(keys) // _SAMPLE + 1], roots)
    except OSError as error:
        raise SourceError(f"cannot look for the images at {place}: {cause(error)}") from error
    if keys and not found:
        raise SourceError(f"the images are not at {place}: there is no {locate(keys[0], roots)}; check the path")


@spelled_out
def relocate(old: Location, new: Location, store: Location, **options: Unpack[JobOptions]) -> SourceReport:
    """Record that what was at `old` is now at `new`: every key and source below it changes. `new` must exist."""

    def change(job: Job, base: Manifest, stored: Inventory, report: SourceReport) -> Manifest:
        before = _spelling(old, base, stored, job.roots)
        after = normalise(new, tuple(pair for pair in job.roots if not under(pair[0], before)))
        report.moved = sum(under(key, before) for key in stored.entries.keys)
        if not report.moved and not any(under(source, before) for source in base.sources):
            raise _unknown(before, base)
        draft, renamed = relocated(base, stored, before, after)
        _require_arrival([key for key in renamed.entries.keys if under(key, after)], after, job.roots)
        return _renamed(job, draft, renamed, np.arange(0))

    return _run("relocate", store, options, change)
