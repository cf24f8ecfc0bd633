"""Each kind of query through Python, HTTP and the command.

python -m benchmarks.queries STORE IMAGE
"""

import http.client
import os
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from PIL import Image

import regionmatch as rm
from benchmarks.measure import print_table
from benchmarks.timing import MIB, best, command, seconds_each
from tests.support.serving import serving

PALETTES = {"palette of shades": "#c0392b:0.5,#d4af37:0.2", "palette of names": "navy,white"}
FILTERS = {"broad filter": ["gender=Men"], "narrow filter": ["gender=Women", "articleType=Watches"]}


class Kind(NamedTuple):
    """A method of `Collection`, its route, its first argument's name over HTTP, that argument, and the options."""

    method: str
    route: str
    name: str
    what: Any
    options: Mapping[str, Any] = {}


def _kinds(collection: rm.Collection, image: Path) -> Iterator[tuple[str, Kind]]:
    side, hits = min(Image.open(image).size), collection.search(image)
    by_image, by_key = Kind("search", "search", "image", image), Kind("similar", "similar", "key", hits[0].key)
    yield "image", by_image
    yield "similar", by_key
    box, within = f"{side // 4},{side // 4},{side // 2},{side // 2}", os.path.dirname(hits[0].key)
    for name, value in {"exhaustive": True, "expand": True, "box": box, "within": within}.items():
        yield name, by_image._replace(options={name: value})
    for name, colours in PALETTES.items():
        yield name, (by_colours := Kind("search_palette", "search", "palette", colours))
    if "articleType" in hits.columns:
        yield from ((name, by_key._replace(options={"where": where})) for name, where in FILTERS.items())
        yield "palette, narrow filter", by_colours._replace(options={"where": FILTERS["narrow filter"]})
    if collection.profile.name == "neural":
        yield "similar, colour weight 0.1", by_key._replace(options={"colour_weight": 0.1})
    if any(map(os.path.isfile, [hits[0].key, *Path(hits[0].key).parents])):  # It reads files, or their archives.
        yield "copies", Kind("copies", "copies", "image", image)
    yield "explain", Kind("explain", "explain", "image", image, {"hit": hits[0].key})


def _in_python(collection: rm.Collection, kind: Kind) -> None:
    options = dict(kind.options)
    getattr(collection, kind.method)(kind.what, *filter(None, [options.pop("hit", None)]), **options)


def _over_http(connection: http.client.HTTPConnection, kind: Kind) -> None:
    body = kind.what.read_bytes() if kind.name == "image" else None
    asked = urlencode(kind.options if body else {**kind.options, kind.name: kind.what}, doseq=True)
    connection.request("POST" if body else "GET", f"/api/{kind.route}?{asked}", body)
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, answer


def _words(kind: Kind) -> Iterator[object]:
    yield kind.what if kind.name == "image" else f"--{kind.name}={kind.what}"
    for name, given in ({kind.method: True} if kind.method in ("copies", "explain") else kind.options).items():
        for value in given if isinstance(given, list) else [given]:
            yield f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")


def queries(what: str, store: Path | str, image: Path) -> None:
    """Print each kind of query's milliseconds. The command's are those of its whole process."""
    with rm.open(store) as collection, serving(store) as server:
        connection, rows = http.client.HTTPConnection(server.base_url.host, server.base_url.port), []
        for name, kind in _kinds(collection, image):
            callers = partial(_in_python, collection), partial(_over_http, connection)
            times = [seconds_each(call, [kind] * 2) for call in callers]
            [run] = best([partial(command, "query", *_words(kind), "--store", store)], 2)
            rows.append([name, *(f"{it * 1e3:,.1f}" for it in [*times, run.seconds]), f"{run.peak / MIB:.0f}"])
    print_table([what, "Python, ms", "HTTP, ms", "command, ms", "command, MiB"], rows)


if __name__ == "__main__":
    queries(sys.argv[1], sys.argv[1], Path(sys.argv[2]))
