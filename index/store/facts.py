"""The facts that every image has about its file. A search copies those of its hits in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regionmatch.index.store.columns import COLUMNS
from regionmatch.index.store.gather import copy_values
from regionmatch.index.store.schema import BUILT_IN
from regionmatch.index.store.shard import Shard, map_arrays

_COLUMNS = "files", "hashes", "width", "height", "modified", "taken"
_RECORD = np.dtype([(name, COLUMNS[name].dtype, COLUMNS[name].shape) for name in _COLUMNS])
_WIDTHS = np.array([_RECORD[name].itemsize for name in _COLUMNS])


def _modified(shard: Shard) -> np.ndarray:
    """An older row has no such column. But the stamp of a plain file on a disk is that time, in nanoseconds."""
    times = shard.array("modified")
    if not (lacking := np.isnat(times)).any():
        return times
    _, stamps, positions = shard.array("files").T
    on_disk = shard.entry.prefix.startswith("/") or np.array([key.startswith("/") for key in shard.keys.all()])
    return np.where(lacking & (positions < 0) & on_disk, (stamps // 10**9).astype("M8[s]"), times)


def _array(shard: Shard, column: str) -> np.ndarray:
    return _modified(shard) if column == "modified" else shard.array(column)


def built_in_values(facts: Shard | np.ndarray, name: str) -> np.ndarray:
    """A built-in attribute in a shard, or in some `records`. An absent one is 0 or NaT."""
    column = "files" if name == "bytes" else name
    values = _array(facts, column) if isinstance(facts, Shard) else facts[column]
    return np.maximum(values[:, 0], 0) if name == "bytes" else values


def built_in_rows(records: np.ndarray) -> list[tuple[Any, ...]]:
    """Each record's values of `BUILT_IN`. An absent one is 0 or None."""
    return list(zip(*(built_in_values(records, name).tolist() for name in BUILT_IN), strict=True))


class Facts:
    """Reads some shards' facts. Threads may share it."""

    def __init__(self, shards: Sequence[Shard], starts: np.ndarray) -> None:
        self._shards, self._starts = shards, starts
        self._addresses = np.zeros((len(shards), len(_COLUMNS)), np.int64)

    def records(self, rows: np.ndarray) -> np.ndarray:
        """A copy of some rows' `files`, `hashes`, sizes and dates, as a structured array."""
        data = np.empty((len(rows), _RECORD.itemsize), np.uint8)
        while not copy_values(self._addresses, _WIDTHS, self._starts, rows, data):
            numbers = np.unique(np.searchsorted(self._starts, rows, "right") - 1).tolist()
            map_arrays([self._shards[number] for number in numbers], _COLUMNS)
            for number in numbers:
                shard = self._shards[number]
                arrays = shard.cache.get(Facts) or shard.cache.setdefault(Facts, [_array(shard, it) for it in _COLUMNS])
                self._addresses[number] = [array.ctypes.data for array in arrays]
        return np.frombuffer(data, _RECORD)
