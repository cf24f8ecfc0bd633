"""Reading a shard: a Zarr group whose arrays are single, uncompressed chunks, and so can be mapped."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from regionmatch.index.match import VALUES, Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Entries
from regionmatch.index.store.backends import Files
from regionmatch.index.store.checksums import File
from regionmatch.index.store.manifest import ShardEntry
from regionmatch.index.store.rows import Rows

RECORD = "finished.json"
TEXT = ("utf-8", "surrogateescape")

Layout = dict[str, tuple[str, tuple[int, ...]]]


def layout(profile: Profile) -> Layout:
    """Each array's dtype, and the shape of one of its rows. Images are in the order of their keys."""
    return {
        "regions": (profile.dtype, (VALUES + len(profile.columns),)),
        "offsets": ("<u4", ()),
        "checks": ("<u4", ()),
        "keys": ("u1", ()),  # Each text is followed by a zero byte.
        "ids": ("u1", ()),
        "sources": ("<u2", ()),
        "files": ("<i8", (3,)),  # Size, stamp, and position in an archive.
        "hashes": ("u1", (16,)),
        "thumbnails": ("u1", (64,)),
        "moments": ("<f2", (6,)),
    }


class Texts:
    """A shard's keys or ids, decoded one at a time."""

    def __init__(self, data: np.ndarray, prefix: str = "") -> None:
        self._data, self._prefix = memoryview(data), prefix  # type: ignore[arg-type]

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.flatnonzero(np.asarray(self._data) == 0).astype(np.uint32)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, row: int) -> str:
        start = self._ends.item(row - 1) + 1 if row else 0
        return self._prefix + str(self._data[start : self._ends.item(row)], *TEXT)

    def all(self) -> list[str]:
        text = str(self._data[:-1], *TEXT)
        return (self._prefix + text.replace("\0", "\0" + self._prefix)).split("\0")

    def rows_of(self, text: str) -> list[int]:
        """The rows that hold a text, by a scan."""
        data, wanted = b"\0" + self._data, f"\0{text}\0".encode(*TEXT)
        rows, at = [], data.find(wanted)
        while at >= 0:
            rows.append(int(np.searchsorted(self._ends, at)))
            at = data.find(wanted, at + 1)
        return rows


class Shard:
    """A shard's arrays, each mapped and checked when it is first used."""

    def __init__(self, files: Files, entry: ShardEntry, profile: Profile) -> None:
        self.entry = entry
        self._files, self._layout = files, layout(profile)
        self._mapped: dict[str, np.ndarray] = {}
        self._checked: dict[str, np.ndarray] = {}

    def chunk(self, name: str) -> File:
        return self.entry.file(f"{name}/c.0" + ".0" * len(self._layout[name][1]))

    def unchecked(self, name: str) -> np.ndarray:
        """An array's bytes, for a reader that checks what it reads."""
        if name not in self._mapped:
            map_arrays([self], [name])
        return self._mapped[name]

    def array(self, name: str) -> np.ndarray:
        if name not in self._checked:
            data = self.unchecked(name)
            self.chunk(name).check(data)
            dtype, shape = self._layout[name]
            self._checked[name] = data.view(dtype).reshape(-1, *shape)
        return self._checked[name]

    @cached_property
    def keys(self) -> Texts:
        return Texts(self.array("keys"), self.entry.prefix)

    @cached_property
    def has_ids(self) -> bool:
        return self.chunk("ids").size > self.entry.rows

    @cached_property
    def ids(self) -> Texts:
        return Texts(self.array("ids"))

    def span(self, low: str, high: str) -> range:
        """The rows whose keys are at least `low` and below `high`."""
        prefix = self.entry.prefix
        if high <= prefix or low[: len(prefix)] > prefix:
            return range(0)
        return range(bisect_left(self.keys, low), bisect_left(self.keys, high))

    def entries(self) -> Entries:
        sizes, stamps, positions = self.array("files").T
        return Entries(self.keys.all(), self.ids.all(), sizes, stamps, positions)

    def sources(self) -> list[str]:
        return np.array(self.entry.sources, object)[self.array("sources")].tolist()

    def signatures(self) -> Signatures:
        return Signatures(self.array("offsets").astype(np.int64), self.array("regions"))

    def rows(self) -> Rows:
        map_arrays([self], list(self._layout))
        arrays = map(self.array, ("hashes", "thumbnails", "moments"))
        return Rows._make([self.entries(), self.sources(), *arrays, self.signatures()])


def map_arrays(shards: Sequence[Shard], names: Sequence[str]) -> None:
    """Map arrays of many shards of one store at once, so that a remote one fetches them side by side."""
    wanted = [(shard, name) for shard in shards for name in names if name not in shard._mapped]
    if wanted:
        views = shards[0]._files.map([shard.chunk(name) for shard, name in wanted])
        for (shard, name), view in zip(wanted, views, strict=True):
            shard._mapped.setdefault(name, view)  # Another thread may have been first, and kernels hold its address.
