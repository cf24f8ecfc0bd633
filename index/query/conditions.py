"""Reading `where`: text such as `year>=2012`, or a mapping, becomes checked conditions. Nothing is evaluated."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.io import Kind, find_name, parse_value, text_of, tidy

MOST_CONDITIONS = 100
"""All the `=` on one column count as one, and so do all its `!=`."""

_OPERATOR = re.compile(r"\s*(!=|<=|>=|=|<|>)")
_SIGNS = re.compile(r"[!<>=~^*]|^-")  # What other languages put in an operator, or before a column to negate it.
_HOLDS = {"text": "text", "number": "numbers", "date": "dates", "truth": "true or false"}
_NAMED = 8  # The most columns that an error suggests.
_SHOWN = 80  # The most characters of a condition that an error repeats.

Kinds = Mapping[str, Kind]


class Condition(NamedTuple):
    """A test of one attribute.

    `=` holds for any of the values, and `!=` for none of them. Among those, None stands for an absent value. The other
    operators have one value. A date is ISO text, since its length says whether it is a year, a month, a day or a time.
    """

    column: str
    operator: str
    values: tuple[Any, ...]

    def __str__(self) -> str:
        values = " or ".join("" if value is None else text_of(value) for value in self.values[:_SHOWN])
        return f"{self.column}{self.operator}{values[:_SHOWN]}"


def _split(text: object, kinds: Kinds) -> tuple[str, str, str]:
    """A condition's column, operator and value. A column's name may itself hold an operator, so the longest wins."""
    if not isinstance(text, str):
        raise UsageError(Keyword("where"), f" takes conditions such as 'year>=2012', not {text!r:.{_SHOWN}}")
    text = tidy(text)
    known = (name for name in kinds if text.startswith(name) and _OPERATOR.match(text, len(name)))
    if column := max(known, key=len, default=""):
        found = _OPERATOR.match(text, len(column))
    else:
        found = _OPERATOR.search(text)
    if not found or not found.start():
        raise UsageError(
            Keyword("where"), f" takes COLUMN=VALUE, or one of != < <= > >= in place of =, not {text[:_SHOWN]!r}"
        )
    return text[: found.start()], found[1], text[found.end() :].strip()


def _given(where: object, kinds: Kinds) -> Iterator[tuple[str, str, list[Any]]]:
    """Each column, operator and values, as the user wrote them."""
    if isinstance(where, Mapping):
        for name, value in where.items():
            if isinstance(value, Mapping):
                raise UsageError(Keyword("where"), f" takes values for {name}; for a range, give a list like ['x>=1']")
            several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
            yield tidy(str(name)), "=", list(value) if several else [value]
    else:
        for text in where if isinstance(where, Iterable) and not isinstance(where, str | bytes) else [where]:
            column, operator, value = _split(text, kinds)
            yield column, operator, [value]


def _column(typed: str, kinds: Kinds) -> str:
    """The column that is meant. Other punctuation is passed over, but `{"year>": 2012}` must not become `year=2012`."""
    if typed in kinds:
        return typed
    column = find_name(typed[: 4 * _SHOWN], kinds, "the store has no attribute")
    if not set(_SIGNS.findall(typed)) <= set(column):
        raise UsageError(
            f"the store has no attribute {typed[:_SHOWN]!r}; write the condition as text, such as '{column}!=VALUE', "
            "with one of = != < <= > >="
        )
    return column


def _others(column: str, kinds: Kinds, wanted: tuple[str, ...]) -> str:
    """The columns of some kinds, for an error. Those whose names are nearest to `column` come first."""
    near = difflib.get_close_matches(column, [name for name, kind in kinds.items() if kind in wanted], _NAMED, 0)
    return f"columns that hold {' or '.join(_HOLDS[kind] for kind in wanted)}: {', '.join(near)}"


def unquoted(text: str) -> str:
    """A value without what programmers put round one: the second sign of `==`, and quotation marks."""
    text = text.removeprefix("=").strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] in "'\"" else text


def _value(column: str, value: object, kinds: Kinds) -> Any:
    """A value as its column's kind, or None for an absent one. Text keeps its quotation marks, which may be its own."""
    kind = kinds[column]
    if isinstance(value, str):
        if not (bare := unquoted(value.strip())) and (kind != "text" or value.strip() != "="):
            return None
        value = value if kind == "text" else bare
    elif value is None or (isinstance(value, float | np.floating) and np.isnan(value)):  # A gap, to pandas.
        return None
    try:
        parsed = parse_value(value, kind)
    except UsageError as error:
        own = any(it == "text" for it in kinds.values()) and isinstance(value, str) and value[0].isalpha()
        advice = f"; {_others(column, kinds, ('text',))}" if own else ""
        raise UsageError(f"the attribute {column} holds {_HOLDS[kind]}, and ", error, advice) from None
    return str(parsed) if kind == "date" else parsed


def parse_conditions(where: object, kinds: Kinds) -> tuple[Condition, ...]:
    """The conditions that `where` means, given each attribute's kind. All of them must hold."""
    if where is None:
        return ()
    listed: dict[tuple[str, str], list[Any]] = {}
    ranges = []
    for typed, operator, given in _given(where, kinds):
        column = _column(typed, kinds)
        if operator not in ("=", "!=") and kinds[column] not in ("number", "date"):
            others = _others(column, kinds, ("number", "date"))
            raise UsageError(
                f"the attribute {column} holds {_HOLDS[kinds[column]]}, so it takes only = and !=; {others}"
            )
        values = [_value(column, value, kinds) for value in given]
        if operator in ("=", "!="):
            listed.setdefault((column, operator), []).extend(values)
        elif values == [None]:
            raise UsageError(f"the condition {column}{operator} needs a value")
        else:
            ranges.append(Condition(column, operator, tuple(values)))
        if len(listed) + len(ranges) > MOST_CONDITIONS:
            raise UsageError(
                Keyword("where"), f" takes at most {MOST_CONDITIONS} conditions; all the = on one column count as one"
            )
    return *(Condition(*test, tuple(values)) for test, values in listed.items()), *ranges
