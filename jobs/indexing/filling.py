"""Filling in the columns that old rows lack, reading as little of each file as will do."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from regionmatch.cluster import Died, guarded
from regionmatch.index.errors import Error, ImageError
from regionmatch.index.images import Header, decode_file, read_header
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Entries, Roots, read_heads, read_many
from regionmatch.index.store import COLUMNS, Rows, computed_values, file_hash
from regionmatch.jobs.indexing.encoding import Values, warm

HEAD_BYTES = 2**16
_AT_ONCE = 64

Examined = tuple[int, Values] | None
"""A file's `Header.revision` and its values. None if it could not be read, or is not the file that the row is of."""


def _from_head(data: bytes, size: int) -> Header | None:
    with suppress(ImageError, MemoryError):
        return read_header(data, size) if data else None
    return None


def _from_whole(data: bytes | Error, expected: bytes, side: int) -> Examined:
    """Examine a whole file that must have the hash `expected`. It is decoded only if `side` is not 0."""
    if isinstance(data, Error) or file_hash(data) != expected:
        return None
    with suppress(ImageError, MemoryError):
        if side:
            picture, header = decode_file(data, side)
            return header.revision, computed_values(header, (data, picture))
        if found := read_header(data, len(data)):
            return found.revision, computed_values(found)
    return None


def _examine(
    profile: Profile, roots: Roots, entries: Entries, hashes: np.ndarray, decoding: bool, start: int, stop: int
) -> Iterator[Examined]:
    """The work of a guarded child. A large file is read whole only if its first bytes do not give its header."""

    def examine(group: np.ndarray) -> Iterator[Examined]:
        large = group[(entries.sizes[group] > HEAD_BYTES) & (entries.positions[group] < 0) & (not decoding)]
        heads = zip(large.tolist(), read_heads(entries.take(large), roots, HEAD_BYTES), strict=True)
        headers = {at: header for at, data in heads if (header := _from_head(data, int(entries.sizes[at])))}
        files = read_many(entries.take([at for at in group.tolist() if at not in headers]), roots)
        for at in group.tolist():
            if at in headers:
                yield headers[at].revision, computed_values(headers[at])
            else:
                yield _from_whole(next(files), hashes[at].tobytes(), profile.size if decoding else 0)

    warm(profile)
    groups = (np.arange(first, min(first + _AT_ONCE, stop)) for first in range(start, stop, _AT_ONCE))
    return (examined for group in groups for examined in examine(group))


def fill_rows(
    run: str, profile: Profile, roots: Roots, seconds: float, rows: Rows, entries: Entries
) -> tuple[Rows, np.ndarray]:
    """Fill in what some rows lack from their files, and say which rows may be kept.

    A row is not kept if its file cannot be read, has changed, or decodes differently since the row was computed.
    """
    decoding = any(column.from_file for name, column in COLUMNS.items() if name in rows.missing)
    work = partial(_examine, profile, roots, entries, rows.columns["hashes"], decoding)
    results = guarded(run, work, len(entries.keys), seconds)
    good = {
        at: result[1]
        for at, (result, revision) in enumerate(zip(results, rows.columns["revision"].tolist(), strict=True))
        if result and not isinstance(result, Died) and result[0] <= revision
    }
    kept = np.isin(np.arange(len(results)), list(good))
    names = {name for values in good.values() for name in values}
    return rows.filled({name: COLUMNS[name].unpack([it[name] for it in good.values()]) for name in names}, kept), kept
