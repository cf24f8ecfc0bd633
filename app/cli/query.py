"""`regionmatch query`."""

from typing import Annotated, Any

from typer import Argument, Option

import regionmatch as rm
from regionmatch.cli.options import Expand, Json, Prefilter, Root, Store, Threshold, Weights
from regionmatch.cli.output import print_json, say
from regionmatch.index.errors import UsageError


def print_hits(name: str, hits: Any, json: bool = False) -> None:
    if json:
        return print_json({"query": name, "version": hits.version, "hits": [hit.json() for hit in hits]})
    say(name)
    for place, hit in enumerate(hits, 1):
        say(f"{place:>4}  {hit.distance:.4f}  {hit.key}" + (f"  ({hit.id})" if hit.id else ""))


def query(
    store: Store,
    images: Annotated[list[str] | None, Argument(metavar="IMAGE...", help="Paths or s3:// URLs.")] = None,
    key: Annotated[str | None, Option(help="Search for a stored image, by its key or id.")] = None,
    k: Annotated[int | None, Option("-k", help="The most hits. [default: 10, or all within a threshold]")] = None,
    within: Annotated[str | None, Option(metavar="PREFIX", help="Search only this folder or prefix.")] = None,
    distance: Annotated[str | None, Option(help="One of the profile's distances.")] = None,
    weights: Weights = None,
    threshold: Threshold = None,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Scan every image.")] = False,
    prefilter: Prefilter = False,
    expand: Expand = False,
    root: Root = None,
    json: Json = False,
) -> None:
    """Find the stored images most like the ones given."""
    if bool(images) + (key is not None) != 1:
        raise UsageError("give either images or --key")
    options: dict[str, Any] = {"within": within, "distance": distance, "weights": weights, "threshold": threshold}
    options |= {"exhaustive": exhaustive, "prefilter": prefilter, "expand": expand}
    with rm.open(store, root=root) as collection:
        found = collection.search_many(images, k, **options) if images else [collection.similar(str(key), k, **options)]
    for name, hits in zip(images or [str(key)], found, strict=True):
        print_hits(name, hits, json)
