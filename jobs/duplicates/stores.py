"""The one or two stores of a run, with their images in one numbering."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import UnknownKeyError
from regionmatch.index.sources import composed
from regionmatch.index.store import Original, Snapshot, original_of
from regionmatch.jobs.evaluate import ending_in


class Stores(NamedTuple):
    """An image's number is its row in `own`, or `offset` more than its row in `other`."""

    own: Snapshot
    other: Snapshot | None = None

    @property
    def snapshots(self) -> list[Snapshot]:
        return [self.own] if self.other is None else [self.own, self.other]

    @property
    def offset(self) -> int:
        return int(self.own.starts[-1])

    @property
    def images(self) -> int:
        return sum(snapshot.images for snapshot in self.snapshots)

    def live(self) -> np.ndarray:
        """For each number, whether it is an image's."""
        return np.concatenate([snapshot.live for snapshot in self.snapshots])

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

    def find(self, names: Iterable[str]) -> dict[str, list[int]]:
        """Each name's image in each store. A name is a key, an id, a path, or an end that fits only one key."""
        found: dict[str, list[int]] = {name: [] for name in names}
        for side, snapshot in enumerate(self.snapshots):
            ends = {}
            for name, numbers in found.items():
                try:
                    numbers.append(self.number(side, snapshot.find(name)))
                except UnknownKeyError:
                    if not (name.startswith("/") or "://" in name):
                        ends[composed(name)] = numbers
            if ends:
                for end, rows in ending_in(snapshot.texts("keys"), ends).items():
                    if len(live := [row for row in rows if snapshot.live[row]]) == 1:
                        ends[end].append(self.number(side, live[0]))
        return found
