"""`regionmatch duplicates`."""

from itertools import islice
from typing import Annotated, Any

from typer import Option

import regionmatch as rm
from regionmatch.cli.options import Json, Store, flags
from regionmatch.cli.output import counted, print_json, say, warn
from regionmatch.index.query import FilterOptions
from regionmatch.index.runtime import declared
from regionmatch.jobs.core import JobOptions

_NAMED_FILES = 10


@flags(FilterOptions, JobOptions, only=("where", *declared(JobOptions)))
def duplicates(
    store: Store,
    out: Annotated[str | None, Option(metavar="DIR", help="Write a page to review and a table here.")] = None,
    edits: Annotated[bool, Option("--edits", help="Also find crops, mirror images and other edits.")] = False,
    against: Annotated[str | None, Option(metavar="STORE", help="Pair images only with those of this store.")] = None,
    distinct: Annotated[str | None, Option(metavar="FILE", help="A CSV of pairs that are no copies.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Group the files that show one picture, with the one to keep first. Nothing is deleted."""
    from rich.filesize import decimal

    report = rm.duplicates(store, out=out, edits=edits, against=against, distinct=distinct, **options)
    if json:
        return print_json(report.json())
    for group in report.groups:
        for line in (*group, ""):
            say(line)
    for edit in report.edits:
        for line in (f"edit: {', '.join(edit['changes'])}", f"  {edit['first']}", f"  {edit['second']}", ""):
            say(line)
    for keys in report.links if against else ():
        for line in ("one file, in both stores:", *(f"  {key}" for key in dict.fromkeys(keys)), ""):
            say(line)
    grouped = counted(report.copies + len(report.groups), "image")
    grouped += " of both stores" if against else f" of {report.images:,}"
    say(f"{grouped} in {counted(len(report.groups), 'group')} of copies; nothing was deleted")
    if report.groups:
        say(f"keeping only the first of each group would free {decimal(report.spare_bytes)}")
    if edits:
        say(counted(len(report.edits), "edit"))
    if report.links:
        where = "in both stores" if against else "with several names, such as links"
        say(f"{counted(len(report.links), 'file')} {where}, with nothing to delete")
    if report.unknown_pairs:
        warn(f"ignored {counted(report.unknown_pairs, 'pair')} of {distinct} with an image that is not stored")
    if report.unchecked:
        warn(f"left out {counted(report.unchecked, 'file')} that could not be checked:")
        for key, why in islice(report.unchecked_files.items(), _NAMED_FILES):
            warn(f"  {why if key in why else f'{key}: {why}'}")
    for file in report.files:
        say(f"wrote {file}")
