"""`regionmatch index`."""

from typing import Annotated, Any, Unpack

from typer import Argument, Option

import regionmatch as rm
from regionmatch.cli.options import Json, Store, flags
from regionmatch.cli.output import counted, print_json, say
from regionmatch.index.errors import SourceError
from regionmatch.jobs.core import JobOptions

_SHOWN = 5


def _some(count: int, noun: str, fault: str, examples: list[str]) -> None:
    if count:
        say(f"{counted(count, noun)} {fault}: {', '.join(examples[:_SHOWN])}{', …' * (count > _SHOWN)}")


def _print_table(table: Any) -> None:
    for note in table.notes:
        say(f"{table.table}: {note}")
    for row in table.ambiguous_rows:
        say(f"ambiguous: {table.table}, line {row['line']}: {row['name']!r} {row['reason']}")
    if table.ambiguous > len(table.ambiguous_rows):
        say(f"ambiguous: {counted(table.ambiguous - len(table.ambiguous_rows), 'more row')}")
    _some(
        table.unmatched, "row", "with no image", [f"{it['name']!r} (line {it['line']})" for it in table.unmatched_rows]
    )
    _some(table.missing, "image", "with no row", table.missing_images)
    if table.dropped:
        say(f"attributes dropped: {', '.join(table.dropped)}")
    columns = ", ".join(f"{name} ({kind})" for name, kind in table.columns.items()) or "none"
    say(f"attributes of {counted(table.matched, 'image')}, by {table.named_by} ({table.updated:,} updated): {columns}")


def print_build(report: Any, json: bool = False) -> None:
    if json:
        return print_json(report.json())
    for key, reason in report.failed:
        say(f"failed: {key}: {reason}")
    if report.ignored:
        say("not images: " + ", ".join(f"{count:,} {ending}" for ending, count in list(report.ignored.items())[:10]))
    if report.attributes:
        _print_table(report.attributes)
    names = ("added", "changed", "removed", "unchanged", "encoded")
    counts = ", ".join(f"{getattr(report, name):,} {name}" for name in names) + f", {len(report.failed):,} failed"
    state = "dry run: the store would have" if report.dry_run else f"version {report.version}:"
    say(f"{state} {counted(report.images, 'image')} ({counts}) in {report.seconds:.1f} s")


@flags(JobOptions)
def index(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Folders, files, archives, S3 prefixes, lists.")],
    store: Store,
    profile: Annotated[
        str | None, Option(help="A new store's: default, neural, partition, mixture, slic or moments.")
    ] = None,
    set: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Set a parameter of the profile.")] = None,
    attributes: Annotated[
        str | None, Option(metavar="TABLE", help="A CSV or Parquet table. Its columns become the images' attributes.")
    ] = None,
    columns: Annotated[str | None, Option(metavar="A,B", help="Store only these columns of the table.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="GLOB", help="Leave out matching files and folders.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count what would change, and write nothing.")] = False,
    max_removed: Annotated[float, Option(metavar="SHARE", help="Stop if more of a source's images are gone.")] = 0.5,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Try undecodable files again.")] = False,
    json: Json = False,
    **options: Unpack[JobOptions],
) -> None:
    """Make the store agree with the sources."""
    try:
        report = rm.build(
            sources,
            store,
            profile=profile,
            set=set,
            attributes=attributes,
            columns=columns,
            exclude=exclude or (),
            dry_run=dry_run,
            max_removed=max_removed,
            retry_failed=retry_failed,
            **options,
        )
    except SourceError as error:
        if partial := getattr(error, "report", None):
            print_build(partial, json)
        raise
    print_build(report, json)
