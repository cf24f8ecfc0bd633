"""Tar and zip archives, listed in place."""

import contextlib
import functools
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import xxhash

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.runtime import cache_folder
from regionmatch.index.sources import objects, tar, zips
from regionmatch.index.sources.disk import cause, identity_of, open_file
from regionmatch.index.sources.entries import Entries, ListedFile, ListedImage, text_stamp
from regionmatch.index.sources.locations import Roots, is_s3, locate
from regionmatch.index.sources.rules import ARCHIVE_EXTENSIONS, ZIP_EXTENSIONS, Rules
from regionmatch.index.sources.tar import Members

ARCHIVES_AT_ONCE = 8  # on S3
REMEMBER_FROM = 4 * 2**20  # An archive of this many bytes is listed from a note until it changes.
_NOTE_FORMAT = 3  # rises when an unchanged archive would now give other members
_ARCHIVE = re.compile(f"({'|'.join(map(re.escape, ARCHIVE_EXTENSIONS))})(?=/)", re.IGNORECASE)


def archives_of(key: str) -> list[str]:
    """The archives that a key may be a member of, outermost first. A folder can have an archive's extension too."""
    return [key[: match.end()] for match in _ARCHIVE.finditer(key)]


def is_zip(archive: str) -> bool:
    return archive.lower().endswith(ZIP_EXTENSIONS)


def member_stamp(archive: ListedImage) -> int:
    """The stamp of every member of a tar."""
    return text_stamp(f"{archive[1]} {archive[2]}")


def member_entry(key: str, member: Sequence[int], stamp: int, identity: Sequence[int] = (0, 0, 0)) -> ListedFile:
    """A member's entry. `stamp` is the archive's `member_stamp`, which is used unless the member has its own."""
    size, position, time, *own = member
    return key, size, own[0] if own else stamp, position, identity[0], identity[1], identity[2], time


def list_archives(archives: Sequence[ListedImage], rules: Rules, needed: Callable[[str], bool]) -> Iterator[Entries]:
    """The images in each archive.

    Folders hold all kinds of zips, such as unfinished downloads. So a zip that cannot be listed raises `SourceError`
    only if `needed(key)`. Otherwise it is listed as one unreadable image, which makes it a failure of the run.
    """

    def attempt(archive: ListedImage) -> Members | None:
        try:
            return members(archive, rules.roots)
        except SourceError:
            if not is_zip(archive[0]) or needed(archive[0]):
                raise
            return None

    at_once = ARCHIVES_AT_ONCE if is_s3(locate(rules.location, rules.roots)) else 1
    with ThreadPoolExecutor(at_once) as pool:
        for start in range(0, len(archives), at_once):
            group = archives[start : start + at_once]
            for archive, found in zip(group, pool.map(attempt, group), strict=True):
                yield Entries.of([(archive[0], -1, 0, -1)] if found is None else _images(archive, found, rules))


def _images(archive: ListedImage, found: Members, rules: Rules) -> Iterator[ListedFile]:
    top, stamp = archive[0], member_stamp(archive)
    for name, member in found.items():
        key = f"{top}/{name}"
        folder, _, name = key.rpartition("/")
        if rules.reaches(folder, top) and rules.kind(key, name, archives=False):
            yield member_entry(key, member, stamp)


def members(archive: ListedImage, roots: Roots) -> Members:
    """What an archive holds. One that is not whole raises `SourceError`."""
    place, (_, size, stamp, _) = locate(archive[0], roots), archive
    return _read_headers(place, size, stamp) if size < REMEMBER_FROM else _noted(place, size, stamp, _identity(place))


def recent_members(archive: ListedImage, roots: Roots) -> Members:
    """`members`, kept in memory for the last few archives, for callers that look up one member after another."""
    return _recent(archive, roots, _identity(locate(archive[0], roots)))


@functools.lru_cache(maxsize=4)
def _recent(archive: ListedImage, roots: Roots, identity: tuple[int, ...]) -> Members:
    return members(archive, roots)


def _identity(place: str) -> tuple[int, ...]:
    """A file's inode and change time, since it can be replaced under the same size and time."""
    with contextlib.suppress(OSError):
        return () if is_s3(place) else identity_of(os.stat(place))[1:]
    return ()


def _noted(place: str, size: int, stamp: int, identity: tuple[int, ...]) -> Members:
    note = cache_folder("archives") / f"{xxhash.xxh3_128_hexdigest(os.fsencode(place))}.json"
    version = [_NOTE_FORMAT, size, stamp, *identity]
    with contextlib.suppress(OSError, ValueError):  # A note that is half written does not parse.
        noted, found = json.loads(note.read_bytes())
        if noted == version:
            return found
    found = _read_headers(place, size, stamp)
    with contextlib.suppress(OSError):
        note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        note.write_text(json.dumps([version, found], separators=(",", ":")))
    return found


def _read_headers(place: str, size: int, stamp: int) -> Members:
    read, kind = (zips.read_members, "zip") if is_zip(place) else (tar.read_members, "plain tar")
    try:
        raw = objects.ObjectFile(place, size, stamp) if is_s3(place) else open_file(place)[0]
        with io.BufferedReader(raw, objects.BLOCK_BYTES if is_s3(place) else 8192) as file:
            return read(file)
    except OSError as error:
        raise SourceError(f"cannot read the archive {place}: {cause(error)}") from error
    except (ValueError, OverflowError) as error:
        raise SourceError(
            f"the archive {place} is cut off, damaged or not a {kind} file ({error}); "
            "restore it, or leave it out with ",
            Keyword("exclude"),
        ) from error
