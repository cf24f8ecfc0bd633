"""What listing a source gives: a row for each image, held as columns."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import xxhash

from regionmatch.index.io import Receipt, is_web

ListedImage = tuple[str, int, int, int]
"""One listed image: its key, size, stamp and position."""

ListedFile = tuple[str, int, int, int, int, int, int, int]
"""The same four, then the three numbers of the image's identity, and its time."""


class Downloaded(NamedTuple):
    """What a download shows of a URL. `Entries` describes the fields."""

    size: int
    stamp: int
    receipt: str


class Entries(NamedTuple):
    """Images as columns. Count them with `len(entries.keys)`.

    keys:      spelled as `os.fsdecode` does.
    ids:       the user's own names, "" where there is none.
    sizes:     int64 bytes, or −1 for a file that could not be examined. Reading it reports why. A URL also has −1
               until it is downloaded.
    stamps:    int64 that changes with the file: its modification time in ns, or a hash of its ETag. A member of a
               tar has a hash of the archive's size and stamp, and a member of a zip its CRC and packed size. A URL
               has a hash of its bytes.
    positions: int64 offset of the bytes in their archive, or −1.
    identities: (images, 3) uint64 device, inode and change time in ns. All are 0 where unknown, as on S3. A
                member of an archive has the archive's.
    times:     int64 modification time in seconds since 1970, or 0 where unknown. It is never compared.
    signed:    by key, the whole URL of each image whose URL holds a secret. Never store or show these.
    receipts:  by key, the text of each downloaded URL's `Receipt`.
    """

    keys: list[str]
    ids: list[str]
    sizes: np.ndarray
    stamps: np.ndarray
    positions: np.ndarray
    identities: np.ndarray
    times: np.ndarray
    signed: Mapping[str, str] = {}
    receipts: Mapping[str, str] = {}

    @classmethod
    def of(cls, rows: Iterable[ListedImage | ListedFile]) -> Entries:
        keys, *numbers = (column[1:] for column in zip_longest([0] * 8, *rows, fillvalue=0))
        files, identities = np.array(numbers[:3] + numbers[6:], np.int64), np.array(numbers[3:6], np.uint64)
        return cls(list(map(str, keys)), [""] * len(keys), files[0], files[1], files[2], identities.T, files[3])

    @property
    def files(self) -> np.ndarray:
        """(images, 3): sizes, stamps and positions."""
        return np.column_stack([self.sizes, self.stamps, self.positions])

    @property
    def web(self) -> np.ndarray:
        """(images,) bool: those whose keys are http(s) URLs."""
        return np.fromiter(map(is_web, self.keys), bool, len(self.keys))

    @classmethod
    def join(cls, parts: Iterable[Entries]) -> Entries:
        keys, ids, *numbers, signed, receipts = zip(cls.of([]), *parts, strict=True)
        texts, arrays = [list(chain(*keys)), list(chain(*ids))], map(np.concatenate, numbers)
        return cls._make([*texts, *arrays, _merged(signed), _merged(receipts)])

    def take(self, indices: Sequence[int] | np.ndarray) -> Entries:
        """The rows at those indices, or where a boolean array is true."""
        rows = np.asarray(indices)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)
        chosen = rows.tolist()
        keys, ids = [self.keys[row] for row in chosen], [self.ids[row] for row in chosen]
        numbers = self.sizes[rows], self.stamps[rows], self.positions[rows], self.identities[rows], self.times[rows]
        return Entries(keys, ids, *numbers, _only(self.signed, keys), _only(self.receipts, keys))

    def span(self, start: int, stop: int) -> Entries:
        if not start and stop >= len(self.keys):
            return self
        keys, others = self.keys[start:stop], (column[start:stop] for column in self[1:7])
        return Entries._make([keys, *others, _only(self.signed, keys), _only(self.receipts, keys)])

    def downloaded(self, found: Mapping[str, Downloaded]) -> Entries:
        """The entries, with what downloading has shown of some of their URLs."""
        rows = [row for row, key in enumerate(self.keys) if key in found] if found else []
        if not rows:
            return self
        sizes, stamps, times, receipts = self.sizes.copy(), self.stamps.copy(), self.times.copy(), {**self.receipts}
        for row in rows:
            sizes[row], stamps[row], receipt = found[self.keys[row]]
            times[row], receipts[self.keys[row]] = Receipt.parse(receipt).modified, receipt
        return self._replace(sizes=sizes, stamps=stamps, times=times, receipts=receipts)

    def in_key_order(self) -> Entries:
        if all(map(operator.lt, self.keys, islice(self.keys, 1, None))):
            return self
        return self.take(sorted(range(len(self.keys)), key=self.keys.__getitem__))


def _merged(parts: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Of two values for one key, the first counts."""
    return {key: value for part in reversed(parts) for key, value in part.items()}


def _only(values: Mapping[str, str], keys: list[str]) -> dict[str, str]:
    return {key: values[key] for key in keys if key in values} if values else {}


def _nothing(key: str) -> bool:
    return False


class Listing(NamedTuple):
    """All that a source holds.

    kind:    "folder", "file", "archive", "prefix", "list" or "uploads".
    entries: sorted by key, each key once.
    ignored: how many other files there are of each extension, such as ".txt" or "(none)".
    passed:  the folders passed over because they are hidden, a NAS's own, or stores.
    mounts:  the mount points and the links to folders that hold images. A link's path ends in "/".
    excludes: whether an `exclude` pattern matches a key.
    attributes, vectors: each key's own, which only uploads have.
    """

    location: str
    kind: str
    entries: Entries
    ignored: Counter[str]
    passed: list[str]
    mounts: list[str]
    excludes: Callable[[str], bool] = _nothing
    attributes: Mapping[str, Mapping[str, Any]] = {}
    vectors: Mapping[str, Sequence[float]] = {}


def text_stamp(text: str | None) -> int:
    """A hash of some text as an int64. Servers quote an ETag in some answers and not in others."""
    return int.from_bytes(xxhash.xxh3_64_digest((text or "").strip('"').encode()), signed=True)


def time_stamp(nanoseconds: int) -> int:
    """A modification time as an int64. A wrong clock can write a date that does not fit one."""
    return (nanoseconds + 2**63) % 2**64 - 2**63


def same_identity(stored: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """(files,) bool: whether files still have their inode and change time. True for one that is listed without any.

    The device is not compared, since its number differs between machines and may change at a restart.
    """
    return ((stored[:, 1] == listed[:, 1]) & (stored[:, 2] == listed[:, 2])) | ((listed[:, 1] | listed[:, 2]) == 0)
