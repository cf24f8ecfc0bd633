"""Hits as a file, or as thumbnails in a notebook."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

from regionmatch.index.errors import Error, Keyword, UsageError
from regionmatch.index.io import Value, text_of, write_csv
from regionmatch.index.render.pages import html, write_page
from regionmatch.index.render.previews import jpeg, saved, thumbnail_uri

THUMBNAIL_SIDE = 192
NOTEBOOK_HITS = 100


class Answer(Protocol):
    """The part of `Hits` that these files need."""

    query: str | None
    columns: Sequence[str]

    def __iter__(self) -> Iterator[Any]: ...

    def json(self) -> dict[str, Any]: ...


def _helpers() -> dict[str, Any]:
    """The functions that the templates call."""
    thumbnail = lru_cache(1024)(lambda original: thumbnail_uri(original, THUMBNAIL_SIDE))
    return {"thumbnail": thumbnail, "jpeg": jpeg, "saved": saved, "text_of": text_of}


def notebook_html(hits: Answer) -> str:
    return "".join(html("hits.html", answers=[hits], most=NOTEBOOK_HITS, **_helpers()))


def _write_html(path: Path, answers: Sequence[Answer]) -> None:
    write_page(path, "sheet.html", answers=answers, most=None, **_helpers())


def cell_of(value: Value | None) -> str | float:
    """An attribute in a CSV file. Only a number is not text."""
    return "" if value is None else value if type(value) in (int, float) else text_of(value)  # type: ignore[return-value]


def _write_csv(path: Path, answers: Sequence[Answer]) -> None:
    header, names = ["query", "rank", "key", "distance", "id"], max((it.columns for it in answers), key=len, default=())
    for name in names:
        while name in header:
            name = f"attribute_{name}"
        header.append(name)
    rows = (
        (hits.query or number, rank, hit.key, hit.distance, hit.id or "", *map(cell_of, map(hit.attributes.get, names)))
        for number, hits in enumerate(answers, 1)
        for rank, hit in enumerate(hits, 1)
    )
    write_csv(path, header, rows)


def _write_json(path: Path, answers: Sequence[Answer]) -> None:
    objects = [hits.json() for hits in answers]
    path.write_text(json.dumps(objects[0] if len(objects) == 1 else objects) + "\n")


def _write_lines(path: Path, answers: Sequence[Answer]) -> None:
    path.write_text("".join(json.dumps(hits.json()) + "\n" for hits in answers))


_WRITERS = {".html": _write_html, ".htm": _write_html, ".csv": _write_csv, ".json": _write_json, ".jsonl": _write_lines}


def _write(path: Path, answers: Sequence[Any]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _WRITERS[path.suffix.lower()](path, answers)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; choose another ", Keyword("out")) from error


def saver(out: str | os.PathLike[str] | None) -> Callable[[Sequence[Any]], None]:
    """A function that writes answers to `out`, if there is one. A bad name fails here, before any search."""
    if out is None:
        return lambda _: None
    path = Path(os.path.expanduser(out))
    if path.suffix.lower() not in _WRITERS or "://" in os.fspath(out) or path.is_dir():
        raise UsageError(
            Keyword("out"), f" takes a local file that ends in .html, .csv, .json or .jsonl, not {os.fspath(out)!r}"
        )
    return partial(_write, path)
