"""The rows of a version that a filter allows."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Made = TypeVar("Made")


class Selection:
    """Some live `rows` of one snapshot, ascending. Searches with the same filter share one, and so do threads."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows
        self._made: dict[Callable[..., Any], Any] = {}

    def once(self, make: Callable[[np.ndarray], Made]) -> Made:
        """`make(rows)`, kept for the next search."""
        if make not in self._made:
            self._made[make] = make(self.rows)
        return self._made[make]
