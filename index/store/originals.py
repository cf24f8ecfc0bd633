"""Reading a stored image's file again. Its bytes are given only if they have the hash that was indexed.

Whatever shows, cuts or compares a stored image reads it here, since its path may lead to another picture by now.
"""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from regionmatch.index.errors import Error, ImageError, ReadError
from regionmatch.index.images import require_memory
from regionmatch.index.io import Receipt, is_web
from regionmatch.index.sources import (
    Entries,
    Roots,
    is_s3,
    locate,
    look_up,
    read_location,
    read_many,
    read_url,
    whole_urls,
)
from regionmatch.index.store.snapshot import Snapshot


class ChangedError(ReadError):
    """A stored image's file that no longer has the bytes that were indexed."""


class Original(NamedTuple):
    """Where a stored image's file is, and what it must hold. It pickles, and does not keep the store open.

    The first four fields are those of `Entries`. `roots` says where this machine has the sources. A URL has
    a `receipt`, and if it was signed, `source` is the list that holds its secret.
    """

    key: str
    size: int
    stamp: int
    position: int
    hash: bytes
    roots: Roots
    receipt: str = ""
    source: str = ""

    def read(self) -> bytes:
        """The indexed bytes. Raises `ReadError` if the file is gone or has changed, and reads no larger file."""
        require_memory(2 * self.size)  # A download or an archive holds a second copy for a while.
        if self.position >= 0:
            [data] = read_originals([self])
            if isinstance(data, Error):
                raise data
            return data
        if not (is_web(self.key) or is_s3(place := locate(self.key, self.roots)) or os.path.isfile(place)):
            raise ReadError(f"cannot read {self.key}: no such file")
        try:
            if is_web(self.key):
                content = read_url(self.key, self.source, self.roots, self.size)
            else:
                content = read_location(self.key, self.roots, self.size)
        except ImageError:  # It has grown.
            raise self._changed() from None
        if not self._is(content):
            raise self._changed()
        return content

    def _is(self, data: bytes) -> bool:
        return xxhash.xxh3_128_digest(data) == self.hash

    def _changed(self) -> ChangedError:
        return ChangedError(f"{self.key} has changed since it was indexed; index it again")

    def _moved(self) -> bytes | Error:
        """A member's bytes, from wherever its archive holds them now."""
        try:
            row = look_up([self.key], self.roots).get(self.key)
        except (OSError, Error) as error:
            return ReadError(error)
        if row is None:
            return ReadError("no such member")
        return next(read_many(Entries.of([row]), self.roots)) if row[1] == self.size else b""


def original_of(snapshot: Snapshot, row: int) -> Original:
    """A row's file."""
    shard, place = snapshot.locate(row)
    key, receipt, source = shard.keys[place], "", ""
    if shard.has_urls and is_web(key):
        receipt = shard.receipts[place]
        source = shard.array("sources")[place] if Receipt.parse(receipt).signed else ""
    (size, stamp, position), digest = shard.array("files")[place].tolist(), shard.array("hashes")[place].tobytes()
    return Original(key, size, stamp, position, digest, snapshot.roots, receipt, source)


def originals_in(keys: Sequence[str], records: np.ndarray, roots: Roots) -> list[Original]:
    """The files of some images that are no URLs, from the records of their `Facts`."""
    rows = zip(keys, records["files"].tolist(), records["hashes"], strict=True)
    return [
        Original(key, size, stamp, position, digest.tobytes(), roots) for key, (size, stamp, position), digest in rows
    ]


def read_originals(originals: Sequence[Original]) -> Iterator[bytes | ReadError]:
    """Each file's indexed bytes in turn, or the error. It reads ahead. The originals must have the same `roots`."""
    roots = originals[0].roots if originals else ()
    urls = whole_urls([(it.key, it.source) for it in originals], roots)
    readable = [(it, url) for it, url in zip(originals, urls, strict=True) if isinstance(url, str)]
    entries = Entries.of(it[:4] for it, _ in readable)._replace(
        signed={it.key: url for it, url in readable if it.source}
    )
    found = read_many(entries, roots)
    for original, url in zip(originals, urls, strict=True):
        data = url if isinstance(url, Error) else next(found)
        if original.position >= 0 and isinstance(data, Error):
            data = original._moved()
        if isinstance(data, Error):
            yield ReadError(f"cannot read {original.key}: ", data)
        else:
            yield data if original._is(data) else original._changed()
