"""Checks on what callers pass."""

import numbers

from regionmatch.index.errors import Keyword, UsageError


def whole_number(name: str, given: object, low: int = 1, high: int | None = None) -> int:
    """Any kind of integer within a range, as Python's own: sums with NumPy's would wrap round."""
    if isinstance(given, numbers.Integral) and low <= int(given) and (high is None or int(given) <= high):
        return int(given)
    span = "up" if high is None else f"to {high}"
    raise UsageError(Keyword(name), f" must be a whole number from {low} {span}, not {given!r}")
