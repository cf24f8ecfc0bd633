"""Reading a shard: a Zarr group whose arrays are single, uncompressed chunks, and so can be mapped."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from regionmatch.index.images import DECODER_REVISION
from regionmatch.index.match import VALUES, Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Entries
from regionmatch.index.store.backends import Files
from regionmatch.index.store.checksums import File
from regionmatch.index.store.columns import TEXT, Column, columns_of
from regionmatch.index.store.manifest import ShardEntry
from regionmatch.index.store.rows import Rows
from regionmatch.index.store.schema import ATTRIBUTE, array_names

FINISHED = "finished.json"
"""The file that a shard gets last. It holds the shard's profile and its entry for a manifest."""
ENCODING = ("utf-8", "surrogateescape")
MISSING = ".missing"
"""After a column's name, this names the array that marks the rows which lack the column."""
DISTINCT = ".values"
"""After the name of a text attribute's array, this names the array of its distinct values."""
ATTRIBUTES = "*attributes"
"""For `map_arrays`, this stands for every column that a shard's attributes are read from."""


class Texts:
    """A column of strings, decoded one at a time. A zero byte follows each, and `prefix` comes before each."""

    def __init__(self, data: np.ndarray, prefix: str = "") -> None:
        self._data, self._prefix = memoryview(data), prefix  # type: ignore[arg-type]

    @cached_property
    def _ends(self) -> memoryview:
        return np.flatnonzero(np.asarray(self._data) == 0).astype(np.uint32).data

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, row: int) -> str:
        ends = self._ends
        return self._prefix + str(self._data[ends[row - 1] + 1 if row else 0 : ends[row]], "utf-8", "surrogateescape")

    def all(self, span: range | None = None) -> list[str]:
        """Every row's, or those of the rows in `span`."""
        if span is None:
            start, stop = 0, -1
        elif span:
            start, stop = self._ends[span.start - 1] + 1 if span.start else 0, self._ends[span.stop - 1]
        else:
            return []
        text = str(self._data[start:stop], *ENCODING)
        return (self._prefix + text.replace("\0", "\0" + self._prefix)).split("\0")

    def rows_of(self, text: str) -> list[int]:
        """The rows that hold exactly this text."""
        data, wanted = b"\0" + self._data, f"\0{text}\0".encode(*ENCODING)
        rows, at = [], data.find(wanted)
        while at >= 0:
            rows.append(int(np.searchsorted(self._ends, at)))
            at = data.find(wanted, at + 1)
        return rows


