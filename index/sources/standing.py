"""Which file lies at a place now, how old it is, and whether deleting it would free its bytes."""

import os
from contextlib import suppress
from typing import NamedTuple

from regionmatch.index.io import s3
from regionmatch.index.sources import objects, tar
from regionmatch.index.sources.archives import archives_of
from regionmatch.index.sources.locations import is_s3

_TAR_DATE = slice(136, 148)


class Standing(NamedTuple):
    """A file's standing.

    identity: equal for all the links to one file, on any machine that has it.
    modified: seconds since 1970.
    link:     whether the place is a symbolic link, or lies behind one.
    shared:   whether the bytes would outlast deleting the place, as behind a link.
    """

    identity: tuple[object, ...]
    modified: float
    link: bool = False
    shared: bool = False


def standing_of(place: str, position: int) -> Standing:
    """The standing of a file or an object, or of an archive's member if `position` is not −1. Raises `OSError`."""
    if position < 0:
        return _of_object(place) if is_s3(place) else _of_file(place)
    for archive in archives_of(place):
        with suppress(FileNotFoundError, IsADirectoryError):  # A folder's name can end in `.tar` too.
            header, whole = _read(archive, max(position - tar.BLOCK, 0)), standing_of(archive, -1)
            whole = whole._replace(identity=(*whole.identity, position))
            with suppress(ValueError):  # Then the archive's own date will do.
                whole = whole._replace(modified=int(header[_TAR_DATE].strip(b" \0"), 8))
            return whole
    raise FileNotFoundError("no such archive")


def _of_file(path: str) -> Standing:
    # The device is left out, since each machine has its own number for a shared disk.
    found = os.stat(path)
    shared = found.st_nlink > 1 or os.path.islink(path)
    return Standing((found.st_ino, found.st_mtime_ns), found.st_mtime, os.path.realpath(path) != path, shared)


def _of_object(url: str) -> Standing:
    from regionmatch.index.io import failures

    name, key = s3.split(url)
    with failures():
        return Standing((url,), s3.bucket(name).boto.head_object(Bucket=name, Key=key)["LastModified"].timestamp())


def _read(archive: str, start: int) -> bytes:
    if is_s3(archive):
        return objects.fetch(archive, tar.BLOCK, start)[0] or b""
    with open(archive, "rb") as file:
        return os.pread(file.fileno(), tar.BLOCK, start)
