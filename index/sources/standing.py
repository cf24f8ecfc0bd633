"""Which file lies at a place now, how old it is, and whether deleting it would free its bytes."""

import os
from contextlib import suppress
from typing import NamedTuple

from regionmatch.index.io import Receipt, is_web
from regionmatch.index.sources import objects, tar, zips
from regionmatch.index.sources.archives import archives_of, is_zip
from regionmatch.index.sources.locations import is_s3


class Standing(NamedTuple):
    """A file's standing.

    identity: equal for all the links to one file, on any machine that has it.
    modified: seconds since 1970, or 0 if unknown.
    link:     whether the place is a symbolic link, or lies behind one.
    shared:   whether the bytes would outlast deleting the place, as behind a link.
    """

    identity: tuple[object, ...]
    modified: float
    link: bool = False
    shared: bool = False


def standing_of(place: str, position: int, receipt: str = "") -> Standing:
    """The standing of a file, an object or a URL, or of an archive's member if `position` is not −1.

    A URL's comes from its `receipt`. Raises `OSError`.
    """
    if is_web(place):
        last = Receipt.parse(receipt)
        return Standing((last.place or place,), last.modified)  # A redirect is a link to the URL that it leads to.
    if position < 0:
        return Standing((place,), objects.stat_object(place)[7]) if is_s3(place) else _of_file(place)
    for archive in archives_of(place):
        with suppress(FileNotFoundError, IsADirectoryError):  # A folder can have an archive's extension too.
            stated, start = (zips.stated_time, position) if is_zip(archive) else (tar.stated_time, position - tar.BLOCK)
            time, whole = stated(_read(archive, max(start, 0))), standing_of(archive, -1)
            return whole._replace(identity=(*whole.identity, position), modified=time or whole.modified)
    raise FileNotFoundError("no such archive")


def _of_file(path: str) -> Standing:
    # The device is left out, since each machine has its own number for a shared disk.
    found = os.stat(path)
    shared = found.st_nlink > 1 or os.path.islink(path)
    return Standing((found.st_ino, found.st_mtime_ns), found.st_mtime, os.path.realpath(path) != path, shared)


def _read(archive: str, start: int) -> bytes:
    if is_s3(archive):
        return objects.fetch(archive, tar.BLOCK, start)[0] or b""
    with open(archive, "rb") as file:
        return os.pread(file.fileno(), tar.BLOCK, start)
