"""Tables as spreadsheets save them: lists of images, labels and galleries."""

import csv
import io
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, islice

from regionmatch.index.errors import UsageError
from regionmatch.index.redaction import redact

TITLE_ROWS = 50  # The header is among this many rows that are not empty.

# What a spreadsheet writes in place of a long number, such as a barcode, and of a formula that failed.
_SPOILT = re.compile(r"\d([.,]\d+)?E\+\d\d|#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL)!)")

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
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{name} is a workbook; save it as CSV UTF-8")
    read = _parquet if data.startswith(b"PAR1") else partial(_csv, headless=headless)
    for line, cells in read(name, data, columns, optional):
        row = dict.fromkeys(columns, "") | cells
        for column in paths:
            if "://" not in row[column]:
                row[column] = row[column].replace("\\", "/")
        if any(row.values()):
            yield line, row


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header).casefold()


def _places(header: Sequence[str], columns: Headers) -> dict[str, int]:
    """Where each column that the header has stands in it."""
    cells, places = [_plain(cell) for cell in header], {}
    for column, accepted in columns.items():
        if found := next((plain for plain in map(_plain, accepted) if plain in cells), None):
            places[column] = cells.index(found)
    return places


def _check_unique(name: str, header: Sequence[str], places: Mapping[str, int]) -> None:
    cells = [_plain(cell) for cell in header]
    for place in places.values():
        if cells.count(cells[place]) > 1:
            raise UsageError(f"{name} has two columns headed {header[place]!r}; rename one")


def _check_cell(name: str, line: int, cell: str) -> None:
    if "\n" in cell or "\r" in cell:
        raise csv.Error("a cell runs over several lines")
    if _SPOILT.fullmatch(cell):
        raise UsageError(
            f"{name}, line {line}: a spreadsheet has put {cell} in place of the value; "
            "format the column as text, and fill it in again"
        )


def _no_header(name: str, columns: Headers, optional: Collection[str], first: str) -> UsageError:
    wanted = " and ".join(f"a column {' or '.join(columns[c][:4])}" for c in columns if c not in optional)
    return UsageError(
        f"{name} needs a header with {wanted}; " + (f"it begins {redact(first)[:80]!r}" if first else "it is empty")
    )


def _csv(name: str, data: bytes, columns: Headers, optional: Collection[str], headless: bool) -> Iterator[TableRow]:
    # Bytes that are not UTF-8 are kept, as they are in the names of files.
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape", newline="")
    if b"\0" in data[:1024]:
        raise UsageError(f"{name} is not UTF-8 text; save it as CSV UTF-8")
    top = list(islice(((number, line) for number, line in enumerate(text, 1) if line.strip(",; \t\r\n")), TITLE_ROWS))
    stated = re.fullmatch(r'"?sep=(.)"?[,;\t]*\r?\n?', top[0][1], re.IGNORECASE) if top else None
    headers = []
    for number, words in top:
        for separator in stated[1] if stated else ",;\t|":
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
    start, separator, header, places = max(headers, key=lambda found: (len(found[3]), -found[0], len(found[2])))
    _check_unique(name, header, places)
    text.seek(0)
    reader = csv.reader(islice(text, start, None), delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                if len(header) > 1:
                    raise UsageError(
                        f"{name}, line {line}: more cells than the header has; put quotes round text with {separator!r}"
                    )
                cells = [separator.join(cells)]  # With one column, a spreadsheet that uses ";" does not quote ",".
            row = {column: cells[place].strip() for column, place in places.items() if place < len(cells)}
            for cell in row.values():
                _check_cell(name, line, cell)
            # Files that were joined repeat the header, each with its byte order mark.
            if any(cell.lstrip("\ufeff") != header[places[column]].strip() for column, cell in row.items()):
                yield line, row
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{name}, line {line}: {error}; check its quotation marks") from None


def _parquet(name: str, data: bytes, columns: Headers, optional: Collection[str]) -> Iterator[TableRow]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise UsageError(f"{name} is Parquet, which needs pyarrow: pip install pyarrow") from None
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        header = file.schema_arrow.names
        places = _places(header, columns)
        _check_unique(name, header, places)
        if any(column not in places and column not in optional for column in columns):
            raise _no_header(name, columns, optional, ",".join(header))
        batches = file.iter_batches(columns=[header[place] for place in places.values()])
        for number, cells in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield number, {column: _text(cells[header[place]]) for column, place in places.items()}
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"{name} is damaged or cut off; write it again ({str(error).splitlines()[0]})") from None


def _text(value: object) -> str:
    """A Parquet value as text. pandas turns whole numbers into floats where a column has gaps."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return (os.fsdecode(value) if isinstance(value, bytes) else str(value)).strip()
