"""Tables as spreadsheets save them: lists of images, labels and galleries."""

import csv
import io
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from typing import Any, BinaryIO, TextIO

from regionmatch.index.errors import UsageError
from regionmatch.index.redaction import redact

TITLE_ROWS = 50  # The header is among this many rows that are not empty.

# What a spreadsheet writes in place of a long number, such as a barcode, and of a formula that failed.
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")
FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL)!)")
SEPARATORS = ",;\t|"

Headers = Mapping[str, Sequence[str]]
TableRow = tuple[int, dict[str, str]]


def parse_table(
    name: str,
    data: bytes,
    columns: Headers,
    optional: Collection[str] = (),
    *,
    paths: Collection[str] = (),
    headless: bool = False,
) -> Iterator[TableRow]:
    """Each row of a CSV or Parquet file that holds anything, as its line number and its cells by column name.

    `columns` gives each name's accepted headers, the best first; case, spaces and punctuation do not count. Cells are
    stripped, and are "" where empty or where an `optional` column is absent. In the columns named in `paths`, Windows
    separators become "/". With `headless`, a CSV that has just those columns, in order, needs no header.
    Raises `UsageError` for a bad table, and calls it `name`.
    """
    read = _parquet if is_parquet(file := io.BytesIO(data)) else partial(_csv, headless=headless)
    for line, cells in read(name, file, columns, optional):
        row = dict.fromkeys(columns, "") | cells
        for column in paths:
            if "://" not in row[column]:
                row[column] = row[column].replace("\\", "/")
        if any(row.values()):
            yield line, row


def _first_bytes(file: BinaryIO) -> bytes:
    first = file.read(4)
    file.seek(0)
    return first


def is_parquet(file: BinaryIO) -> bool:
    return _first_bytes(file) == b"PAR1"


def plain_header(header: str) -> str:
    """A column's name without regard to case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", header).casefold() or header


@contextmanager
def csv_text(name: str, file: BinaryIO) -> Iterator[TextIO]:
    """A file's text. Bytes that are not UTF-8 are kept, as they are in the names of files."""
    if (first := _first_bytes(file)) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise UsageError(f"{name} is a workbook; save it as CSV UTF-8")
    text = io.TextIOWrapper(file, json.detect_encoding(first), "surrogateescape", newline="")
    try:
        if "\0" in (head := text.read(1024)):
            head.encode()  # A zero byte among bytes that are not UTF-8 marks a binary file.
        text.seek(0)
        yield text
    except UnicodeError:
        raise UsageError(f"{name} is not UTF-8 text; save it as CSV UTF-8") from None
    finally:
        text.detach()  # Or it would close the file.


def top_lines(text: TextIO, most: int = TITLE_ROWS) -> tuple[list[tuple[int, str]], str]:
    """The first lines that are not empty, with their numbers; and the separator that the first one states, if any."""
    text.seek(0)
    top = list(islice(((number, line) for number, line in enumerate(text, 1) if line.strip(",; \t\r\n")), most))
    stated = re.fullmatch(r'"?sep=(.)"?[,;\t]*\r?\n?', top[0][1], re.IGNORECASE) if top else None
    return top, stated[1] if stated else ""


