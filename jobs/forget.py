"""The jobs that change which sources a store has: `forget` and `relocate`. Neither reads an image."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from regionmatch.index.errors import SourceError
from regionmatch.index.sources.locations import locate, normalise, parse_roots, under
from regionmatch.index.store.checksums import damage
from regionmatch.index.store.manifest import Manifest, Source
from regionmatch.index.store.snapshot import Snapshot
from regionmatch.index.store.store import Location
from regionmatch.jobs.build.plan import Images, Scope, hand_over
from regionmatch.jobs.build.stored import stored_images
from regionmatch.jobs.copying import copy_rows
from regionmatch.jobs.job import Job
from regionmatch.jobs.publish import publish
from regionmatch.jobs.sweep import sweep_if_possible


@dataclass
class SourceReport:
    version: int = 0
    images: int = 0
    removed: int = 0
    moved: int = 0

    def json(self) -> dict[str, Any]:
        return asdict(self)


def _renamed(job: Job, base: Manifest, renamed: Images, gone: np.ndarray) -> Manifest:
    """The base with some rows under new names, and without others."""
    shards, copied = copy_rows(job, base, renamed.rows, (renamed.entries, renamed.sources))
    if not copied.all():
        shard = base.shards[np.searchsorted(base.starts(), renamed.rows[~copied][0], "right") - 1]
        raise damage(shard.folder, "is damaged")
    draft = base.without(np.concatenate([renamed.rows, gone]))
    return replace(draft, shards=draft.shards + shards)


def _run(name: str, store: Location, where: Any, change: Callable[..., Manifest]) -> SourceReport:
    with Job(name, store, **where) as job:
        first, report = job.store.latest(), SourceReport()
        job.write()
        after = publish(
            job, lambda base: change(job, base or first, stored_images(Snapshot(job.store, base or first)), report)
        )
        sweep_if_possible(job)
        report.version, report.images = after.version, after.images
        job.report(report.json())
        return report


def _spelling(given: Location, base: Manifest, root: Any) -> str:
    """A location as the store spells it. One that has become a link since is not followed."""
    [(literal, _)] = parse_roots({given: given})
    return literal if any(under(source, literal) for source in base.sources) else normalise(given, parse_roots(root))


def _unknown(location: str, base: Manifest) -> SourceError:
    known = ", ".join(sorted(base.sources)[:5]) + (", …" if len(base.sources) > 5 else "")
    return SourceError(f"the store has no source at {location}; it has {known or 'none'}")


def forget(source: Location, store: Location, *, root: Any = None, **where: Any) -> SourceReport:
    """Remove a source, with those of its images that no other source holds. It need not exist any more.

    `where` takes `workers`, `scheduler` or `client`, and `progress`.
    """

    def change(job: Job, base: Manifest, stored: Images, report: SourceReport) -> Manifest:
        location = _spelling(source, base, root)
        if location not in base.sources:
            raise _unknown(location, base)
        sources = {other: kind for other, kind in base.sources.items() if other != location}
        scope = Scope([], sources)
        gone, kept = hand_over(
            stored.take(np.array([owner == location for owner in stored.sources], bool)), scope, False
        )
        report.removed = gone.number
        failures = [failure for failure in base.failures if failure.source != location]
        return replace(_renamed(job, base, kept, gone.rows), sources=sources, failures=failures)

    return _run("forget", store, where, change)


def relocate(old: Location, new: Location, store: Location, *, root: Any = None, **where: Any) -> SourceReport:
    """Record that what was at `old` is now at `new`: every key and source below it changes.

    `where` takes `workers`, `scheduler` or `client`, and `progress`.
    """

    def change(job: Job, base: Manifest, stored: Images, report: SourceReport) -> Manifest:
        before, after = _spelling(old, base, root), normalise(new, parse_roots(root))

        def move(location: str) -> str:
            return locate(location, ((before, after),))

        owners = {source: move(source) for source in {*base.sources, *stored.sources}}
        keys, sources = list(map(move, stored.entries.keys)), [owners[source] for source in stored.sources]
        moved = np.array([under(key, before) for key in stored.entries.keys], bool)
        renamed = moved | np.array([owners[source] != source for source in stored.sources], bool)
        if not renamed.any() and not any(under(source, before) for source in base.sources):
            raise _unknown(before, base)
        if len(set(keys)) < len(keys):
            raise SourceError(f"the store has images at {after} already; forget that source first, or {before}")
        report.moved = int(moved.sum())
        images = Images(stored.entries._replace(keys=keys), sources, stored.rows).take(renamed)
        return replace(
            _renamed(job, base, images, np.arange(0)),
            # Whether the new place is a mount point is for the next run to see.
            sources={owners[at]: it if owners[at] == at else Source(it.kind, []) for at, it in base.sources.items()},
            failures=sorted(it._replace(key=move(it.key), source=move(it.source)) for it in base.failures),
        )

    return _run("relocate", store, where, change)
