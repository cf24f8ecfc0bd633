"""The table of what a store keeps of each image, beside its regions.

To add a column, add a line to `COLUMNS`. Shards then hold it, copying and compacting carry it, `Snapshot.column` reads
it, and the next `index` fills it in for the images that are stored already. The store's format stays the same.

Each attribute is a column too. It needs no line here, since a shard states the types of its columns.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xxhash

from regionmatch.index.encode import grey_thumbnail
from regionmatch.index.errors import UsageError
from regionmatch.index.images import DECODER_REVISION, Header, Picture
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Entries
from regionmatch.index.store.schema import ARRAY, ATTRIBUTE

TEXT = "|O"
"""The dtype of a column of strings. None of them may hold a zero byte."""


class Column(NamedTuple):
    """A stored field: its NumPy `dtype`, the `shape` of one image's value, and the value of a row that lacks it.

    At most one function says how it is computed. Choose the first that will do, since the later ones cost more.

    from_listing: all the values at once, from the listed images and the source that owns each.
    from_header:  one image's value, from its header. Filling it in decodes nothing.
    from_file:    one image's value, from the file's bytes and the decoded picture.
    """

    dtype: str
    shape: tuple[int, ...] = ()
    absent: Any = 0
    from_listing: Callable[[Entries, list[str]], Any] | None = None
    from_header: Callable[[Header], Any] | None = None
    from_file: Callable[[bytes, Picture], Any] | None = None

    @classmethod
    def like(cls, values: np.ndarray) -> "Column":
        return cls.of(values.dtype.str, *values.shape[1:])

    @classmethod
    def of(cls, dtype: str, *shape: int) -> "Column":
        return cls(dtype, shape, "NaT" if np.dtype(dtype).kind == "M" else 0)

    def absent_rows(self, count: int) -> np.ndarray:
        return np.full((count, *self.shape), "" if self.dtype == TEXT else self.absent, self.dtype)

    def pack(self, value: Any) -> Any:
        """One image's value, ready to be sent between processes. Bytes pickle far faster than an array."""
        return np.asarray(value, self.dtype).tobytes() if self.shape else value

    def unpack(self, values: Sequence[Any]) -> np.ndarray:
        """An array of the values that `pack` gave."""
        if self.shape:
            return np.frombuffer(b"".join(values), self.dtype).reshape(-1, *self.shape)
        return np.array(values, self.dtype)


def file_hash(data: bytes) -> bytes:
    return xxhash.xxh3_128_digest(data)


def _dates(seconds: np.ndarray) -> np.ndarray:
    """0 stands for no date. So does a time that no calendar shows, as an archive may state."""
    return np.where((seconds != 0) & (np.abs(seconds) < 2**35), seconds.astype("<M8[s]"), np.datetime64("NaT", "s"))


COLUMNS = {
    "keys": Column(TEXT, from_listing=lambda entries, _: entries.keys),
    "ids": Column(TEXT, from_listing=lambda entries, _: entries.ids),
    # An id that an attributes table gave, since the image's source gave none. It is in `ids` too.
    "table_ids": Column(TEXT),
    "sources": Column(TEXT, from_listing=lambda _, sources: sources),
    # `Entries` describes these two: size, stamp and position; and device, inode and change time.
    "files": Column("<i8", (3,), from_listing=lambda entries, _: entries.files),
    "identities": Column("<u8", (3,), from_listing=lambda entries, _: entries.identities),
    "modified": Column("<M8[s]", absent="NaT", from_listing=lambda entries, _: _dates(entries.times)),
    "receipts": Column(TEXT, from_listing=lambda entries, _: [entries.receipts.get(key, "") for key in entries.keys]),
    "hashes": Column("u1", (16,), from_file=lambda data, _: np.frombuffer(file_hash(data), "u1")),
    "thumbnails": Column("u1", (64,), from_file=lambda _, picture: grey_thumbnail(picture)),
    "width": Column("<u4", from_header=lambda header: header.width),
    "height": Column("<u4", from_header=lambda header: header.height),
    "taken": Column("<M8[s]", absent="NaT", from_header=lambda header: header.taken),
    "frames": Column("<u2", from_header=lambda header: min(header.frames, 2**16 - 1)),
    # The newest revision of the decoder that is known to give the pixels from which the row was computed.
    "revision": Column("u1", absent=1, from_header=lambda _: DECODER_REVISION),
}


@cache
def columns_of(profile: Profile) -> Mapping[str, Column]:
    """Every column of a store with this profile: those of the table, and the profile's extras."""
    own = {*COLUMNS, "regions", "offsets", "checks"}
    if taken := [name for name in profile.extras if name in own or name.startswith((ATTRIBUTE, ARRAY))]:
        raise UsageError(f"profile {profile.name} has an extra named {min(taken)!r}, which the store uses; rename it")
    return COLUMNS | {name: Column(extra.dtype, (extra.width,)) for name, extra in profile.extras.items()}


def listed_columns(entries: Entries, sources: list[str]) -> dict[str, np.ndarray]:
    """The columns that come from a listing."""
    return {
        name: np.array(it.from_listing(entries, sources), it.dtype) for name, it in COLUMNS.items() if it.from_listing
    }


def computed_values(header: Header, file: tuple[bytes, Picture] | None = None) -> dict[str, Any]:
    """One image's packed value in each column that comes from its header, or from its `file` if that is given."""
    values = {name: it.pack(it.from_header(header)) for name, it in COLUMNS.items() if it.from_header}
    if file:
        values |= {name: it.pack(it.from_file(*file)) for name, it in COLUMNS.items() if it.from_file}
    return values
