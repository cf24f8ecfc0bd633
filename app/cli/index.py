"""`regionmatch index`."""

from typing import Annotated, Any, Unpack

from typer import Argument, Option

import regionmatch as rm
from regionmatch.cli.options import Json, Store, flags
from regionmatch.cli.output import counted, print_json, say
from regionmatch.index.errors import SourceError
from regionmatch.jobs.core import JobOptions


def print_build(report: Any, json: bool = False) -> None:
    if json:
        return print_json(report.json())
    for key, reason in report.failed:
        say(f"failed: {key}: {reason}")
    if report.ignored:
        say("not images: " + ", ".join(f"{count:,} {ending}" for ending, count in list(report.ignored.items())[:10]))
    names = ("added", "changed", "removed", "unchanged", "encoded")
    counts = ", ".join(f"{getattr(report, name):,} {name}" for name in names) + f", {len(report.failed):,} failed"
    state = "dry run: the store would have" if report.dry_run else f"version {report.version}:"
    say(f"{state} {counted(report.images, 'image')} ({counts}) in {report.seconds:.1f} s")


@flags(JobOptions)
def index(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Folders, files, tars, s3:// prefixes or lists.")],
    store: Store,
    profile: Annotated[str | None, Option(help="A new store's: default, partition, mixture, slic or moments.")] = None,
    set: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Set a parameter of the profile.")] = None,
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
