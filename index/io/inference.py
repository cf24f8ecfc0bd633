"""Giving a table's columns their kinds.

A column of a CSV file is text, unless one notation reads all its cells. Where two read it differently, the table's
other columns decide. If they do not, the table is refused.
"""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.io.cells import Cells, Value, text_of
from regionmatch.index.io.grids import Coded, Grid
from regionmatch.index.io.notations import CURRENCY, NOTATIONS, POINT, Notation
from regionmatch.index.io.tables import FAILED_FORMULA, ROUNDED, spoilt

_NULLS = ("NULL", "\\N")
_GAPS = {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "inf", "-inf", "infinity", "-", "–", "—", ".", "?"}
"""These are gaps among numbers, dates and truth values, but not in text, where NA may be Namibia."""
_CODE = re.compile(r"\+?(0\d+|\d{12,})")  # Such as 007, or a barcode.
_MOSTLY = 0.8
_SAMPLE = 50
_SERIAL_DAYS = 36_526, 51_136  # The years 2000 to 2040, as a spreadsheet saves dates that have lost their format.

Reading = dict[str, Value | None]
"""What a notation makes of each distinct cell."""


class _Column(NamedTuple):
    """A CSV column, and the notations that read it. `texts` has "" for a gap."""

    header: str
    texts: list[str]
    codes: np.ndarray
    readings: dict[Notation, Reading]

    def row_of(self, text: str) -> int:
        return int(np.isin(self.codes, [code for code, it in enumerate(self.texts) if it == text]).argmax())


def _narrowed(cells: Cells) -> Cells:
    """Whole numbers as integers, and midnights as days, so that it does not matter how a program wrote them."""
    given = cells.values[cells.present]
    if given.dtype.kind == "f" and (np.abs(given) < 2**53).all() and (given % 1 == 0).all():
        return cells._replace(values=cells.values.astype("<i8"))
    if given.dtype.kind == "M" and (given.astype("M8[D]") == given).all():
        return cells._replace(values=cells.values.astype("<M8[D]"))
    return cells


def _read(grid: Grid, header: str, coded: Coded, margins: np.ndarray, notes: list[str]) -> _Column:
    column = _Column(header, ["" if it is None or it in _NULLS else str(it) for it in coded.distinct], coded.codes, {})
    if failed := [text for text in column.texts if text.startswith("#") and FAILED_FORMULA.fullmatch(text)]:
        line = grid.lines[column.row_of(failed[0])]
        notes.append(f"{header} has {failed[0]} on line {line}; a formula that failed counts as absent")
        column = column._replace(texts=["" if text in failed else text for text in column.texts])
    for text in column.texts:
        if "E+" in text and ROUNDED.fullmatch(text) and text[-2:] >= "11":
            raise spoilt(f"{grid.where(column.row_of(text))}, column {header}", text)

    counts = np.bincount(coded.codes[~margins], minlength=len(column.texts)).tolist()
    rows = dict.fromkeys((text for text in column.texts if text and text.lower() not in _GAPS), 0)
    for text, count in zip(column.texts, counts, strict=True):
        if text in rows:
            rows[text] += count
    sample = list(rows)[:: len(rows) // _SAMPLE + 1]
    kinds = {it.kind for it in NOTATIONS if 4 * sum(it.read(text) is not None for text in sample) >= len(sample) > 0}
    if "number" in kinds and any(map(_CODE.fullmatch, rows)):
        kinds.remove("number")
    readings = {it: {text: it.read(text) for text in rows} for it in NOTATIONS if it.kind in kinds}
    unread = {it: [text for text in rows if reading[text] is None] for it, reading in readings.items()}
    if not readings:
        return column
    best = min(readings, key=lambda it: (sum(map(rows.__getitem__, unread[it])), len(unread[it])))
    if odd := [text for text in unread[best] if rows[text]]:
        is_mixed = all(any(reading[text] is not None for reading in readings.values()) for text in odd)
        if is_mixed or sum(map(rows.__getitem__, odd)) <= (1 - _MOSTLY) * sum(rows.values()) + 1e-9:
            line = grid.lines[column.row_of(odd[0])]
            notes.append(f"{header} is text, since {odd[0][:40]!r} on line {line} is not a {best.kind} like the others")
        return column
    if best.kind == "number" and len(signs := {it for text in rows for it in CURRENCY.findall(text)}) > 1:
        notes.append(f"{header} is text, since it has several currencies: {' '.join(sorted(signs))}")
        return column
    return column._replace(readings={it: readings[it] for it in readings if unread[it] == unread[best]})


def _chosen(grid: Grid, column: _Column, sure: Collection[Notation], notes: list[str]) -> Reading:
    """The one reading of a column. `sure` has the notations that other columns can only be in."""
    (first, one), (second, other) = [*column.readings.items()][0], [*column.readings.items()][-1]  # noqa: RUF015
    if one == other:
        return one
    if (first in sure) != (second in sure):
        return one if first in sure else other
    text = next(text for text in one if one[text] != other[text])
    row, (this, that) = column.row_of(text), (text_of(reading[text] or 0) for reading in (one, other))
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


def typed_columns(grid: Grid, places: Mapping[str, int], margins: np.ndarray) -> tuple[dict[str, Cells], list[str]]:
    """Some columns by name, without those that hold lists or the like; and notes on what may surprise.

    margins: (rows,) bool: rows that may hold units or totals. A word there does not make a column text.
    """
    notes: list[str] = []
    coded = {name: column for name, place in places.items() if (column := grid.column(place))}
    if grid.separator:
        columns = {name: _read(grid, name, it, margins, notes) for name, it in coded.items()}
        sure = {next(iter(it.readings)) for it in columns.values() if len(it.readings) == 1}
        for name, it in columns.items():
            read = map(_chosen(grid, it, sure, notes).get, it.texts) if it.readings else (s or None for s in it.texts)
            coded[name] = Coded(list(read), it.codes)
    distinct = {name: _narrowed(Cells.of(it.distinct)) for name, it in coded.items()}
    for name, (values, present) in distinct.items():
        given = values[present] if values.dtype.kind in "if" and grid.separator else values[:0]
        if len(given) >= 5 and _SERIAL_DAYS[0] <= given.min() and given.max() <= _SERIAL_DAYS[1]:
            notes.append(f"{name} is a number, such as {given[0]}; if it should be a date, format its cells as dates")
    return {name: distinct[name].take(it.codes) for name, it in coded.items()}, notes
