"""What a store keeps of some images, in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.index.io import Cells
from regionmatch.index.match import Signatures
from regionmatch.index.store.columns import Column
from regionmatch.index.store.schema import ATTRIBUTE


class Rows(NamedTuple):
    """Some images' regions, and their columns by name. The profile's extras and the attributes are among the columns.

    missing: for each column that some rows lack, (images,) bool. Those rows hold the column's `absent` value.
    """

    signatures: Signatures
    columns: Mapping[str, np.ndarray]
    missing: Mapping[str, np.ndarray] = {}

    def take(self, rows: np.ndarray) -> Rows:
        offsets, regions, _ = self.signatures
        counts = (offsets[rows + 1] - offsets[rows]).astype(np.int64)
        taken = np.concatenate([[0], np.cumsum(counts)])
        picked = np.repeat(offsets[rows] - taken[:-1], counts) + np.arange(taken[-1])
        return Rows(
            Signatures(taken, regions.take(picked, axis=0)),
            {name: values[rows] for name, values in self.columns.items()},
            {name: lacks[rows] for name, lacks in self.missing.items() if lacks[rows].any()},
        )

    def filled(self, columns: Mapping[str, np.ndarray], rows: np.ndarray | slice = slice(None)) -> Rows:
        """These rows with new values in some columns, for all rows or for those in `rows`."""
        values, missing = dict(self.columns), dict(self.missing)
        for name, new in columns.items():
            values[name] = values[name].copy()
            values[name][rows] = new
            if name in missing:
                missing[name] = missing[name].copy()
                missing[name][rows] = False
        return Rows(self.signatures, values, missing)

    def with_attributes(self, attributes: Mapping[str, Cells]) -> Rows:
        """These rows with other attributes, in place of all that they have."""
        values = {name: it for name, it in self.columns.items() if not name.startswith(ATTRIBUTE)}
        missing = {name: it for name, it in self.missing.items() if name in values}
        for name, cells in attributes.items():
            values[ATTRIBUTE + name], missing[ATTRIBUTE + name] = cells.values, ~cells.present
        return Rows(self.signatures, values, {name: it for name, it in missing.items() if it.any()})

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        """The rows of all the parts, with every column that any of them has."""
        columns, missing = {}, {}
        for name, like in {name: values for part in parts for name, values in part.columns.items()}.items():
            values, lacks = zip(*(part._column(name, like) for part in parts), strict=True)
            if name.startswith(ATTRIBUTE):  # Its dtype may differ between the parts.
                values = (Cells.join([Cells(it, ~lack) for it, lack in zip(values, lacks, strict=True)]).values,)
            columns[name], missing[name] = np.concatenate(values), np.concatenate(lacks)
        counts = np.concatenate([[0], *(np.diff(part.signatures.offsets) for part in parts)])
        regions = np.concatenate([part.signatures.regions for part in parts])
        return cls(
            Signatures(np.cumsum(counts), regions), columns, {name: it for name, it in missing.items() if it.any()}
        )

    def _column(self, name: str, like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A column's values, and which rows lack them. If there is no such column, it is made up in `like`'s type."""
        count = self.signatures.images
        if name not in self.columns:
            return Column.like(like).absent_rows(count), np.ones(count, bool)
        return self.columns[name], self.missing.get(name, np.zeros(count, bool))
