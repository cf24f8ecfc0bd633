"""CSV for spreadsheets."""

import csv
import os
from collections.abc import Iterable, Sequence
from typing import Any


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    runs = isinstance(value, str) and (value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value[:1] in ("\t", "\r"))
    return f"'{value}" if runs else value


def write_csv(path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write UTF-8. All text is quoted, so that a spreadsheet which splits at ";" cannot start a cell inside it."""
    with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        csv.writer(file).writerow(map(_cell, header))
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
