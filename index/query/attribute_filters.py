"""The images that meet some conditions."""

import difflib
import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.query.conditions import Condition, parse_conditions, unquoted
from regionmatch.index.query.options import Where
from regionmatch.index.store import Attribute, Attributes, Selection, Snapshot, attributes_of

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FEW_VALUES = 4  # Up to this many are compared one by one.
_KEPT_FILTERS = 1024
_KEPT_BYTES = 64_000_000  # In all the kept filters.
_ROW_BYTES = 16  # A row's number, and its place among the prefilter's codes.
_MOST_SUGGESTED = 2000  # Finding the near ones among more values would take too long.


def _among(values: np.ndarray, wanted: Sequence[Any]) -> np.ndarray:
    if len(wanted) > _FEW_VALUES:
        return np.isin(values, wanted)
    found = np.zeros(len(values), bool)
    for value in wanted:
        found |= values == value
    return found


def _has_text(held: Attributes, name: str, values: Sequence[str | None], live: np.ndarray) -> np.ndarray:
    """A text that no image has is tried without its quotation marks, and then in any case. None means no value."""
    texts: Sequence[str] = [value for value in values if value is not None]
    column = held.column_for(name, {*texts, *map(unquoted, texts)})
    found = ~column.present if len(texts) < len(values) else np.zeros(len(live), bool)
    for spell in (str, unquoted):
        codes = {text: code for text in texts if (code := column.code(spell(text))) is not None}
        found |= (these := _among(column.values, list(codes.values())) & live)
        if len(texts) == 1:
            texts = () if these.any() else texts
        else:
            met = set(np.flatnonzero(np.bincount(column.values[these])).tolist())
            texts = [text for text in texts if codes.get(text) not in met]
        if not texts:
            return found
    folded = {unquoted(text).casefold() for text in texts}
    column = held.column_for(name, lambda text: text.casefold() in folded)
    return found | _among(column.values, [code for code, it in enumerate(column.texts) if it.casefold() in folded])


def _spans(times: np.ndarray, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Where each year, month, day or second begins and ends, in the unit of `times` unless it needs a finer one."""
    given = [np.datetime64(text) for text in texts]
    unit = np.result_type(times.dtype, *(it.dtype for it in given))
    return np.array([it.astype(unit) for it in given], unit), np.array([(it + 1).astype(unit) for it in given], unit)


def _equal(column: Attribute, values: Sequence[Any]) -> np.ndarray:
    wanted = [value for value in values if value is not None]
    if column.kind == "date":
        begun, ended = (
            np.searchsorted(np.sort(ends), column.values, "right") for ends in _spans(column.values, wanted)
        )
        found = (begun > ended) & column.present
    else:
        found = _among(column.values, wanted) & column.present
    return found | ~column.present if len(wanted) < len(values) else found


def _meets(snapshot: Snapshot, condition: Condition) -> np.ndarray:
    """(rows,) bool. It may be true for removed rows too."""
    name, sign, values = condition
    held = attributes_of(snapshot)
    if sign not in _ORDERS:
        is_text = held.kinds[held.named(name)] == "text"
        found = _has_text(held, name, values, snapshot.live) if is_text else _equal(held.column(name), values)
        return found if sign == "=" else ~found
    column, [limit] = held.column(name), values
    if column.kind == "date":  # `<=2019` holds until that year has ended.
        [start], [end] = _spans(column.values, values)
        sign, limit = "<" if sign[0] == "<" else ">=", end if sign in ("<=", ">") else start
    return _ORDERS[sign](column.values, limit) & column.present


def conditions_of(snapshot: Snapshot, where: Where) -> tuple[Condition, ...]:
    """The conditions that `where` means in a store."""
    return () if where is None else parse_conditions(where, attributes_of(snapshot).kinds)


class _Filter(NamedTuple):
    """`size` is in bytes. It includes the conditions, which may list a great many values."""

    selection: Selection
    size: int


def _kept(_: Snapshot) -> dict[tuple[Condition, ...], _Filter]:
    """A version's recent filters, the least recently used first."""
    return {}


def _filter(snapshot: Snapshot, conditions: tuple[Condition, ...]) -> _Filter:
    mask, size = snapshot.live, 0
    for condition in conditions:
        mask = mask & _meets(snapshot, condition)
        size += sum(map(sys.getsizeof, (condition, condition.values, *condition.values)))
    rows = np.flatnonzero(mask)
    return _Filter(Selection(rows), size + _ROW_BYTES * len(rows))


def meeting(snapshot: Snapshot, conditions: tuple[Condition, ...]) -> Selection:
    """The images that meet all the conditions."""
    kept = snapshot.once(_kept)
    if (found := kept.pop(conditions, None)) is None:
        found = _filter(snapshot, conditions)
        size = sum(map(operator.attrgetter("size"), [found, *kept.values()]))
        for oldest in list(kept):  # Other threads may change it meanwhile.
            if size <= _KEPT_BYTES and len(kept) < _KEPT_FILTERS:
                break
            size -= dropped.size if (dropped := kept.pop(oldest, None)) else 0
    kept[conditions] = found
    return found.selection


def why_unmet(snapshot: Snapshot, conditions: tuple[Condition, ...]) -> str:
    """Why no image meets some conditions, or "" if some do."""
    if not conditions or len(meeting(snapshot, conditions).rows):
        return ""
    for condition in conditions:
        if not len(meeting(snapshot, (condition,)).rows):
            name, sign, values = condition
            held = attributes_of(snapshot)
            common = [] if held.has_many_texts(name) else held.commonest(name, _MOST_SUGGESTED)
            texts = [value for value, _ in common if isinstance(value, str)] if sign == "=" else []
            near = difflib.get_close_matches(str(values[0])[:80], texts) if values else []
            return f"no image has {condition}" + (f"; did you mean {' or '.join(near)}?" if near else "")
    return "no image meets all the conditions; only several = on one column mean any of them"
