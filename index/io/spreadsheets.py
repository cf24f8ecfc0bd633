"""CSV for spreadsheets."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any


def as_text(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    runs = isinstance(value, str) and (value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value[:1] in ("\t", "\r"))
    return f"'{value}" if runs else value


def csv_bytes(rows: Iterable[Sequence[Any]], header: Sequence[str] | None = None) -> bytes:
    """Rows in UTF-8. All text is quoted, so that a spreadsheet which splits at ";" cannot start a cell inside it."""
    text = io.StringIO(newline="")
    if header is not None:
        csv.writer(text, quoting=csv.QUOTE_ALL if any(";" in name for name in header) else csv.QUOTE_MINIMAL).writerow(
            map(as_text, header)
        )
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(as_text, row) for row in rows)
    return text.getvalue().encode("utf-8", "surrogateescape")


def write_csv(path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = iter(rows)
    with open(path, "wb") as file:
        file.write(csv_bytes([], header))
        while part := csv_bytes(islice(rows, 8192)):
            file.write(part)
