"""The one or two stores of a run, with their images in one numbering."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import UnknownKeyError
from regionmatch.index.store import Original, Snapshot, original_of


class Stores(NamedTuple):
    """An image's number is its row in `own`, or `offset` more than its row in `other`."""

    own: Snapshot
    other: Snapshot | None = None

    @property
    def snapshots(self) -> list[Snapshot]:
        return [self.own] if self.other is None else [self.own, self.other]

    @property
    def offset(self) -> int:
        return len(self.own.live)

    def numbers(self) -> np.ndarray:
        """The numbers of all the images, ascending."""
        return np.concatenate([it.rows + side * self.offset for side, it in enumerate(self.snapshots)])

    def place(self, number: int) -> tuple[int, int]:
        """An image's store, which is 0 for `own` and 1 for `other`, and its row there."""
        return (0, number) if number < self.offset else (1, number - self.offset)

    def number(self, side: int, row: int) -> int:
        return row + side * self.offset

    def column(self, name: str, numbers: np.ndarray) -> np.ndarray:
        """A column's values for one or more images."""
        sides = (numbers >= self.offset).astype(np.int64)
        parts = [
            it.column(name, numbers[sides == side] - side * self.offset)
            for side, it in enumerate(self.snapshots)
            if side in sides
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)[np.argsort(np.argsort(sides, kind="stable"))]

    def original(self, number: int) -> Original:
        side, row = self.place(number)
        return original_of(self.snapshots[side], row)

    def id(self, number: int) -> str:
        side, row = self.place(number)
        return self.snapshots[side].id(row) or ""

    def find(self, name: str) -> list[int]:
        """The image that a key, an id or a path names, in each store that has one."""
        found = []
        for side, snapshot in enumerate(self.snapshots):
            with suppress(UnknownKeyError):
                found.append(self.number(side, snapshot.find(name)))
        return found
