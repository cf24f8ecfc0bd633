"""Tar archives, listed in place."""

import contextlib
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import xxhash

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.runtime import cache_folder
from regionmatch.index.sources import objects
from regionmatch.index.sources.disk import cause, identity_of, open_file
from regionmatch.index.sources.entries import Entries, ListedImage, text_stamp
from regionmatch.index.sources.locations import Roots, is_s3, locate
from regionmatch.index.sources.rules import Rules
from regionmatch.index.sources.tar import Members, read_members

ARCHIVES_AT_ONCE = 8  # on S3
REMEMBER_FROM = 4 * 2**20  # An archive of this many bytes is listed from a note until it changes.
_NOTE_FORMAT = 2  # rises when an unchanged archive would now give other members


def archives_of(key: str) -> list[str]:
    """The archives that a key may be a member of, outermost first. A folder's name can end in `.tar` too."""
    return [key[: match.end()] for match in re.finditer(r"\.tar(?=/)", key, re.IGNORECASE)]


def member_stamp(archive: ListedImage) -> int:
    return text_stamp(f"{archive[1]} {archive[2]}")


def list_archives(archives: Sequence[ListedImage], rules: Rules) -> Iterator[Entries]:
    """The images in each archive."""
    at_once = ARCHIVES_AT_ONCE if is_s3(locate(rules.location, rules.roots)) else 1
    with ThreadPoolExecutor(at_once) as pool:
        for start in range(0, len(archives), at_once):
            group = archives[start : start + at_once]
            for archive, found in zip(group, pool.map(lambda row: members(row, rules.roots), group), strict=True):
                yield Entries.of(_images(archive, found, rules))


def _images(archive: ListedImage, found: Members, rules: Rules) -> Iterator[ListedImage]:
    top, stamp = archive[0], member_stamp(archive)
    for member, (size, position) in found.items():
        key = f"{top}/{member}"
        folder, _, name = key.rpartition("/")
        if rules.reaches(folder, top) and rules.kind(key, name, archives=False):
            yield key, size, stamp, position


def members(archive: ListedImage, roots: Roots) -> Members:
    """What an archive holds. One that is not whole raises `SourceError`."""
    key, size, stamp, _ = archive
    place = locate(key, roots)
    if size < REMEMBER_FROM:
        return _read_headers(place, size, stamp)
    note = cache_folder("archives") / f"{xxhash.xxh3_128_hexdigest(os.fsencode(place))}.json"
    version = [_NOTE_FORMAT, size, stamp]
    with contextlib.suppress(OSError, ValueError):  # A note that is half written does not parse.
        if not is_s3(place):  # A file can be replaced under the same size and time.
            version += identity_of(os.stat(place))[1:]
        noted, found = json.loads(note.read_bytes())
        if noted == version:
            return found
    found = _read_headers(place, size, stamp)
    with contextlib.suppress(OSError):
        note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        note.write_text(json.dumps([version, found], separators=(",", ":")))
    return found


def _read_headers(place: str, size: int, stamp: int) -> Members:
    try:
        raw = objects.ObjectFile(place, size, stamp) if is_s3(place) else open_file(place)[0]
        with io.BufferedReader(raw, objects.BLOCK_BYTES if is_s3(place) else 8192) as file:
            return read_members(file)
    except OSError as error:
        raise SourceError(f"cannot read the archive {place}: {cause(error)}") from error
    except (ValueError, OverflowError) as error:
        raise SourceError(
            f"the archive {place} is cut off, damaged or not a plain tar file ({error}); "
            "restore it, or leave it out with ",
            Keyword("exclude"),
        ) from error