def csv_rows(name: str, text: TextIO, start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row after the first `start` lines, with the number of the line on which it begins."""
    text.seek(0)
    reader = csv.reader(islice(text, start, None), delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise _misquoted(name, line, error) from None


def _misquoted(name: str, line: int, fault: object) -> UsageError:
    return UsageError(f"{name}, line {line}: {fault}; check its quotation marks")


def too_many_cells(name: str, line: int, separator: str) -> UsageError:
    return UsageError(f"{name}, line {line}: more cells than the header has; put quotes round text with {separator!r}")


def spoilt(place: str, cell: str) -> UsageError:
    return UsageError(
        f"{place}: a spreadsheet has put {cell} in place of the value; format the column as text, and fill it in again"
    )


@contextmanager
def parquet_file(name: str, file: BinaryIO) -> Iterator[Any]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise UsageError(f"{name} is Parquet, which needs pyarrow: pip install pyarrow") from None
    try:
        yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)  # Never a whole column at once.
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"{name} is damaged or cut off; write it again ({str(error).splitlines()[0]})") from None


def _places(header: Sequence[str], columns: Headers) -> dict[str, int]:
    """Where each column that the header has stands in it."""
    cells, places = [plain_header(cell) for cell in header], {}
    for column, accepted in columns.items():
        if found := next((plain for plain in map(plain_header, accepted) if plain in cells), None):
            places[column] = cells.index(found)
    return places


def _check_unique(name: str, header: Sequence[str], places: Mapping[str, int]) -> None:
    cells = [plain_header(cell) for cell in header]
    for place in places.values():
        if cells.count(cells[place]) > 1:
            raise UsageError(f"{name} has two columns headed {header[place]!r}; rename one")


def _check_cell(name: str, line: int, cell: str) -> None:
    if "\n" in cell or "\r" in cell:
        raise _misquoted(name, line, "a cell runs over several lines")
    if ROUNDED.fullmatch(cell) or FAILED_FORMULA.fullmatch(cell):
        raise spoilt(f"{name}, line {line}", cell)


def _no_header(name: str, columns: Headers, optional: Collection[str], first: str) -> UsageError:
    wanted = " and ".join(f"a column {' or '.join(columns[c][:4])}" for c in columns if c not in optional)
    return UsageError(
        f"{name} needs a header with {wanted}; " + (f"it begins {redact(first)[:80]!r}" if first else "it is empty")
    )


def _header(
    name: str, text: TextIO, columns: Headers, optional: Collection[str], headless: bool
) -> tuple[int, str, list[str], dict[str, int]]:
    """The header's line, its separator, its cells, and the places of the wanted columns."""
    top, stated = top_lines(text)
    headers = []
    for number, words in top:
        for separator in stated or SEPARATORS:
            header = next(csv.reader([words[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            places = _places(header, columns)
            if places and all(column in places or column in optional for column in columns):
                headers.append((number, separator, header, places))
            elif headless and number == top[-1][0] and len(columns) == len(header) and not headers:
                headers.append((top[0][0] if stated else 0, separator, [*columns], dict(zip(columns, count()))))
    if not headers:
        raise _no_header(name, columns, optional, top[0][1].strip() if top else "")
    # A title such as "Images" can pass for a header, but the real one names more columns. Of equal lines the first
    # counts. `url;;` names its column under any separator, so a line's own is the one that gives it the most cells.
    return max(headers, key=lambda found: (len(found[3]), -found[0], len(found[2])))


def _csv(name: str, file: BinaryIO, columns: Headers, optional: Collection[str], headless: bool) -> Iterator[TableRow]:
    with csv_text(name, file) as text:
        start, separator, header, places = _header(name, text, columns, optional, headless)
        _check_unique(name, header, places)
        for line, cells in csv_rows(name, text, start, separator):
            if any(cell.strip() for cell in cells[len(header) :]):
                if len(header) > 1:
                    raise too_many_cells(name, line, separator)
                cells = [separator.join(cells)]  # With one column, a spreadsheet that uses ";" does not quote ",".
            row = {column: cells[place].strip() for column, place in places.items() if place < len(cells)}
            for cell in row.values():
                _check_cell(name, line, cell)
            # Files that were joined repeat the header, each with its byte order mark.
            if any(cell.lstrip("\ufeff") != header[places[column]].strip() for column, cell in row.items()):
                yield line, row


def _parquet(name: str, file: BinaryIO, columns: Headers, optional: Collection[str]) -> Iterator[TableRow]:
    with parquet_file(name, file) as table:
        header = table.schema_arrow.names
        places = _places(header, columns)
        _check_unique(name, header, places)
        if any(column not in places and column not in optional for column in columns):
            raise _no_header(name, columns, optional, ",".join(header))
        batches = table.iter_batches(columns=[header[place] for place in places.values()], use_threads=False)
        for number, cells in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield number, {column: _text(cells[header[place]]) for column, place in places.items()}


def _text(value: object) -> str:
    """A Parquet value as text. pandas turns whole numbers into floats where a column has gaps."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return (os.fsdecode(value) if isinstance(value, bytes) else str(value)).strip()
