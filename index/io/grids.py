"""A table whose columns are not known beforehand. It is read as a stream, and kept compressed."""

import csv
import difflib
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import count, islice
from statistics import median_low
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.io import piles
from regionmatch.index.io.cells import Value, plain_value, tidy
from regionmatch.index.io.piles import Coded, Pile, first_equals, text_digests
from regionmatch.index.io.tables import (
    SEPARATORS,
    TITLE_ROWS,
    csv_rows,
    csv_text,
    is_parquet,
    parquet_file,
    plain_header,
    too_many_cells,
    top_lines,
)

MOST_COLUMNS = 16_384  # As in a spreadsheet.
_BATCH_CELLS = 1 << 12  # A larger batch is slower, since the garbage collector then goes through it.
_BATCH_LISTS = 2048

# How exports keep a spreadsheet from taking text for a number or a formula: '007, '=1+1 or ="007".
_ESCAPED = re.compile(r"""'(\d+|[=+@-].*)|="([^"]*)\"""", re.DOTALL)


class Grid(NamedTuple):
    """A table's rows that hold anything.

    lines:     each row's line in a CSV file, or its number in a Parquet file.
    separator: "" for Parquet, whose values have types. Those of a CSV file are all text.
    column:    gives the column at a place, with None for a gap; or None if its values are lists or the like.
    lists:     gives the column at a place as batches, each an array of arrays; or None if it does not hold lists.
    notes:     what was irregular.
    """

    name: str
    header: list[str]
    lines: np.ndarray
    separator: str
    column: Callable[[int], Coded[Value | None] | None]
    lists: Callable[[int], Iterator[np.ndarray] | None]
    notes: list[str]

    def where(self, row: int) -> str:
        return f"{self.name}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def places(self, headers: Iterable[str]) -> list[int]:
        """The places of the columns that have these headers, in their order. Case and punctuation do not count."""
        own = [plain_header(header) for header in self.header]
        return [at for wanted in dict.fromkeys(map(plain_header, headers)) for at, it in enumerate(own) if it == wanted]


def find_name(name: str, names: Collection[str], complaint: str) -> str:
    """The one of `names` that is meant. Case, spaces and punctuation count only where they tell two apart."""
    plain = {it: plain_header(it) for it in names if it}
    alike = [it for it in plain if it == tidy(str(name))] or [
        it for it in plain if plain[it] == plain_header(str(name))
    ]
    if len(alike) == 1:
        return alike[0]
    near = difflib.get_close_matches(plain_header(str(name)), plain.values())
    if near:
        raise UsageError(f"{complaint} {name!r}; did you mean {' or '.join(it for it in plain if plain[it] in near)}?")
    raise UsageError(f"{complaint} {name!r}; it has {', '.join(list(plain)[:30])}{', …' * (len(plain) > 30)}")


def parse_grid(name: str, file: BinaryIO, known: Collection[str]) -> Grid:
    """Read a CSV or Parquet file. A line with one of the `known` headers is the likelier to be the header.

    A Parquet file's columns are read when they are asked for, so it must stay open.
    """
    grid = _parquet(name, file) if is_parquet(file) else _csv(name, file, {plain_header(it) for it in known})
    if not len(grid.lines):
        raise UsageError(f"{name} has a header, but no rows")
    return grid


def _cleaned(cell: str) -> str | None:
    if cell.isascii() and cell.isalnum():
        return cell
    cell = tidy(cell.strip("\0\ufeff"))
    if escaped := cell.startswith(("'", "=")) and _ESCAPED.fullmatch(cell):
        cell = escaped[1] or escaped[2]
    return cell or None


def _header_name(cell: str) -> str:
    return " ".join((_cleaned(cell) or "").split())


class _Line(NamedTuple):
    """A row near the top. `filled` counts an empty first cell too, since that is how pandas heads its index."""

    start: int
    cells: list[str]
    filled: int
    is_known: bool


def _lines(top: list[tuple[int, str]], separator: str, known: Collection[str]) -> list[_Line]:
    reader = csv.reader((line for _, line in top), delimiter=separator, skipinitialspace=True)
    lines, at = [], 0
    with suppress(csv.Error):
        for cells in reader:
            filled = 1 + sum(bool(cell.strip()) for cell in cells[1:])
            lines.append(_Line(top[at][0] - 1, cells, filled, any(plain_header(cell) in known for cell in cells)))
            at = reader.line_num
    return lines


