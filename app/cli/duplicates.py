"""`regionmatch duplicates`."""

from typing import Annotated, Unpack

from typer import Option

import regionmatch as rm
from regionmatch.cli.options import Json, Store, flags
from regionmatch.cli.output import counted, print_json, say
from regionmatch.jobs.core import JobOptions


@flags(JobOptions)
def duplicates(
    store: Store,
    out: Annotated[str | None, Option(metavar="DIR", help="Write a page and a table of the groups here.")] = None,
    json: Json = False,
    **options: Unpack[JobOptions],
) -> None:
    """Group copies and near copies. Nothing is deleted."""
    report = rm.duplicates(store, out=out, **options)
    if json:
        return print_json(report.json())
    for group in report.groups:
        for line in (*group, ""):
            say(line)
    grouped = counted(report.copies + len(report.groups), "image")
    say(f"{grouped} of {report.images:,} in {counted(len(report.groups), 'group')} of copies; nothing was deleted")
    for file in report.files:
        say(f"wrote {file}")
