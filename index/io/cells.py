"""The values of attributes: their four kinds, and a column of them in memory."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np

from regionmatch.index.errors import UsageError

Kind = Literal["text", "number", "date", "truth"]
Value = str | int | float | bool | date | datetime
JsonValue = str | int | float | bool

TEXTS = np.dtype(object)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| ?[+-]\d\d(:?\d\d)?)?)?", re.ASCII)

_KINDS: dict[str, Kind] = {"O": "text", "i": "number", "f": "number", "M": "date", "b": "truth"}
_DTYPES = {str: "O", int: "<i8", float: "<f8", bool: "?", date: "<M8[D]", datetime: "<M8[s]"}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXAMPLES = {
    "text": "text",
    "number": "a number, such as 12 or 19.99",
    "date": "a date, such as 2024-03-31 or 2024-03-31T18:30",
    "truth": "true or false",
}


def kind_of(dtype: np.dtype) -> Kind:
    return _KINDS[dtype.kind]


def common_dtype(dtypes: Iterable[np.dtype]) -> np.dtype:
    """The dtype that holds values of all these. Values of several kinds become text."""
    dtypes = set(dtypes)
    return np.result_type(*dtypes) if len(set(map(kind_of, dtypes))) == 1 else TEXTS


def tidy(text: str) -> str:
    """Text as it is stored: stripped, with composed accents, plain spaces and one kind of line end."""
    return unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n").replace("\u00a0", " "))


def plain_value(value: object) -> Value | None:
    """A value from Python, NumPy or Parquet as one of the plain types, or None for a gap. A zoned time becomes UTC."""
    if isinstance(value, np.datetime64):
        value = value.astype("M8[D]" if np.datetime_data(value.dtype)[0] in "YMWD" else "M8[s]")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return tidy(value) or None
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if abs(value) < 2**63 else str(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date) and value != value:  # pandas' NaT.
        return None
    if isinstance(value, datetime):
        return datetime(*(value.astimezone(UTC) if value.tzinfo else value).timetuple()[:6])
    if isinstance(value, date):
        return value
    raise UsageError(f"a {type(value).__name__} is not text, a number, a date or a truth value")


def text_of(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(
        int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e16 else json_value(value)
    )


def json_value(value: Value) -> JsonValue:
    return value.isoformat() if isinstance(value, date) else value


def json_attributes(attributes: Mapping[str, Value]) -> dict[str, JsonValue]:
    return {name: it.isoformat() if isinstance(it, date) else it for name, it in attributes.items()}


def as_kind(value: object, kind: Kind) -> Value:
    """A value, or its text in the spelling that programs use, as a value of this kind."""
    given = plain_value(value)
    text = "" if given is None else text_of(given)
    found: Value | None = None
    with suppress(ValueError, OverflowError):
        if kind == "text":
            found = text
        elif kind == "truth":
            found = _TRUTHS.get(text.casefold())
        elif kind == "number" and "_" not in text:
            whole = re.fullmatch(r"[+-]?\d{1,19}", text) and abs(int(text)) < 2**63
            found = plain_value(int(text) if whole else float(text))
            found = given if type(given) in (int, float) else found
        elif kind == "date" and (iso := ISO_DATE.fullmatch(text)):
            found = plain_value(datetime.fromisoformat(text)) if iso[1] else date.fromisoformat(text)
    if found is None:
        raise UsageError(f"{str(value)[:80]!r} is not {_EXAMPLES[kind]}")
    return found


def parse_value(value: object, kind: Kind) -> str | int | float | bool | np.datetime64:
    """A condition's value as a kind. A date keeps its unit, so that it can stand for a whole year, month or day."""
    if kind == "date" and re.fullmatch(r"\d{4}(-(0[1-9]|1[0-2]))?", text := str(value).strip(), re.ASCII):
        return np.datetime64(text)
    found = as_kind(value, kind)
    if isinstance(found, date):
        return np.datetime64(found, "s" if isinstance(found, datetime) else "D")
    return found


class Cells(NamedTuple):
    """One attribute of some images.

    values:  strings as objects, int64, float64, bool, or datetime64 in days or seconds.
    present: bool. Where it is false, the value is blank: "", NaT or zero.
    """

    values: np.ndarray
    present: np.ndarray

    @property
    def kind(self) -> Kind:
        return kind_of(self.values.dtype)

    @classmethod
    def absent(cls, count: int, dtype: np.dtype = TEXTS) -> Cells:
        blank = {"O": "", "M": "NaT"}.get(dtype.kind, 0)
        return cls(np.full(count, blank, dtype), np.zeros(count, bool))

    @classmethod
    def of(cls, values: Sequence[Value | None]) -> Cells:
        """The cells of plain values, with None for a gap."""
        given = [value for value in values if value is not None]
        types = set(map(type, given))
        cells = cls.absent(len(values), common_dtype(np.dtype(_DTYPES[it]) for it in types))
        cells.present[:] = [value is not None for value in values]
        cells.values[cells.present] = list(map(text_of, given)) if cells.kind == "text" and types != {str} else given
        return cells

    @classmethod
    def join(cls, parts: Sequence[Cells]) -> Cells:
        dtype = common_dtype(part.values.dtype for part in parts if part.present.any())
        return cls(*map(np.concatenate, zip(*(part.astype(dtype) for part in parts), strict=True)))

    def take(self, places: np.ndarray) -> Cells:
        """The cells at some places. The place −1 gives an absent one."""
        taken, known = Cells.absent(len(places), self.values.dtype), places >= 0
        taken.values[known], taken.present[known] = self.values[places[known]], self.present[places[known]]
        return taken

    def tolist(self) -> list[Value | None]:
        return np.where(self.present, self.values.astype(object), None).tolist()  # type: ignore[call-overload]

    def astype(self, dtype: np.dtype) -> Cells:
        """These cells in the `common_dtype` of theirs and others."""
        if dtype == self.values.dtype:
            return self
        cells, given = Cells.absent(len(self.present), dtype), self.values[self.present]
        if len(given):
            cells.values[self.present] = list(map(text_of, given.tolist())) if dtype == TEXTS else given
        return Cells(cells.values, self.present)

    def fitted(self, kind: Kind) -> Cells:
        """These cells as another kind if every value can be one, and otherwise as they are. `007` is no number."""
        if kind == self.kind:
            return self
        with suppress(UsageError):
            values = self.tolist()
            if kind != "number" or not any(re.match(r"0\d", str(it)) for it in values):
                return Cells.of([None if it is None else as_kind(it, kind) for it in values])
        return self

    def over(self, other: Cells) -> Cells:
        """These cells, with the other's where these are absent."""
        places = np.arange(count := len(self.present))
        return Cells.join([self, other.take(np.where(self.present, -1, places))]).take(places + count * ~self.present)

    def differs(self, other: Cells) -> np.ndarray:
        """(cells,) bool: where the two have other values, or values of other kinds."""
        if self.kind != other.kind:
            return self.present | other.present
        return (self.present != other.present) | (self.present & (self.values != other.values))
