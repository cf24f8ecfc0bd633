"""The jobs that change which sources a store has: `forget` and `relocate`. Neither reads an image."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress, islice
from operator import ne
from typing import Any, NamedTuple, Unpack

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
from regionmatch.index.store import Location, Manifest, Snapshot, SourceEntry
from regionmatch.jobs.core import Job, JobOptions, publish, sweep_if_possible
from regionmatch.jobs.indexing import Inventory, Scope, hand_over, move_sources
from regionmatch.jobs.upkeep.renaming import rewritten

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


def _run(name: str, store: Location, options: JobOptions, change: Callable[..., Manifest]) -> SourceReport:
    with Job(name, store, **options) as job:
        first, report = job.store.latest(), SourceReport()
        job.write()
        after = publish(job, lambda base: change(job, Snapshot(job.store, base or first), report))
        sweep_if_possible(job)
        report.version, report.images = after.version, after.images
        job.report(report.json())
        return report


def _keys(snapshot: Snapshot) -> Iterator[str]:
    return compress(snapshot.texts("keys"), snapshot.live)


def _holds(snapshot: Snapshot, place: str) -> bool:
    return any(under(key, place) for key in _keys(snapshot))


def _spelling(job: Job, given: Location, snapshot: Snapshot) -> str:
    """Return a location as the store spells it. If the store knows it, it is not resolved: it may be a link by now."""
    [(literal, _)], sources = parse_roots({given: given}), snapshot.manifest.sources
    literal = next((it for it in sources if composed(it) == composed(literal) and literal not in sources), literal)
    held = any(under(it, literal) for it in sources) or job.call(partial(_holds, snapshot, literal), snapshot.images)
    return literal if held else normalise(given, job.roots)


def _unknown(location: str, base: Manifest) -> SourceError:
    known = ", ".join(sorted(base.sources)[:5]) + (", …" if len(base.sources) > 5 else "")
    return SourceError(f"the store has no source at {location}; it has {known or 'none'}")


def _forgotten(location: str, others: Scope, stored: Inventory) -> tuple[Inventory, Inventory]:
    return hand_over(stored.take(np.array([owner == location for owner in stored.sources], bool)), others)


@spelled_out
def forget(source: Location, store: Location, **options: Unpack[JobOptions]) -> SourceReport:
    """Remove a source, with those of its images that no other source holds. It need not exist any more."""

    def change(job: Job, snapshot: Snapshot, report: SourceReport) -> Manifest:
        base, location = snapshot.manifest, _spelling(job, source, snapshot)
        # Users know the uploads by the folder that they gave. If that is a source too, the first `forget` takes it.
        if location not in base.sources and (inner := f"{location.rstrip('/')}/{UPLOADS}") in base.sources:
            location = inner
        if location not in base.sources:
            raise _unknown(location, base)
        sources = {other: kind for other, kind in base.sources.items() if other != location}
        draft, done = rewritten(job, base, partial(_forgotten, location, Scope([], sources)))
        report.removed, report.kept = done.removed, done.renamed
        failures = [failure for failure in base.failures if failure.source != location]
        return replace(draft, sources=sources, failures=failures)

    return _run("forget", store, options, change)


class _Move(NamedTuple):
    """From `before` to `after`. `scope` has the sources where they will be."""

    before: str
    after: str
    scope: Scope

    def place(self, location: str) -> str:
        return locate(location, ((self.before, self.after),))

    def owner(self, key: str, source: str) -> str:
        """A moved key's. A folder that is moved out of its source joins the one that it lands in, or becomes one."""
        source = self.place(source)
        return source if self.scope.is_list(source) or under(key, source) else self.scope.next_owner(key) or self.after

    def rule(self, stored: Inventory) -> tuple[Inventory, Inventory]:
        keys = list(map(self.place, stored.entries.keys))
        moved = Inventory(stored.entries._replace(keys=keys), list(map(self.owner, keys, stored.sources)), stored.rows)
        pairs = (zip(it.entries.keys, it.sources, strict=True) for it in (moved, stored))
        return stored.take(np.arange(0)), moved.take(np.array([*map(ne, *pairs)], bool))

    def survey(self, snapshot: Snapshot) -> tuple[int, list[str]]:
        """How many images move, and a sample of their new keys. Raises if two images would have one key."""

        def arrivals() -> Iterator[str]:
            return (new for key in _keys(snapshot) if under(new := self.place(key), self.after))

        hashes = np.sort(np.fromiter(map(hash, arrivals()), np.int64))
        repeated = set(hashes[1:][hashes[1:] == hashes[:-1]][:_SAMPLE].tolist())
        if repeated and max(Counter(key for key in arrivals() if hash(key) in repeated).values()) > 1:
            raise SourceError(
                f"the store has images at {self.after} already; forget that source first, or {self.before}"
            )
        count = sum(under(key, self.before) for key in _keys(snapshot))
        moving = (key for key in _keys(snapshot) if under(key, self.before) and self.before != self.after)
        return count, list(map(self.place, islice(moving, 0, None, count // _SAMPLE + 1)))


def _require_arrival(keys: list[str], after: str, roots: Roots) -> None:
    """Refuse a new place that does not exist, or that has none of some moved images."""
    place = locate(after, roots)
    if not is_s3(place) and not os.path.exists(place):
        raise SourceError(f"{place} does not exist; check the path, and that it is mounted")
    try:
        found = look_up(keys, roots)
    except OSError as error:
        raise SourceError(f"cannot look for the images at {place}: {cause(error)}") from error
    if keys and not found:
        raise SourceError(f"the images are not at {place}: there is no {locate(keys[0], roots)}; check the path")


@spelled_out
def relocate(old: Location, new: Location, store: Location, **options: Unpack[JobOptions]) -> SourceReport:
    """Record that what was at `old` is now at `new`: every key and source below it changes. `new` must exist."""

    def change(job: Job, snapshot: Snapshot, report: SourceReport) -> Manifest:
        base, before = snapshot.manifest, _spelling(job, old, snapshot)
        after = normalise(new, tuple(pair for pair in job.roots if not under(pair[0], before)))
        sources = move_sources(base.sources, ((before, after),))
        move = _Move(before, after, Scope([], sources))
        report.moved, sample = job.call(partial(move.survey, snapshot), snapshot.images)
        if not report.moved and not any(under(source, before) for source in base.sources):
            raise _unknown(before, base)
        _require_arrival(sample, after, job.roots)
        draft, done = rewritten(job, base, move.rule)
        failures = sorted(
            it._replace(key=(key := move.place(it.key)), source=move.owner(key, it.source)) for it in base.failures
        )
        if after in done.owners | {failure.source for failure in failures}:
            sources.setdefault(after, SourceEntry("prefix" if is_s3(after) else "folder", []))
        return replace(draft, sources=sources, failures=failures)

    return _run("relocate", store, options, change)
