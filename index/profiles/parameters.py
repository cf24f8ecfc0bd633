"""The parameters of a profile, which users choose when they make a store."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from regionmatch.index.errors import Keyword, UsageError

Parameters = Mapping[str, Any]


class Parameter(NamedTuple):
    """A parameter's default, which also gives its type, and the range or the choices that it must keep to.

    One whose default is text, and that has no choices, takes any text.
    """

    default: int | float | str
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[int | str, ...] = ()

    def parse(self, name: str, given: object) -> int | float | str:
        """The value that a user means by `given`, which may be text."""
        text = str(given).strip().lower()
        if self.choices:
            for choice in self.choices:
                if str(choice) == text:
                    return choice
            raise UsageError(f"{name} must be one of {', '.join(map(str, self.choices))}, not {given!r}")
        if isinstance(self.default, str):
            return str(given).strip()
        whole = isinstance(self.default, int)
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not (math.isfinite(number) and self.low <= number <= self.high) or (whole and not number.is_integer()):
            kind = "a whole number" if whole else "a number"
            raise UsageError(f"{name} must be {kind} from {self.low:g} to {self.high:g}, not {given!r}")
        return int(number) if whole else number


AnyParameters = Parameters | str | Sequence[str] | None
"""Parameters as users give them: a mapping, or one or several texts such as `scale=100`."""


def parse_parameters(given: AnyParameters) -> Parameters:
    if isinstance(given, Mapping):
        return given
    parameters = {}
    for text in [given] if isinstance(given, str) else given or ():
        name, equals, value = str(text).partition("=")
        if not equals:
            raise UsageError(Keyword("set"), f" takes NAME=VALUE, not {text!r}")
        parameters[name] = value
    return parameters
