"""Reading a table that a user names."""

import io
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from regionmatch.index.errors import UsageError
from regionmatch.index.io import Grid, Headers, TableRow, parse_grid, parse_table
from regionmatch.index.redaction import redact
from regionmatch.index.sources.locations import Roots, locate, normalise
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


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


class TableFile(NamedTuple):
    """A table for a task to read: a plain file's path and its stamp, or else its bytes."""

    location: str
    roots: Roots
    contents: tuple[str, tuple[int, int]] | bytes

    @classmethod
    def at(cls, location: str | os.PathLike[str], roots: Roots) -> "TableFile":
        """Raises `ReadError` if it cannot be read."""
        table = cls(os.fsdecode(location), roots, b"")
        with suppress(OSError, UsageError):
            status = os.stat(path := locate(normalise(location, roots), roots))
            if stat.S_ISREG(status.st_mode) and 0 < status.st_size <= MAX_TABLE_BYTES and os.access(path, os.R_OK):
                return table._replace(contents=(path, _stamp(status)))
        return table.loaded()

    def loaded(self) -> "TableFile":
        """With its bytes. Raises `ReadError` if it cannot be read."""
        if isinstance(self.contents, bytes) and self.contents:  # A pipe can be read only once.
            return self
        return self._replace(contents=read_location(self.location, self.roots, MAX_TABLE_BYTES))

    @property
    def size(self) -> int:
        return len(self.contents) if isinstance(self.contents, bytes) else self.contents[1][0]

    @contextmanager
    def grid(self, known: Collection[str]) -> Iterator[Grid]:
        """All its columns, as `parse_grid` gives them. Raises `UnseenError`, also if the file changes meanwhile."""
        if isinstance(self.contents, bytes):
            yield parse_grid(redact(self.location), io.BytesIO(self.contents), known)
            return
        path, stamp = self.contents
        try:
            with open(path, "rb") as file:
                if _stamp(os.fstat(file.fileno())) != stamp:
                    raise UnseenError
                yield parse_grid(redact(self.location), file, known)
                if _stamp(os.fstat(file.fileno())) != stamp:
                    raise UnseenError
        except OSError as error:
            raise UnseenError from error
