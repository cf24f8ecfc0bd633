"""The arrays that hold some rows in a shard."""

from typing import Any

import numpy as np

from regionmatch.index.match import Signatures
from regionmatch.index.store.columns import TEXT
from regionmatch.index.store.gather import row_checks
from regionmatch.index.store.rows import Rows
from regionmatch.index.store.schema import ATTRIBUTE, array_names
from regionmatch.index.store.shard import DISTINCT, ENCODING, MISSING

_RARE = ("table_ids", "receipts")  # A shard has no array for one of these if all its rows have "".


def _texts(texts: list[str], skip: int = 0) -> np.ndarray:
    return np.frombuffer("".join([f"{text[skip:]}\0" for text in texts]).encode(*ENCODING), np.uint8)


def _codes(texts: list[str], distinct: list[str], dtype: str | np.dtype) -> np.ndarray:
    return np.fromiter(map({text: code for code, text in enumerate(distinct)}.__getitem__, texts), dtype, len(texts))


def _checks(signatures: Signatures) -> np.ndarray:
    offsets, regions, _ = signatures
    return row_checks(offsets, regions.view(np.uint8).reshape(-1), regions[0].nbytes)


def column_types(rows: Rows) -> dict[str, list[Any]]:
    """The dtype and the shape of each column that any of the rows has."""
    held = [name for name in rows.columns if name not in rows.missing or not rows.missing[name].all()]
    held = [name for name in held if name not in _RARE or any(rows.columns[name])]
    return {name: [rows.columns[name].dtype.str, *rows.columns[name].shape[1:]] for name in held}


def shard_arrays(rows: Rows, prefix: str, sources: list[str]) -> dict[str, tuple[np.ndarray, list[str]]]:
    """Every array of a shard, with the names of its dimensions."""
    arrays = {
        "regions": (rows.signatures.regions, ["region", "value"]),
        "offsets": (rows.signatures.offsets.astype("<u4"), ["boundary"]),
        "checks": (_checks(rows.signatures), ["image"]),
    }
    for column, name in array_names(column_types(rows)).items():
        values = rows.columns[column]
        if column in rows.missing:
            arrays[name + MISSING] = rows.missing[column], ["image"]
        if column == "sources":
            arrays[name] = _codes(values.tolist(), sources, "<u2"), ["image"]
        elif values.dtype != TEXT:
            arrays[name] = values, ["image", *(f"{name}_{axis}" for axis in range(1, values.ndim))]
        elif column.startswith(ATTRIBUTE):
            distinct = sorted(set(values.tolist()))
            arrays[name] = _codes(values.tolist(), distinct, np.min_scalar_type(len(distinct))), ["image"]
            arrays[name + DISTINCT] = _texts(distinct), [f"{name}.byte"]
        else:
            arrays[name] = _texts(values.tolist(), len(prefix) if column == "keys" else 0), [f"{name}_byte"]
    return arrays
