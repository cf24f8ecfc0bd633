"""Tar and zip archives, listed in place."""

import contextlib
import functools
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import xxhash

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.runtime import across, cache_folder
from regionmatch.index.sources import objects, steps, tar, zips
from regionmatch.index.sources.disk import cause, identity_of, open_file
from regionmatch.index.sources.entries import Entries, ListedFile, ListedImage, text_stamp
from regionmatch.index.sources.locations import Roots, is_s3, locate
from regionmatch.index.sources.rules import ARCHIVE_EXTENSIONS, ZIP_EXTENSIONS, Rules
from regionmatch.index.sources.steps import Finds, Step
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


class Archives(NamedTuple):
    """Lists the images in a few archives. They share its identity, so that replacing an archive is noticed.

    Folders hold all kinds of zips, such as unfinished downloads. So a zip that cannot be listed is listed as one
    unreadable image, which makes it a failure of the run. `Finds.unlisted` has the reason.
    """

    rows: Sequence[ListedFile]

    def take(self, finds: Finds) -> list[Step]:
        def attempt(archive: ListedFile) -> Members | SourceError:
            try:
                return members(archive[:4], finds.rules.roots)
            except SourceError as error:
                if not is_zip(archive[0]):
                    raise
                return error

        # A size says little about the number of members, so a large archive counts as no more than a task.
        finds.require_room(min(sum(row[1] for row in self.rows) // 1024, steps.TASK_NAMES))
        for row, found in zip(self.rows, across(len(self.rows), attempt, self.rows), strict=True):
            if isinstance(found, SourceError):
                finds.unlisted[row[0]] = found
                entries = Entries.of([(row[0], -1, 0, -1)])
            else:
                finds.examined += len(found)
                entries = Entries.of(_images(row[:4], found, finds.rules))
            entries.identities[:] = row[4:7]
            finds.entries.append(entries)
        return []


def archive_steps(rows: list[ListedFile], rules: Rules) -> list[Step]:
    rows, at_once = sorted(rows), ARCHIVES_AT_ONCE if is_s3(locate(rules.location, rules.roots)) else 1
    return [Archives(rows[start : start + at_once]) for start in range(0, len(rows), at_once)]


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
