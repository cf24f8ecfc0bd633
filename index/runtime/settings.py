"""Settings that come from environment variables."""

import math
import os

from regionmatch.index.errors import UsageError

_LARGEST = 1_000_000


def number_setting(name: str, default: float, unit: str, low: float = 0) -> float:
    """The number in the variable `REGIONMATCH_` + `name`, or the default if it is unset or empty."""
    given = os.environ.get(f"REGIONMATCH_{name}") or default
    try:
        number = float(given)
    except ValueError:
        number = math.nan
    if not low <= number <= _LARGEST:
        raise UsageError(f"REGIONMATCH_{name} must be a number of {unit} from {low:g} to {_LARGEST:,}, not {given!r}")
    return number
