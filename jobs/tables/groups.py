"""Who may be whose neighbour: the images on each side of a table, in groups that have the same attributes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.io import find_name
from regionmatch.index.query import Condition, meeting
from regionmatch.index.store import Selection, Snapshot, attributes_of


class Side(NamedTuple):
    """A store's images that meet some conditions."""

    snapshot: Snapshot
    conditions: tuple[Condition, ...]

    @property
    def rows(self) -> np.ndarray:
        return (meeting(self.snapshot, self.conditions) if self.conditions else self.snapshot).rows

    @property
    def images(self) -> int:
        return len(self.rows) if self.conditions else self.snapshot.images


def require_shared(own: Snapshot, other: Snapshot, same: tuple[str, ...]) -> None:
    """Refuse attributes to group by that a store lacks, or that are of another kind in the other store."""
    ours, theirs = attributes_of(own), attributes_of(other).kinds
    for name in map(ours.named, same):
        kind = theirs[find_name(name, theirs, f"{other.store.location} has no attribute")]
        if ours.kinds[name] != kind:
            kinds = f"{ours.kinds[name]} in one store and {kind} in the other"
            raise UsageError(f"the kind of {name} is {kinds}; leave it out of ", Keyword("same"))


def _codes(sides: list[Side], name: str) -> np.ndarray:
    """For the sides' images in turn, numbers that are equal where an attribute is. 0 stands for an absent value."""
    columns = [(attributes_of(side.snapshot).column(name), side.rows) for side in sides]
    values = [column.values[rows] for column, rows in columns]
    if columns[0][0].kind == "text" and len(sides) > 1:  # Each store has its own codes.
        ours, theirs = (column for column, _ in columns)
        recoded = [len(ours.texts) if (code := ours.code(text)) is None else code for text in theirs.texts]
        values[1] = np.array([*recoded, -1])[values[1]]
    present = np.concatenate([column.present[rows] for column, rows in columns])
    joined = np.concatenate(values)
    return (np.unique(joined).searchsorted(joined).astype(np.uint32) + 1) * present


def _firsts(labels: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each image, the place of the first one that has the same label and the same code."""
    order = np.lexsort((codes, labels)).astype(np.uint32)
    begins = np.zeros(len(order), bool)
    for values in (labels, codes):
        begins[1:] |= np.diff(values[order]) != 0
    begins[:1], firsts = True, np.empty_like(order)
    firsts[order] = order[begins][np.cumsum(begins, dtype=np.uint32) - 1]
    return firsts


def _grouped(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels in order, and the rows in that order. A single group needs no copy."""
    return (np.sort(labels), rows[np.argsort(labels, kind="stable")]) if labels.any() else (labels, rows)


class Groups:
    """The images of `own` group by group, each group with the images of `other` that have the same attributes.

    The order follows from the rows alone, so every worker finds the same one.
    """

    def __init__(self, own: Side, other: Side, same: tuple[str, ...]) -> None:
        sides = [own] if own == other else [own, other]
        labels = np.zeros(sum(side.images for side in sides), np.uint32)
        for name in same:
            labels = _firsts(labels, _codes(sides, name))
        grouped = [_grouped(side.rows, it) for side, it in zip(sides, np.split(labels, [own.images]), strict=False)]
        (self._labels, self._rows), (self._other_labels, self._other_rows) = grouped[0], grouped[-1]
        self._last = -1, Selection(self._rows[:0])

    def _selection(self, label: int) -> Selection:
        """A large group spans many tasks, so the last one is kept with what searches have made of it."""
        if (last := self._last)[0] != label:
            rows = self._other_rows[slice(*self._other_labels.searchsorted(np.array([label, label + 1], np.uint32)))]
            self._last = last = label, Selection(rows)
        return last[1]

    def within(self, span: range) -> Iterator[tuple[np.ndarray, Selection]]:
        """For each group in a span of the images: its rows there, and their possible neighbours."""
        labels, starts = np.unique(self._labels[span.start : span.stop], return_index=True)
        for label, rows in zip(labels.tolist(), np.split(self._rows[span.start : span.stop], starts[1:]), strict=True):
            yield rows, self._selection(label)


groups_of = lru_cache(1)(Groups)
"""A worker's groups, found once for all its tasks."""


def release() -> None:
    """Let go of what a worker kept from task to task."""
    groups_of.cache_clear()
