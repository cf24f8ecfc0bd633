"""Reading a table that a user names."""

import io
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, NamedTuple, cast

from regionmatch.index.errors import UsageError
from regionmatch.index.io import Grid, Headers, TableRow, is_parquet, parse_grid, parse_table
from regionmatch.index.redaction import redact
from regionmatch.index.sources.disk import entry_of
from regionmatch.index.sources.locations import Roots, is_s3, locate, normalise
from regionmatch.index.sources.lookup import stat_key
from regionmatch.index.sources.objects import BLOCK_BYTES, ObjectFile
from regionmatch.index.sources.reading import read_location

MAX_TABLE_BYTES = 2**31


def read_table(
    location: str | os.PathLike[str],
    columns: Headers,
    optional: Collection[str] = (),
    *,
    paths: Collection[str] = (),
    roots: Roots = (),
    headless: bool = False,
) -> Iterator[TableRow]:
    """The rows of a file, as `parse_table` gives them. Raises `ReadError` if it cannot be read."""
    data = read_location(location, roots, MAX_TABLE_BYTES)
    return parse_table(os.fsdecode(location), data, columns, optional, paths=paths, headless=headless)


class UnseenError(Exception):
    """This process does not see a table's file as the job's process did. The job must send its bytes."""


@contextmanager
def _opened(place: str, size: int, stamp: int) -> Iterator[BinaryIO]:
    """One version of a file or an object. Raises `UnseenError` if there is another, also at the end.

    Reading a file that changes may fail in any way, so that error takes the place of the reader's.
    """
    with ExitStack() as stack:
        if is_s3(place):
            raw = cast(BinaryIO, remote := ObjectFile(place, size, stamp))
            file = raw if is_parquet(raw) else io.BufferedReader(remote, BLOCK_BYTES)  # pyarrow has its own buffer.
        else:
            file = stack.enter_context(open(place, "rb"))

        def check() -> None:
            entry = stat_key(place, ()) if is_s3(place) else entry_of(place, os.fstat(file.fileno()))
            if entry[1:3] != (size, stamp):
                raise UnseenError

        check()
        try:
            yield file
        except Exception:
            check()
            raise
        check()


class TableFile(NamedTuple):
    """A table for a task to read: the place, size and stamp of a plain file or an object, or else its bytes."""

    location: str
    roots: Roots
    contents: tuple[str, int, int] | bytes

    @classmethod
    def at(cls, location: str | os.PathLike[str], roots: Roots) -> "TableFile":
        """Raises `ReadError` if it cannot be read."""
        table = cls(os.fsdecode(location), roots, b"")
        with suppress(OSError, UsageError):
            if is_s3(place := locate(normalise(location, roots), roots)) or os.path.isfile(place):
                _, size, stamp, *_ = stat_key(place, ())
                if 0 < size <= MAX_TABLE_BYTES and (is_s3(place) or os.access(place, os.R_OK)):
                    return table._replace(contents=(place, size, stamp))
        return table.loaded()

    def loaded(self) -> "TableFile":
        """With its bytes. Raises `ReadError` if it cannot be read."""
        if isinstance(self.contents, bytes) and self.contents:  # A pipe can be read only once.
            return self
        return self._replace(contents=read_location(self.location, self.roots, MAX_TABLE_BYTES))

    @property
    def size(self) -> int:
        return len(self.contents) if isinstance(self.contents, bytes) else self.contents[1]

    @contextmanager
    def grid(self, known: Collection[str]) -> Iterator[Grid]:
        """All its columns, as `parse_grid` gives them. Raises `UnseenError`, also if the file changes meanwhile."""
        if isinstance(self.contents, bytes):
            yield parse_grid(redact(self.location), io.BytesIO(self.contents), known)
            return
        try:
            with _opened(*self.contents) as file:
                yield parse_grid(redact(self.location), file, known)
        except OSError as error:
            raise UnseenError from error
