"""Hits as a file, or as thumbnails in a notebook."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from regionmatch.index.errors import Error, UsageError
from regionmatch.index.search.hits import Hits
from regionmatch.index.search.previews import data_uri, jpeg, saved, thumbnail_uri
from regionmatch.index.spreadsheets import write_csv

THUMBNAIL_SIDE = 192
NOTEBOOK_HITS = 100


def _render(template: str, answers: Sequence[Hits], most: int | None = None) -> Iterator[str]:
    import jinja2

    loader = jinja2.PackageLoader(__package__)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["thumbnail"] = lru_cache(1024)(lambda key, roots: thumbnail_uri(key, THUMBNAIL_SIDE, roots))
    pages.filters["shown"] = lambda picture: data_uri(jpeg(picture))
    pages.filters["drawn"] = lambda explanation: data_uri(saved(explanation.picture()))
    for text in pages.get_template(template).generate(answers=answers, most=most):
        yield text.encode(errors="replace").decode()  # A name may hold bytes that are not UTF-8.


def notebook_html(hits: Hits) -> str:
    return "".join(_render("hits.html", [hits], NOTEBOOK_HITS))


def _write_html(path: Path, answers: Sequence[Hits]) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(_render("sheet.html", answers))


def _write_csv(path: Path, answers: Sequence[Hits]) -> None:
    rows = (
        (hits.query or number, rank, hit.key, hit.distance, hit.id or "")
        for number, hits in enumerate(answers, 1)
        for rank, hit in enumerate(hits, 1)
    )
    write_csv(path, ("query", "rank", "key", "distance", "id"), rows)


def _write_json(path: Path, answers: Sequence[Hits]) -> None:
    objects = [hits.json() for hits in answers]
    path.write_text(json.dumps(objects[0] if len(objects) == 1 else objects) + "\n")


def _write_lines(path: Path, answers: Sequence[Hits]) -> None:
    path.write_text("".join(json.dumps(hits.json()) + "\n" for hits in answers))


_WRITERS = {".html": _write_html, ".htm": _write_html, ".csv": _write_csv, ".json": _write_json, ".jsonl": _write_lines}


@contextmanager
def collected(out: str | os.PathLike[str] | None) -> Iterator[list[Hits]]:
    """A list to fill with answers, which are then written to `out` if there is one. A bad name fails at once."""
    answers: list[Hits] = []
    if out is None:
        yield answers
        return
    path = Path(os.path.expanduser(out))
    write = _WRITERS.get(path.suffix.lower())
    if write is None or "://" in os.fspath(out) or path.is_dir():
        raise UsageError(f"--out takes a local file that ends in .html, .csv, .json or .jsonl, not {os.fspath(out)!r}")
    yield answers
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, answers)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; choose another --out") from error
