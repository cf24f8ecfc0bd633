"""Tar archives, listed and read in place."""

import io
import posixpath
import re
import tarfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from regionmatch.index.errors import SourceError
from regionmatch.index.sources import objects
from regionmatch.index.sources.disk import cause, open_file
from regionmatch.index.sources.entries import Entries, Row
from regionmatch.index.sources.locations import Roots, is_s3, locate
from regionmatch.index.sources.rules import Rules

ARCHIVES_AT_ONCE = 8
MAX_PADDING = 4 * 2**20  # tar pads its end to a whole record, which is 10 KiB unless asked otherwise.

Members = dict[str, tuple[int, int]]
"""The size and the offset of each file in an archive, by its name."""


def archives_of(key: str) -> list[str]:
    """The archives that a key may be a member of, outermost first. A folder's name can end in `.tar` too."""
    return [key[: match.end()] for match in re.finditer(r"\.tar(?=/)", key, re.IGNORECASE)]


def list_archives(archives: Sequence[Row], rules: Rules) -> Iterator[Entries]:
    """The images in each archive."""
    remote = any(is_s3(locate(key, rules.roots)) for key, *_ in archives)
    at_once = ARCHIVES_AT_ONCE if remote else 1
    with ThreadPoolExecutor(at_once) as pool:
        for start in range(0, len(archives), at_once):
            group = archives[start : start + at_once]
            for archive, found in zip(group, pool.map(lambda row: members(row, rules.roots), group), strict=True):
                yield Entries.of(_images(archive, found, rules))


def _images(archive: Row, found: Members, rules: Rules) -> Iterator[Row]:
    top, _, stamp, _ = archive
    for member, (size, position) in found.items():
        key = f"{top}/{member}"
        folder, _, name = key.rpartition("/")
        if rules.reaches(folder, top) and rules.kind(key, name, archives=False):
            yield key, size, stamp, position


def members(archive: Row, roots: Roots) -> Members:
    """What an archive holds. One that is not whole raises `SourceError`."""
    key, size, stamp, _ = archive
    place = locate(key, roots)
    try:
        raw: io.RawIOBase | BinaryIO = objects.ObjectFile(place, size, stamp) if is_s3(place) else open_file(place)[0]
        with io.BufferedReader(raw, objects.BLOCK_BYTES if is_s3(place) else 4096) as file:  # type: ignore[type-var]
            return _scan(file)
    except OSError as error:
        raise SourceError(f"cannot read the archive {place}: {cause(error)}") from error
    except (tarfile.TarError, ValueError, OverflowError) as error:
        raise SourceError(
            f"the archive {place} is cut off, damaged or not a plain tar file ({error}); "
            "restore it, or leave it out with --exclude"
        ) from error


def _scan(file: BinaryIO) -> Members:
    found: Members = {}
    with tarfile.open(fileobj=file, mode="r:") as archive:
        while (member := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]
            if member.isreg() and not member.issparse():
                found[_tidy(member.name)] = member.size, member.offset_data
            elif member.islnk() and _tidy(member.linkname) in found:
                found[_tidy(member.name)] = found[_tidy(member.linkname)]
        # tarfile takes the end of the file, or a header it cannot parse, for the end of the archive.
        file.seek(archive.offset)
    end = file.read(MAX_PADDING)
    if len(end) < tarfile.BLOCKSIZE:
        raise tarfile.ReadError("it has no end marker")
    if len(end) == MAX_PADDING or end.strip(b"\0"):
        raise tarfile.ReadError(f"no member can be read at byte {archive.offset}")
    return found


def _tidy(name: str) -> str:
    """A member's name without the `./`, `/` and `..` that would lead its key out of the archive."""
    return posixpath.normpath("/" + name.lstrip("/"))[1:]
