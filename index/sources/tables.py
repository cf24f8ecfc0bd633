"""Reading a table that a user names."""

import os
from collections.abc import Collection, Iterator

from regionmatch.index.io import Grid, Headers, TableRow, parse_grid, parse_table
from regionmatch.index.redaction import redact
from regionmatch.index.sources.locations import Roots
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


def read_grid(location: str | os.PathLike[str], known: Collection[str], roots: Roots = ()) -> Grid:
    """All the columns of a file, as `parse_grid` gives them. Raises `ReadError` if it cannot be read."""
    return parse_grid(redact(os.fsdecode(location)), read_location(location, roots, MAX_TABLE_BYTES), known)
