"""CSV for spreadsheets."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from itertools import islice
from numbers import Number
from typing import Any


def _as_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    runs = text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text[:1] in ("\t", "\r")
    return f"'{text}" if runs else text


def csv_cell(value: Any) -> str:
    """A number as it is, and all else in quotes, so that a spreadsheet which splits at ";" starts no cell in it."""
    if isinstance(value, (float, int, Number)):
        return str(value)
    return '"' + _as_text("" if value is None else str(value)).replace('"', '""') + '"'


def csv_lines(rows: Iterable[Iterable[str]]) -> bytes:
    """Rows of `csv_cell`s, in UTF-8."""
    return "\r\n".join([*map(",".join, rows), ""]).encode("utf-8", "surrogateescape")


def csv_bytes(rows: Iterable[Sequence[Any]], header: Sequence[str] | None = None) -> bytes:
    """Rows in UTF-8, below a header whose names are quoted only if they must be."""
    text = io.StringIO(newline="")
    if header is not None:
        split = any(";" in name for name in header)
        csv.writer(text, quoting=csv.QUOTE_ALL if split else csv.QUOTE_MINIMAL).writerow(map(_as_text, header))
    return text.getvalue().encode("utf-8", "surrogateescape") + csv_lines(map(csv_cell, row) for row in rows)


def write_csv(path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = iter(rows)
    with open(path, "wb") as file:
        file.write(csv_bytes([], header))
        while part := csv_bytes(islice(rows, 8192)):
            file.write(part)
