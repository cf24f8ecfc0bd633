"""`regionmatch neighbours` and `regionmatch export`."""

from typing import Annotated, Any

from typer import Option

import regionmatch as rm
from regionmatch.cli.options import Json, Store, flags
from regionmatch.cli.output import counted, print_json, say, warn
from regionmatch.index.query import DEFAULT_HITS, RuleOptions, SearchOptions
from regionmatch.index.runtime import declared
from regionmatch.jobs.core import JobOptions

Out = Annotated[str, Option("--out", metavar="FILE", help="A path or s3:// URL that ends in .csv or .parquet.")]


def _print(table: Any, json: bool) -> None:
    for note in table.notes:
        warn(f"regionmatch: {note}")
    if json:
        return print_json(table.json())
    say(f"wrote {counted(table.rows, 'row')} for {counted(table.images, 'image')} to {table.file}")


@flags(SearchOptions, JobOptions, only=("where", *declared(RuleOptions), *declared(JobOptions)))
def neighbours(
    store: Store,
    out: Out,
    k: Annotated[int, Option("-k", help="The most neighbours of each image.")] = DEFAULT_HITS,
    same: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="An attribute that neighbours must share. Repeatable.")
    ] = None,
    against: Annotated[str | None, Option(metavar="STORE", help="Take the neighbours from this store.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Write a table of every image's nearest neighbours."""
    _print(rm.neighbours(store, out, k=k, same=same, against=against, **options), json)


@flags(SearchOptions, JobOptions, only=("where", *declared(JobOptions)))
def export(
    store: Store,
    out: Out,
    backdrop: Annotated[bool, Option("--backdrop", help="Count a plain backdrop among the colours.")] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Write a table of every image's attributes and colours."""
    _print(rm.export(store, out, backdrop=backdrop, **options), json)