def _header_line(lines: list[_Line]) -> int:
    """The place of the first line that is as full as the rows below, unless it is a title above a known header."""
    usual = median_low(line.filled for line in lines[len(lines) // 2 :])
    usual = max(usual, 2 if any(line.filled > 1 for line in lines) else 1)
    known = next((at for at, line in enumerate(lines[:TITLE_ROWS]) if line.is_known and 2 * line.filled > usual), None)
    first = next(at for at, line in enumerate(lines) if line.filled >= usual)
    if known is None or (known < first and lines[first].is_known):
        return first
    is_title = lines[first].filled < lines[known].filled or any(re.search(r"^\d|:$", it) for it in lines[first].cells)
    return known if known < first or is_title or usual == 1 else first


def _layout(name: str, text: TextIO, known: Collection[str]) -> tuple[int, str]:
    """The number of lines above the header, and the separator."""
    top, stated = top_lines(text, 4 * TITLE_ROWS)
    layouts = []
    for separator in stated or SEPARATORS:
        if lines := _lines(top[bool(stated) :], separator, known):
            header, *below = lines[_header_line(lines) :]
            regular = sum(len(line.cells) == len(header.cells) for line in below) / max(len(below), 1)
            rank = header.is_known, len(header.cells) > 1, regular, len(header.cells)
            layouts.append((rank, header.start, separator))
    if not layouts:
        raise UsageError(
            f"{name} is empty" if len(top) <= bool(stated) else f"{name} is not a table of rows and columns"
        )
    return max(layouts, key=lambda layout: layout[0])[1:]


class _Book:
    """A CSV column that is being read. Its cells get codes from a page, and a full page goes on the pile."""

    def __init__(self) -> None:
        self._pile, self._codes = Pile[str](), array("B")
        self._page = defaultdict[str, int](count().__next__)

    def _turn(self) -> None:
        self._pile.add(list(self._page))
        self._page = defaultdict(count(len(self._pile)).__next__)

    def add(self, cells: Iterable[str]) -> None:
        codes = list(map(self._page.__getitem__, cells))
        if self._codes.typecode == "B" and len(self._pile) + len(self._page) > 256:
            self._codes = array("I", self._codes)
        self._codes.fromlist(codes)
        if len(self._page) >= piles.CHUNK:
            self._turn()

    def closed(self) -> Coded[str]:
        self._turn()
        return Coded(self._pile, np.asarray(self._codes))


def _csv(name: str, file: BinaryIO, known: Collection[str]) -> Grid:
    short = array("q")
    long: dict[int, list[str]] = {}

    def regular(rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold anything, each as wide as the header. Files that were joined repeat the header."""
        for line, cells in rows:
            if "".join(cells).strip() and (cells[0].lstrip("\ufeff") != header[0] or cells[1:width] != header[1:]):
                if len(cells) < width:
                    short.extend([line] * (len(cells) < named))
                    cells += [""] * (width - len(cells))
                elif len(cells) > width:
                    if "".join(cells[width:]).strip():
                        long[line] = cells
                    cells = cells[:width]
                yield line, cells

    with csv_text(name, file) as text:
        start, separator = _layout(name, text, known)
        rows = csv_rows(name, text, start, separator)
        header = next(rows)[1]
        width, named = len(header), max((at + 1 for at, cell in enumerate(header) if cell.strip()), default=0)
        if width > MOST_COLUMNS:
            raise UsageError(f"{name} has {width:,} columns, and a table can have {MOST_COLUMNS:,}")
        books, numbers, rows = [_Book() for _ in header], array("q"), regular(rows)
        while batch := list(islice(rows, min(_BATCH_CELLS // width + 16, piles.CHUNK))):
            numbers.fromlist([line for line, _ in batch])
            for book, cells in zip(books, zip(*(cells for _, cells in batch), strict=True), strict=True):
                book.add(cells)
        lines, written = np.asarray(numbers), {place: book.closed() for place, book in enumerate(books)}
        notes = [_counted(short, "fewer cells than the header, and lacks the last attributes")] if short else []
        if long:
            written[width - 1] = _rejoined(name, text, separator, long, lines, list(written.values()))
            notes.append(_counted(list(long), f"more cells than the header; they were joined as {header[-1].strip()}"))

    @cache
    def column(place: int) -> Coded[Value | None]:
        cells, codes = written.pop(place)
        return Coded(Pile.of(map(_cleaned, cells)), codes)

    return Grid(name, list(map(_header_name, header)), lines, separator, column, lambda _: None, notes)


def _counted(lines: Sequence[int], fault: str) -> str:
    return f"line {lines[0]} has {fault}" + f" (and {len(lines) - 1:,} more lines)" * (len(lines) > 1)


def _rejoined(
    name: str, text: TextIO, separator: str, long: dict[int, list[str]], lines: np.ndarray, columns: list[Coded[str]]
) -> Coded[str]:
    """The last column, mended where a cell holds the separator without quotes. Any other long row is refused.

    The last column must be prose. The cell before it must be one that other rows have, which shows that it is in place.
    """
    is_long, last = np.isin(lines, list(long)), columns[-1]
    if len(columns) > 1:
        before = columns[-2]
        cells = first_equals(text_digests(before.distinct))[before.codes]
        usual = np.isin(cells, cells[~is_long]) | (len(columns) == 2)
        is_prose = 2 * sum(" " in cell.strip() for cell in last.distinct) > len(last.distinct)
        if len(refused := lines[is_long & ~(usual & is_prose)]):
            raise too_many_cells(name, refused[0], separator)
    text.seek(0)
    written, mended = {line: words for line, words in enumerate(text, 1) if line in long}, _Book()
    for line, whole in long.items():
        rest = whole[len(columns) - 1 :]
        as_written = re.search(f"{re.escape(separator)} *".join(map(re.escape, rest)), written[line])
        mended.add([(as_written[0] if as_written else separator.join(rest)).rstrip(separator)])
    codes, more = last.codes.astype(np.int64), mended.closed()
    codes[is_long] = len(last.distinct) + more.codes.astype(np.int64)
    return Coded(Pile.join([last.distinct, more.distinct]), codes)


def _coded(column: Any) -> tuple[list[Value | None], np.ndarray] | None:
    import pyarrow
    from pyarrow import types

    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if types.is_timestamp(column.type):
        column = column.cast(pyarrow.timestamp("s"), safe=False)  # A zoned time becomes UTC.
    elif types.is_floating(column.type) and column.type.bit_width < 64:  # So that 19.99 stays 19.99.
        column = column.cast(pyarrow.float32()).cast(pyarrow.string()).cast(pyarrow.float64())
    with suppress(UsageError, OverflowError, pyarrow.ArrowNotImplementedError):
        if not types.is_nested(column.type):
            coded = column.dictionary_encode(null_encoding="encode")
            return list(map(plain_value, coded.dictionary.to_pylist())), coded.indices.fill_null(0).to_numpy()
    return None


def _parquet(name: str, file: BinaryIO) -> Grid:
    with parquet_file(name, file) as table:
        fields, lines = list(table.schema_arrow), np.arange(1, table.metadata.num_rows + 1)

    def batches(place: int, rows: int, read: Callable[[Any], Any]) -> Iterator[Any]:
        with parquet_file(name, file) as table:
            for batch in table.iter_batches(rows, columns=[fields[place].name], use_threads=False):
                yield read(batch.column(0))

    @cache
    def column(place: int) -> Coded[Value | None] | None:
        if fields[place].type.num_fields:
            return None
        distinct, codes = Pile[Value | None](), []
        for coded in batches(place, piles.CHUNK, _coded):
            if not coded:
                return None
            codes.append((len(distinct) + coded[1]).astype(np.min_scalar_type(len(distinct) + len(coded[0]))))
            distinct.add(coded[0])
        return Coded(distinct, np.concatenate(codes))

    def lists(place: int) -> Iterator[np.ndarray] | None:
        arrays = batches(place, min(_BATCH_LISTS, piles.CHUNK), lambda batch: batch.to_numpy(zero_copy_only=False))
        return arrays if hasattr(fields[place].type, "value_field") else None

    header = [re.sub(r"__index_level_\d+__", "", _header_name(field.name)) for field in fields]  # pandas' row numbers.
    return Grid(name, header, lines, "", column, lists, [])