class Shard:
    """A shard's arrays, each mapped and checked when it is first used. Its rows are in the order of their keys.

    `cache` is for what readers work out from the arrays. That must not depend on which rows are removed.
    """

    def __init__(self, files: Files, entry: ShardEntry, profile: Profile) -> None:
        self.entry = entry
        self._files, self._profile = files, profile
        self._chunks = {name.partition("/")[0]: name for name in entry.sums if "/c." in name}
        self._mapped: dict[str, np.ndarray] = {}
        self._checked: dict[str, np.ndarray] = {}
        self.cache: dict[Any, Any] = {}

    @cached_property
    def _arrays(self) -> dict[str, str]:
        return array_names(self.entry.columns)

    @cached_property
    def columns(self) -> Mapping[str, Column]:
        """The columns that this release knows, and any others that the shard holds."""
        held = {name: Column.of(*stated) for name, stated in self.entry.columns.items()}
        return held | dict(columns_of(self._profile))

    def arrays_of(self, name: str) -> list[str]:
        """The arrays that the shard has for a column, or for `ATTRIBUTES`."""
        if name == ATTRIBUTES:
            own = (column for column in self.entry.columns if column.startswith(ATTRIBUTE))
            return [
                it
                for column in (*own, "files", "modified", "width", "height", "taken")
                for it in self.arrays_of(column)
            ]
        array = self._arrays.get(name, name)
        return [it for it in (array, array + MISSING, array + DISTINCT) if it in self._chunks]

    def chunk(self, name: str) -> File:
        return self.entry.file(self._chunks[name])

    def unchecked(self, name: str) -> np.ndarray:
        """An array's bytes, for a reader that checks what it reads."""
        if name not in self._mapped:
            map_arrays([self], [name])
        return self._mapped[name]

    def _bytes(self, name: str) -> np.ndarray:
        self.chunk(name).check(data := self.unchecked(name))
        return data

    def array(self, name: str) -> np.ndarray:
        """A column, (rows, *shape). A row that lacks it has its `absent` value."""
        if name in self._checked:
            return self._checked[name]
        column, array = self.columns[name], self._arrays.get(name, name)
        if array not in self._chunks:
            return column.absent_rows(self.entry.rows)
        if name == "sources":
            return np.array(self.entry.sources, TEXT)[self._bytes(name).view("<u2")]
        if array + DISTINCT in self._chunks:
            codes, texts = self.coded(name)
            return np.array(texts.all(), TEXT)[codes]
        if column.dtype == TEXT:
            return np.array(Texts(self._bytes(name), self.entry.prefix if name == "keys" else "").all(), TEXT)
        self._checked[name] = self._bytes(array).view(column.dtype).reshape(-1, *column.shape)
        return self._checked[name]

    def address(self, name: str) -> int:
        """Where a column of numbers stays for as long as the shard does, or 0 if the shard has no such array."""
        self.array(name)
        return self._checked[name].ctypes.data if name in self._checked else 0

    def coded(self, name: str) -> tuple[np.ndarray, Texts]:
        """A text attribute: each row's place among the distinct values, and those values. An absent one is ""."""
        codes = self._bytes(self._arrays[name])
        return codes.view(f"<u{len(codes) // self.entry.rows}"), Texts(self._bytes(self._arrays[name] + DISTINCT))

    def missing(self, name: str) -> np.ndarray:
        """(rows,) bool: the rows that lack a column."""
        array = self._arrays.get(name, name)
        if array + MISSING in self._chunks:
            return self._bytes(array + MISSING).view(bool)
        return np.full(self.entry.rows, array not in self._chunks)

    def unfilled(self) -> np.ndarray:
        """(rows,) bool: the rows whose file must be read again, for a column or to check it against a newer decoder."""
        lacks = [self.missing(name) for name, it in self.columns.items() if it.from_header or it.from_file]
        return np.logical_or.reduce([self.array("revision") < DECODER_REVISION, *lacks])

    @cached_property
    def keys(self) -> Texts:
        return Texts(self._bytes("keys"), self.entry.prefix)

    @cached_property
    def has_ids(self) -> bool:
        return self.chunk("ids").size > self.entry.rows

    @cached_property
    def ids(self) -> Texts:
        return Texts(self._bytes("ids"))

    @cached_property
    def has_urls(self) -> bool:
        return "receipts" in self._chunks and self.chunk("receipts").size > self.entry.rows

    @cached_property
    def receipts(self) -> Texts:
        return Texts(self._bytes("receipts"))

    @cached_property
    def _range(self) -> tuple[str, str]:
        return self.keys[0], self.keys[self.entry.rows - 1]

    def span(self, low: str, high: str) -> range:
        """The rows whose keys are at least `low` and below `high`."""
        prefix = self.entry.prefix
        if high <= prefix or low[: len(prefix)] > prefix or high <= self._range[0] or low > self._range[1]:
            return range(0)
        keys, rows = self.keys, self.entry.rows
        start = bisect_left(keys, low, 0, rows)
        few = start + 1 >= rows or keys[start + 1] >= high  # As when one key is looked up.
        return range(start, bisect_left(keys, high, start, min(start + 1, rows) if few else rows))

    def entries(self, span: range | None = None) -> Entries:
        """Every row's file, or those of the rows in `span`."""
        rows = slice(None) if span is None else slice(span.start, span.stop)
        files, identities, dates = (self.array(name)[rows] for name in ("files", "identities", "modified"))
        (sizes, stamps, positions), times = files.T, np.where(np.isnat(dates), 0, dates.view("<i8"))
        entries = Entries(keys := self.keys.all(span), self.ids.all(span), sizes, stamps, positions, identities, times)
        receipts = zip(keys, self.receipts.all(span), strict=True) if self.has_urls else ()
        return entries._replace(receipts={key: receipt for key, receipt in receipts if receipt})

    def signatures(self) -> Signatures:
        regions = self._bytes("regions").view(self._profile.dtype).reshape(-1, VALUES + len(self._profile.columns))
        return Signatures(self._bytes("offsets").view("<u4").astype(np.int64), regions)

    def rows(self) -> Rows:
        """All that the shard holds, removed rows too."""
        map_arrays([self], list(self._chunks))
        columns = {name: self.array(name) for name in self.columns}
        return Rows(self.signatures(), columns, {name: self.missing(name) for name in columns})


def map_arrays(shards: Sequence[Shard], names: Sequence[str]) -> None:
    """Map arrays of many shards of one store at once, so that a remote store's files are fetched in parallel."""
    arrays = ((shard, array) for shard in shards for name in names for array in shard.arrays_of(name))
    wanted = list(dict.fromkeys((shard, array) for shard, array in arrays if array not in shard._mapped))
    if wanted:
        views = shards[0]._files.map([shard.chunk(name) for shard, name in wanted])
        for (shard, name), view in zip(wanted, views, strict=True):
            shard._mapped.setdefault(name, view)  # Another thread may have been first, and kernels hold its address.
