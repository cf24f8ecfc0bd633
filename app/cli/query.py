"""`regionmatch query`."""

from typing import Annotated, Any, cast

from typer import Argument, Exit, Option

import regionmatch as rm
from regionmatch.cli.options import Json, Root, Store, as_flag, flags
from regionmatch.cli.output import print_json, say, warn
from regionmatch.index.errors import Error, ImageError, Keyword, ReadError, UsageError
from regionmatch.index.query import FilterOptions, SearchOptions, Where, from_text
from regionmatch.index.runtime import declared

_SHOWN_ATTRIBUTES = 10


def print_hits(hits: Any, json: bool = False) -> None:
    if json:
        return print_json(hits.json())
    say(hits.query)
    for place, hit in enumerate(hits, 1):
        say(f"{place:>4}  {hit.distance:.4f}  {hit.key}" + (f"  ({hit.id})" if hit.id else ""))
        if values := [f"{name}={str(hit.attributes[name])[:40]}" for name in hits.columns if name in hit.attributes]:
            say(" " * 14 + ", ".join(values[:_SHOWN_ATTRIBUTES]) + ", …" * (len(values) > _SHOWN_ATTRIBUTES))
        for ours, theirs, flow, cost, share in hits.explanations[place - 1].pairs if hits.explanations else ():
            say(f"      {share:.4f}  region {ours:>2} to {theirs:>2}, flow {flow:.3f} at cost {cost:.3f}")


def _print_copies(found: Any, json: bool) -> None:
    if json:
        return print_json(found.json())
    say(found.query)
    for hit in found:
        say(f"  {hit.key}" + (f"  ({hit.id})" if hit.id else "") + f"  {', '.join(hit.changes) or 'copy'}")
    if not found:
        say("  no copy or edit")
    if found.unchecked:
        warn(f"regionmatch: {found.query}: {found.unchecked} of the candidates could not be read, and may be copies")


def _why_unmet(collection: Any, where: Where) -> str:
    from regionmatch.index.query import conditions_of, why_unmet  # `--help` need not load NumPy.

    return why_unmet(collection.snapshot, conditions_of(collection.snapshot, where))


def _query_copies(store: str, images: list[str] | None, k: int | None, root: Any, json: bool, given: Any) -> None:
    """An image that fails does not stop the others, but the command then fails."""
    options = {name: value for name, value in from_text(given).items() if value is not None and value is not False}
    if not images:
        raise UsageError(Keyword("copies"), " takes one or more images")
    if others := options.keys() - declared(FilterOptions):
        raise UsageError(Keyword("copies"), " cannot go with ", Keyword(min(others)))
    failed = False
    with rm.open(store, root=root) as collection:
        for image in images:
            try:
                _print_copies(collection.copies(image, k, **cast(FilterOptions, options)), json)
            except (ImageError, ReadError) as error:
                if not images[1:]:
                    raise
                _report(image, error)
                failed = True
        if unmet := _why_unmet(collection, cast(Where, options.get("where"))):
            warn(f"regionmatch: {unmet}")
    if failed:
        raise Exit(1)


def _report(image: str, error: Error) -> None:
    """An error in reading or decoding names the image already."""
    warn("regionmatch: " + (f"{image}: " if isinstance(error, UsageError) else "") + error.message(as_flag))


@flags(SearchOptions)
def query(
    store: Store,
    images: Annotated[list[str] | None, Argument(metavar="IMAGE...", help="Paths or s3:// URLs.")] = None,
    key: Annotated[str | None, Option(help="Search for a stored image, by its key or id.")] = None,
    palette: Annotated[
        str | None, Option(metavar="COLOURS", help='Search by colours, as in "#c0392b:0.6,gold:0.4" or "red, gold".')
    ] = None,
    k: Annotated[int | None, Option("-k", help="The most hits. [default: 10, or all within a threshold]")] = None,
    copies: Annotated[
        bool, Option("--copies", help="Give only the images' copies and edits, confirmed on the stored files' pixels.")
    ] = False,
    root: Root = None,
    json: Json = False,
    **given: Any,
) -> None:
    """Find the stored images most like some images, a stored one, or a palette."""
    if bool(images) + (key is not None) + (palette is not None) != 1:
        raise UsageError("give one of: images, --key or --palette")
    if copies:
        return _query_copies(store, images, k, root, json, given)
    within, options = given.get("within"), from_text(given)
    with rm.open(store, root=root) as collection:
        if images:
            answers = collection.search_many(images, k, on_error=_report if images[1:] else None, **options)
        elif palette is not None:
            answers = [collection.search_palette(palette, k, **options)]
        else:
            answers = [collection.similar(str(key), k, **options)]
        unmet = _why_unmet(collection, options.get("where"))
    answered = [hits for hits in answers if not hits.error]
    for hits in answered:
        print_hits(hits, json)
    if unmet:
        warn(f"regionmatch: {unmet}")
    elif within and answered and given["threshold"] is None and not any(answered):
        warn(f"regionmatch: no image to search lies within {', '.join(within)}; `regionmatch status` lists the sources")
    if len(answered) < len(answers):
        raise Exit(1)
