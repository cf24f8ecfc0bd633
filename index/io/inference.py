"""Giving a table's columns their kinds.

A column of a CSV file is text, unless one notation reads all its cells. Where two read it differently, the table's
other columns decide. If they do not, the table is refused.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.io.cells import Cells, Value, text_of
from regionmatch.index.io.grids import Grid
from regionmatch.index.io.notations import CURRENCY, NOTATIONS, POINT, Notation
from regionmatch.index.io.piles import Coded, Pile, chunks_of, first_equals
from regionmatch.index.io.tables import FAILED_FORMULA, ROUNDED, spoilt

_NULLS = ("NULL", "\\N")
_GAPS = {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "inf", "-inf", "infinity", "-", "–", "—", ".", "?"}
"""These are gaps among numbers, dates and truth values, but not in text, where NA may be Namibia."""
_CODE = re.compile(r"\+?(0\d+|\d{12,})")  # Such as 007, or a barcode.
_MOSTLY = 0.8
_SAMPLE = 50
_SERIAL_DAYS = 36_526, 51_136  # The years 2000 to 2040, as a spreadsheet saves dates that have lost their format.


class Typed(NamedTuple):
    """A column of one kind. `values` and `present` are as in `Cells`, and `codes` has each row's place among them."""

    values: np.ndarray | Pile[str]
    present: np.ndarray
    codes: np.ndarray

    @property
    def dtype(self) -> np.dtype:
        return self.take(np.arange(0)).values.dtype

    def take(self, rows: np.ndarray) -> Cells:
        return Cells(self.values.take(codes := self.codes[rows]), self.present[codes])


class _Column(NamedTuple):
    """A CSV column, with "" for a gap, and what each notation that reads it makes of its distinct texts."""

    header: str
    texts: Coded[str]
    readings: dict[Notation, Cells]

    def place(self, code: int) -> tuple[str, int]:
        """One of the distinct texts, and its first row."""
        text = self.texts.distinct[code]
        return text, int(self.texts.where(text.__eq__).argmax())


def _cells(values: Iterable[Value | None]) -> Cells:
    return Cells.join(list(map(Cells.of, chunks_of(values))))


def _narrowed(cells: Cells) -> Cells:
    """Whole numbers as integers, and midnights as days, so that it does not matter how a program wrote them."""
    given = cells.values[cells.present]
    if given.dtype.kind == "f" and (np.abs(given) < 2**53).all() and (given % 1 == 0).all():
        return cells._replace(values=cells.values.astype("<i8"))
    if given.dtype.kind == "M" and (given.astype("M8[D]") == given).all():
        return cells._replace(values=cells.values.astype("<M8[D]"))
    return cells


def _texts(grid: Grid, header: str, coded: Coded[Value | None], notes: list[str]) -> Coded[str]:
    texts = coded.mapped(lambda chunk: ["" if it is None or it in _NULLS else str(it) for it in chunk])
    if (row := texts.first("#", FAILED_FORMULA.fullmatch)) is not None:
        notes.append(f"{header} has {texts.at(row)} on line {grid.lines[row]}; a formula that failed counts as absent")
        texts = texts.mapped(lambda chunk: ["" if FAILED_FORMULA.fullmatch(it) else it for it in chunk])
    if (row := texts.first("E+", lambda text: ROUNDED.fullmatch(text) and text[-2:] >= "11")) is not None:
        raise spoilt(f"{grid.where(row)}, column {header}", texts.at(row))
    return texts


