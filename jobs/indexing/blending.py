"""Making one column of an attribute's values: the table's, the uploads' and those that other images keep.

A column's type depends on all its values. So each section first tells what it has, and `blend` decides for them all.
Nothing here does I/O.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regionmatch.index.io import Cells, common_dtype, kind_of
from regionmatch.index.sources import Listing, is_uploads
from regionmatch.index.store import ShardEntry, attribute_dtypes, columns_from, respelt

Dtypes = Mapping[str, np.dtype]
Column = TypeVar("Column")


def spelt_like(columns: Mapping[str, Column], known: Collection[str]) -> dict[str, Column]:
    return dict(zip(respelt(columns, known), columns.values(), strict=True))


def uploads_reshape(listings: Sequence[Listing], shards: Sequence[ShardEntry]) -> bool:
    """Whether the listed uploads may drop an attribute from the store, or give it another kind, in all its rows."""
    if not (uploads := [listing for listing in listings if listing.kind == "uploads"]):
        return False
    kinds = {name: kind_of(dtype) for name, dtype in attribute_dtypes(shards).items()}
    given = columns_from([record for listing in uploads for record in listing.attributes.values()], kinds)
    found = [(name, cells.kind) for name, cells in given.items() if cells.present.any()]
    kept = {name for name, _ in found}
    for shard in shards:
        found += [(name, kind_of(dtype)) for name, dtype in attribute_dtypes([shard]).items()]
    kept |= attribute_dtypes(shard for shard in shards if not any(map(is_uploads, shard.sources))).keys()
    return not kept >= kinds.keys() or any(kinds.get(name, kind) != kind for name, kind in found)


class Census(NamedTuple):
    """What the images of a section have.

    given:   the attributes of which the table gives some image a value.
    kept:    the type of each that some other image keeps. It is of the table's kind if all those values can be.
    uploads: the keys of the uploads.
    """

    given: set[str]
    kept: Dtypes
    uploads: list[str]


def _present(columns: Mapping[str, Cells]) -> dict[str, Cells]:
    return {name: cells for name, cells in columns.items() if cells.present.any()}


def census(given: Mapping[str, Cells], kept: Mapping[str, Cells], table: Dtypes, uploads: list[str]) -> Census:
    fitted = {name: it.fitted(kind_of(table[name])) if name in table else it for name, it in _present(kept).items()}
    return Census(set(_present(given)), {name: it.values.dtype for name, it in fitted.items()}, uploads)


class Blend(NamedTuple):
    """The type of each attribute: in the values that are `kept`, in those and the table's `together`, and in `all`."""

    kept: Dtypes
    together: Dtypes
    all: Dtypes

    def columns(self, images: int, *layers: Mapping[str, Cells]) -> dict[str, Cells]:
        """Some images' attributes. The layers are what the table gives them, what they keep, and their uploads'."""
        given, kept, uploaded = layers
        columns = {}
        for name, dtype in self.all.items():
            cells = given.get(name) or Cells.absent(images)
            if name in self.kept and name in kept and kept[name].present.any():
                cells = cells.over(kept[name].fitted(kind_of(self.kept[name])).astype(self.kept[name]))
            if name in self.together:
                cells = cells.astype(self.together[name])
            columns[name] = (cells.over(uploaded[name]) if name in uploaded else cells).astype(dtype)
        return columns


def _common(*layers: Dtypes) -> dict[str, np.dtype]:
    names: Iterable[str] = dict.fromkeys(name for layer in layers for name in layer)
    return {name: common_dtype(layer[name] for layer in layers if name in layer) for name in names}


def blend(
    censuses: Sequence[Census], stored: Dtypes, table: Dtypes, records: Mapping[str, Mapping[str, Any]]
) -> tuple[Blend, dict[str, Cells]]:
    """Decide the types. Also return the attributes of the uploads, in the order of their `records`."""
    kept = {}
    for name, dtype in stored.items():
        if found := {it.kept[name] for it in censuses if name in it.kept}:
            kept[name] = common_dtype(found) if len(set(map(kind_of, found))) == 1 else dtype
    together = _common({name: it for name, it in table.items() if any(name in one.given for one in censuses)}, kept)

    kinds = {name: kind_of(dtype) for name, dtype in {**stored, **together}.items()}
    uploaded, staying = columns_from(list(records.values()), kinds), {key for it in censuses for key in it.uploads}
    stays = np.fromiter(map(staying.__contains__, records), bool, len(records))
    more = {name: it.values.dtype for name, it in uploaded.items() if name not in together or it.present[stays].any()}
    return Blend(kept, together, _common(together, more)), uploaded
