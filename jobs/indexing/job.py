"""The indexing job."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Unpack

from regionmatch.index.errors import Keyword, SourceError, StoreError, UsageError
from regionmatch.index.profiles import AnyParameters, Profile, get_profile, recorded_profile
from regionmatch.index.runtime import spelled_out
from regionmatch.index.sources import is_s3, is_uploads, locate, normalise, parse_roots, under
from regionmatch.index.store import Location, Manifest, columns_of
from regionmatch.jobs.core import Job, JobOptions, publish, sweep_if_possible
from regionmatch.jobs.indexing.catalogue import TableReport, UserTable
from regionmatch.jobs.indexing.update import Update


class Failed(NamedTuple):
    key: str
    reason: str


@dataclass(frozen=True)
class BuildReport:
    """What a run did.

    images:    the size of the whole store.
    moved:     images that count as both removed and added.
    unchanged: the sources' images that were stored already, also those that were only touched.
    encoded:   the images that this run decoded.
    ignored:   the other files, by extension.
    attributes: how the attributes table fitted, if one was given.
    """

    version: int
    images: int
    added: int
    changed: int
    removed: int
    moved: int
    unchanged: int
    encoded: int
    failed: list[Failed]
    ignored: dict[str, int]
    dry_run: bool
    seconds: float
    attributes: TableReport | None = None

    def json(self) -> dict[str, Any]:
        return asdict(self) | {"failed": [failure._asdict() for failure in self.failed]}


class UnreadableSourceError(SourceError):
    """A source has no readable image. The other sources were indexed, and `report` tells the rest."""

    def __init__(self, message: str, report: BuildReport | None = None) -> None:
        super().__init__(message)
        self.report = report


def _profile(base: Manifest | None, name: str | Profile | None, parameters: AnyParameters) -> Profile:
    """The store's profile, which what the user asks for must not contradict, or else the one asked for."""
    held = None if base is None else recorded_profile(base.profile)
    asked = get_profile(name, parameters, held)
    if held and asked != held:
        has = f"{held.told_from(asked)}, not {asked.told_from(held)}"
        raise StoreError(f"the store has profile {has}, and can have only one; index into a new store")
    columns_of(asked)  # This refuses, before any work, an extra that is named like one of the store's columns.
    return asked


def _may_make_store(job: Job, locations: list[str]) -> bool:
    """Whether a first run that has failed may make the store, just for its record.

    It may not make the folders above the store, since their disk may be unmounted. Nor may it write inside a source.
    """
    store = job.store.location
    inside = any(under(store, locate(location, job.roots)) for location in locations)
    return not inside and (is_s3(store) or os.path.isdir(os.path.dirname(store)))


@spelled_out
def build(
    sources: Location | Iterable[Location],
    store: Location,
    *,
    profile: str | Profile | None = None,
    set: AnyParameters = None,
    attributes: Location | None = None,
    columns: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] = (),
    dry_run: bool = False,
    max_removed: float = 0.5,
    retry_failed: bool = False,
    **options: Unpack[JobOptions],
) -> BuildReport:
    """Make a store agree with some sources, encoding only what is new or changed. Images from other sources stay.

    profile, set: the profile of a new store, and its parameters.
    attributes:   a CSV or Parquet table, whose columns replace the attributes of the sources' images.
    columns:      the names of the only columns to store.
    exclude:      glob patterns of files and folders to leave out.
    dry_run:      count what would change, and write nothing.
    max_removed:  the greatest share of a source's images that may be removed, or lose their row in the table.
    retry_failed: also try the files that could not be decoded, and have not changed since.
    """
    if not 0 <= max_removed <= 1:
        raise UsageError(Keyword("max_removed"), f" is a share from 0 to 1, not {max_removed:g}")
    roots = parse_roots(options.get("root"))
    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    locations = list(dict.fromkeys(normalise(source, roots) for source in given))
    if not locations:
        raise UsageError("give at least one source")
    patterns = [exclude] if isinstance(exclude, str) else list(exclude or ())
    if columns is not None and attributes is None:
        raise UsageError(Keyword("columns"), " chooses among a table's columns; give ", Keyword("attributes"), " too")
    if not isinstance(attributes, str | os.PathLike | None):
        raise UsageError(
            Keyword("attributes"), f" is the path of a CSV or Parquet file, not a {type(attributes).__name__}"
        )

    with Job("index", store, **options) as job:
        if job.store.exists() and not dry_run:
            job.write()
        table = None if attributes is None else UserTable.at(attributes, roots, columns)
        update = Update(job, locations, patterns, max_removed, retry_failed, dry_run, table)

        def change(base: Manifest | None) -> Manifest | None:
            chosen = _profile(base, profile, set)
            draft = update.draft(base or Manifest(chosen.record()))
            may_be_empty = any(map(is_uploads, draft.sources)) and not draft.failures
            return draft if base or draft.shards or may_be_empty else None

        try:
            manifest = publish(job, change) or Manifest({})
        except SourceError:
            if not dry_run and _may_make_store(job, locations):
                with suppress(StoreError):
                    job.write()  # So that a first run which fails leaves a record too.
            raise
        if not dry_run:
            sweep_if_possible(job)
        tally = update.tally
        report = BuildReport(
            manifest.version,
            manifest.images + (tally.counts.added - tally.counts.removed if dry_run else 0),
            *tally.counts,
            encoded=update.encoded,
            failed=[Failed(failure.key, failure.reason) for failure in tally.failed],
            ignored=tally.ignored,
            dry_run=dry_run,
            seconds=job.run.seconds,
            attributes=update.table_report,
        )
        failures = [failure._asdict() for failure in report.failed[:100]]
        brief = {"failed": len(report.failed), "attributes": report.attributes and report.attributes.counts()}
        job.report(report.json() | brief | {"failures": failures, "sources": locations[:20]})
        for source, failure in tally.unreadable.items():
            raise UnreadableSourceError(f"no image of {source} could be read; {failure.key}: {failure.reason}", report)
        return report