def _read(grid: Grid, header: str, coded: Coded[Value | None], margins: np.ndarray, notes: list[str]) -> _Column:
    column = _Column(header, _texts(grid, header, coded, notes), {})
    texts, codes = column.texts
    is_given = texts.where(lambda text: text and text.lower() not in _GAPS)
    firsts = first_equals(np.fromiter(map(hash, texts), np.int64, len(texts)))
    given = np.flatnonzero(is_given & (firsts == np.arange(len(texts), dtype=np.int32)))
    sample = texts.take(given[:: len(given) // _SAMPLE + 1])
    kinds = {it.kind for it in NOTATIONS if 4 * sum(it.read(text) is not None for text in sample) >= len(sample) > 0}
    if "number" in kinds and any(map(_CODE.fullmatch, texts)):
        kinds.remove("number")
    if not kinds:
        return column

    def reading(notation: Notation) -> Cells:
        return _cells(notation.read(text) if is_given else None for text, is_given in zip(texts, flags, strict=True))

    flags, rows = is_given.tobytes(), np.bincount(firsts[codes[~margins]], minlength=len(texts))
    readings = {it: reading(it) for it in NOTATIONS if it.kind in kinds}
    unread = {it: given[~cells.present[given]] for it, cells in readings.items()}
    best = min(readings, key=lambda it: (rows[unread[it]].sum(), len(unread[it])))
    if len(odd := unread[best][rows[unread[best]] > 0]):
        is_mixed = np.logical_or.reduce([cells.present[odd] for cells in readings.values()]).all()
        if is_mixed or rows[odd].sum() <= (1 - _MOSTLY) * rows[given].sum() + 1e-9:
            text, row = column.place(odd[0])
            unlike = f"is not a {best.kind} like the others"
            notes.append(f"{header} is text, since {text[:40]!r} on line {grid.lines[row]} {unlike}")
        return column
    signs = (
        {sign for text in compress(texts, flags) for sign in CURRENCY.findall(text)} if best.kind == "number" else ()
    )
    if len(signs) > 1:
        notes.append(f"{header} is text, since it has several currencies: {' '.join(sorted(signs))}")
        return column
    return column._replace(readings={it: readings[it] for it in readings if np.array_equal(unread[it], unread[best])})


def _chosen(grid: Grid, column: _Column, sure: Collection[Notation], notes: list[str]) -> Cells:
    """The one reading of a column. `sure` has the notations that other columns can only be in."""
    (first, one), (second, other) = [*column.readings.items()][0], [*column.readings.items()][-1]  # noqa: RUF015
    if not (differ := one.differs(other)).any():
        return one
    if (first in sure) != (second in sure):
        return one if first in sure else other
    text, row = column.place(int(differ.argmax()))
    this, that = (text_of(notation.read(text) or 0) for notation in (first, second))
    if first == POINT and first not in sure and grid.separator == ",":  # Where commas are decimal, ";" separates.
        if "," in text:
            notes.append(f"{column.header} has {text} on line {grid.lines[row]}, which was read as {this}")
        return one
    remedy = "dates as 2024-03-31" if first.kind == "date" else "numbers with two or four decimals"
    raise UsageError(
        f"{grid.where(row)}, column {column.header}: {text} is ambiguous, {this} with {first.name} or {that} with "
        f"{second.name}; write the {remedy}, or leave the column out with ",
        Keyword("columns"),
    )


def as_texts(column: Coded[Value | None]) -> Coded[str]:
    """A column's values as text, with "" for a gap."""
    return column.mapped(
        lambda chunk: [it if isinstance(it, str) else "" if it is None else text_of(it) for it in chunk]
    )


def text_column(texts: Coded[str]) -> Typed:
    return Typed(texts.distinct, texts.distinct.where(len), texts.codes)


def _typed(cells: Cells, codes: np.ndarray) -> Typed:
    return Typed(*_narrowed(cells), codes)


def typed_columns(grid: Grid, places: Mapping[str, int], margins: np.ndarray) -> tuple[dict[str, Typed], list[str]]:
    """Some columns by name, without those that hold lists or the like; and notes on what may surprise.

    margins: (rows,) bool: rows that may hold units or totals. A word there does not make a column text.
    """
    notes: list[str] = []
    coded = {name: column for name, place in places.items() if (column := grid.column(place))}
    if not grid.separator:
        return {
            name: text_column(as_texts(it)) if str in map(type, it.distinct) else _typed(_cells(it.distinct), it.codes)
            for name, it in coded.items()
        }, notes
    columns = {name: _read(grid, name, it, margins, notes) for name, it in coded.items()}
    sure = {next(iter(it.readings)) for it in columns.values() if len(it.readings) == 1}
    typed = {
        name: _typed(_chosen(grid, it, sure, notes), it.texts.codes) if it.readings else text_column(it.texts)
        for name, it in columns.items()
    }
    for name, (values, present, _) in typed.items():
        given = values[present] if isinstance(values, np.ndarray) and values.dtype.kind in "if" else np.arange(0)
        if len(given) >= 5 and _SERIAL_DAYS[0] <= given.min() and given.max() <= _SERIAL_DAYS[1]:
            notes.append(f"{name} is a number, such as {given[0]}; if it should be a date, format its cells as dates")
    return typed, notes
