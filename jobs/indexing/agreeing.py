"""From the rows that name a section's images to each image's values. Nothing here does I/O."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.io import Cells

EXAMPLES = 100


class TableRows(NamedTuple):
    """Some rows of a table, in order, with the values that may be stored.

    images: the place of each one's image.
    names:  how a report calls each, or "" for a row that is the only one of its image.
    ids:    None if the table has no `id` column.
    """

    images: np.ndarray
    lines: np.ndarray
    names: np.ndarray
    attributes: dict[str, Cells]
    ids: Cells | None

    def take(self, rows: np.ndarray) -> "TableRows":
        attributes = {name: cells.take(rows) for name, cells in self.attributes.items()}
        return TableRows(
            self.images[rows], self.lines[rows], self.names[rows], attributes, self.ids and self.ids.take(rows)
        )

    @classmethod
    def join(cls, parts: Sequence["TableRows"]) -> "TableRows":
        images, lines, names = map(np.concatenate, zip(*(it[:3] for it in parts), strict=True))
        attributes = {name: Cells.join([it.attributes[name] for it in parts]) for name in parts[0].attributes}
        return cls(images, lines, names, attributes, parts[0].ids and Cells.join([it.ids for it in parts if it.ids]))


class Sheet(NamedTuple):
    """What a table says of a section's listed images, in the order of their keys.

    named:      (images,) bool: those that have a row.
    attributes: only those that some image has.
    ids:        each one's id or "", or None if the table has no `id` column.
    """

    named: np.ndarray
    attributes: dict[str, Cells]
    ids: np.ndarray | None


def first_rows(named: np.ndarray, images: int) -> np.ndarray:
    """(images,): the first row that names each, or −1. `named` has each row's image, or −1."""
    rows = np.full(images + 1, len(named))
    np.minimum.at(rows, named, np.arange(len(named)))
    return np.where(rows < len(named), rows, -1)[:-1]


def _agreed(name: str, cells: Cells, rows: TableRows, images: int, reasons: dict[int, str]) -> Cells:
    """A column by image. An image whose rows give different values gets none, and `reasons` names those rows."""
    given = first_rows(np.where(cells.present, rows.images, -1), images)
    others = np.flatnonzero(cells.present)
    firsts = given[rows.images[others]]
    differ = cells.values[others] != cells.values[firsts]
    for row, first in zip(others[differ].tolist(), firsts[differ].tolist(), strict=True):
        reasons.setdefault(row, f"has another {name} than line {rows.lines[first]}, so its image gets none")
    given[rows.images[others[differ]]] = -1
    return cells.take(given)


def agree(rows: TableRows, images: int) -> tuple[Sheet, int, list[dict[str, Any]]]:
    """The sheet of so many images; the number of rows that disagree with an earlier one; and the first of those."""
    reasons: dict[int, str] = {}
    attributes = {name: _agreed(name, cells, rows, images, reasons) for name, cells in rows.attributes.items()}
    ids = _agreed("id", rows.ids, rows, images, reasons).values if rows.ids else None
    attributes = {name: cells for name, cells in attributes.items() if cells.present.any()}
    examples = [
        {"line": int(rows.lines[row]), "name": rows.names[row], "reason": reasons[row]}
        for row in sorted(reasons)[:EXAMPLES]
    ]
    return Sheet(first_rows(rows.images, images) >= 0, attributes, ids), len(reasons), examples
