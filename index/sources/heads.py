"""Reading only the first bytes of files, for their headers."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from regionmatch.index.io import is_web
from regionmatch.index.sources import objects
from regionmatch.index.sources.disk import entry_of, open_file
from regionmatch.index.sources.entries import Entries
from regionmatch.index.sources.locations import Roots, is_s3, locate


def read_heads(entries: Entries, roots: Roots, count: int) -> Iterator[bytes]:
    """The first `count` bytes of each file. It gives none for one that cannot be read, or is no longer as listed."""

    def head(at: int) -> bytes:
        place, listed = locate(entries.keys[at], roots), (int(entries.sizes[at]), int(entries.stamps[at]), -1)
        with suppress(OSError):
            if is_web(place):  # Only the whole of it can show that it is the image that was indexed.
                return b""
            if is_s3(place):
                data, entry = objects.fetch(place, count, 0)
                return (data or b"") if entry[1:] == listed else b""
            with open_file(place)[0] as file:
                data = file.read(count)
                now = entry_of(place, os.fstat(file.fileno()))
            # The device is not compared, since each machine has its own number for a shared disk.
            return data if now[1:4] == listed and list(now[5:7]) == entries.identities[at, 1:].tolist() else b""
        return b""

    if not (entries.keys and is_s3(locate(entries.keys[0], roots))):
        yield from map(head, range(len(entries.keys)))
        return
    with ThreadPoolExecutor(objects.REQUESTS) as pool:
        yield from pool.map(head, range(len(entries.keys)))
