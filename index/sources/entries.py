"""What listing a source gives: a row for each image, held as columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import xxhash

Row = tuple[str, int, int, int]
"""An entry without an id: key, size, stamp and position."""


class Entries(NamedTuple):
    """Images as columns. Count them with `len(entries.keys)`.

    keys:      spelled as `os.fsdecode` does.
    ids:       the user's own names, "" where there is none.
    sizes:     int64 bytes; −1 for a file that is named but could not be examined, which reading then reports.
    stamps:    int64 that changes with the file: its modification time in ns, or a hash of its ETag. A member of an
               archive has a hash of the archive's size and stamp.
    positions: int64 offset of the bytes in their archive, or −1.
    """

    keys: list[str]
    ids: list[str]
    sizes: np.ndarray
    stamps: np.ndarray
    positions: np.ndarray

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Entries:
        keys, *numbers = list(zip(*rows, strict=True)) or [()] * 4
        return cls(list(keys), [""] * len(keys), *(np.array(column, np.int64) for column in numbers))

    @classmethod
    def join(cls, parts: Iterable[Entries]) -> Entries:
        keys, ids, *numbers = zip(cls.of([]), *parts, strict=True)
        return cls(list(chain(*keys)), list(chain(*ids)), *map(np.concatenate, numbers))

    def take(self, indices: Sequence[int] | np.ndarray) -> Entries:
        """The rows at those indices, or where a boolean array is true."""
        rows = np.asarray(indices)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)
        chosen = rows.tolist()
        keys, ids = [self.keys[row] for row in chosen], [self.ids[row] for row in chosen]
        return Entries(keys, ids, self.sizes[rows], self.stamps[rows], self.positions[rows])

    def in_key_order(self) -> Entries:
        return self.take(sorted(range(len(self.keys)), key=self.keys.__getitem__))


class Listing(NamedTuple):
    """All that a source holds.

    kind:    "folder", "file", "archive", "prefix" or "list".
    entries: sorted by key, each key once.
    ignored: the other files, counted by lower-case extension with its dot; "(none)" for those without.
    passed:  the folders passed over because they are hidden, a NAS's own, or stores.
    mounts:  where images hang on another file system: mount points, and links to folders, which end in "/".
    excludes: whether `--exclude` names a key.
    """

    location: str
    kind: str
    entries: Entries
    ignored: Counter[str]
    passed: list[str]
    mounts: list[str]
    excludes: Callable[[str], bool] = lambda key: False


def text_stamp(text: str | None) -> int:
    """A hash of some text as an int64. Servers quote an ETag in some answers and not in others."""
    return int.from_bytes(xxhash.xxh3_64_digest((text or "").strip('"').encode()), signed=True)


def time_stamp(nanoseconds: int) -> int:
    """A modification time as an int64. A wrong clock can write a date that does not fit one."""
    return (nanoseconds + 2**63) % 2**64 - 2**63
