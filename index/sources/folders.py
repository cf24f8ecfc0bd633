"""Walking a local folder.

Links are followed last, in order of their names. So a file that can be reached without a link is listed that way.
"""

import contextlib
import math
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.sources import steps
from regionmatch.index.sources.archives import archive_steps
from regionmatch.index.sources.blocks import Parcel
from regionmatch.index.sources.disk import cause, entry_of, identity_of
from regionmatch.index.sources.entries import Entries, ListedFile, time_stamp
from regionmatch.index.sources.locations import is_s3, locate, under
from regionmatch.index.sources.rules import MARKER, Rules
from regionmatch.index.sources.steps import Finds, Step

_pack = struct.Struct("=qqQQQ").pack
_SORTED_AT_ONCE = 2**20  # names of one folder


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int]:
    """A folder's descriptor. Through it, a file is examined without its whole path being looked up."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    except OSError as error:
        raise SourceError(
            f"cannot list the folder {path}: {cause(error)}; make it readable, or leave it out with ",
            Keyword("exclude"),
        ) from error


def _emptied(path: str) -> SourceError:
    return SourceError(f"the files in {path} went while it was listed; check that every worker has it mounted")


def _is_store(path: str, rules: Rules) -> bool:
    return path == locate(rules.store, rules.roots) or os.access(f"{path}/{MARKER}", os.F_OK)


def _examine(finds: Finds, descriptor: int, prefix: str, names: list[str]) -> int:
    """Add some images of one folder, and return how many are still there."""
    keys, numbers, status_of = finds.keys, finds.numbers, os.stat
    before = len(keys)
    for name in names:
        try:
            status = status_of(name, dir_fd=descriptor)
            numbers += _pack(status.st_size, status.st_mtime_ns, status.st_dev, status.st_ino, status.st_ctime_ns)
        except struct.error:  # A wrong clock wrote a time that does not fit.
            numbers += _pack(status.st_size, time_stamp(status.st_mtime_ns), *identity_of(status))
        except FileNotFoundError:  # deleted just now
            continue
        except OSError:
            numbers += _pack(-1, 0, 0, 0, 0)
        keys.append(prefix + name)
    finds.examined += len(names)
    return len(keys) - before


class Files(NamedTuple):
    """Examines some of the images in a crowded folder. `prefix` begins their keys."""

    prefix: str
    path: str
    names: Parcel[list[str]]

    def take(self, finds: Finds) -> list[Step]:
        with _opened(self.path) as descriptor:
            names = self.names()
            if not _examine(finds, descriptor, self.prefix, names) and len(names) > 1:
                raise _emptied(self.path)
        return []


class Folder(NamedTuple):
    """Lists what lies directly in a real folder.

    above:  its parent's device, or None behind a link.
    filled: whether the job's own process saw anything in it. A worker that sees nothing then lacks a mount.
    """

    key: str
    path: str
    above: int | None
    filled: bool = False

    def take(self, finds: Finds) -> list[Step]:
        with _opened(self.path) as descriptor, os.scandir(descriptor) as entries:
            device, left = os.fstat(descriptor).st_dev, finds.room - finds.examined
            first = list(islice(entries, 1 if left == math.inf else int(left) + 1))
            finds.require_room(len(first))
            if self.filled and not first:
                raise _emptied(self.path)
            if not first and left == math.inf:
                finds.empty_folders.append((self.key, self.path, self.above))
            finds.examined += 1
            if self.above is not None and (device != self.above or self.path in finds.mount_points):
                finds.mounts.append(self.key)
            if _is_store(self.path, finds.rules):
                finds.rules.passed.add(self.key)
                return []
            return self._sort_out(finds, descriptor, device, chain(first, entries))

    def _sort_out(self, finds: Finds, descriptor: int, device: int, entries: Iterable[os.DirEntry[str]]) -> list[Step]:
        rules, prefix, path = finds.rules, self.key.rstrip("/") + "/", self.path.rstrip("/") + "/"
        images: list[str] = []
        archives: list[ListedFile] = []
        folders: list[Folder] = []
        later: list[Step] = []

        def put_off() -> None:
            images.sort()
            for start in range(0, len(images), steps.TASK_NAMES):
                later.append(Files(prefix, self.path, finds.keep(images[start : start + steps.TASK_NAMES])))
            images.clear()

        kind_of = rules.kind
        for entry in entries:
            name = entry.name
            key = prefix + name
            if entry.is_file(follow_symlinks=False):
                if (kind := kind_of(key, name)) == "image":
                    images.append(name)
                    if len(images) == _SORTED_AT_ONCE:
                        put_off()
                elif kind and (row := _row(key, path + name, or_none=True)):
                    archives.append(row)
            elif entry.is_dir(follow_symlinks=False):
                if rules.enters(key):
                    if is_s3(moved := locate(key, rules.roots)):
                        raise SourceError(
                            Keyword("root"), f" puts only a part of this source on S3, at {moved}; give it all"
                        )
                    if any(key == old for old, _ in rules.roots):
                        finds.moved.append((key, moved, device))
                    elif path + name not in finds.tops:
                        folders.append(Folder(key, path + name, device))
            elif not entry.is_symlink():
                rules.ignored["(special)"] += 1
            elif not os.path.isdir(path + name):
                (finds.file_links if os.path.exists(path + name) else finds.broken_links).append((key, path + name))
            elif rules.enters(key):
                finds.folder_links.append((key, path + name))
        if len(images) > steps.TASK_NAMES and finds.room == math.inf:
            put_off()
        _examine(finds, descriptor, prefix, images)
        return [*later, *archive_steps(archives, rules), *sorted(folders)]


def _row(key: str, path: str, or_none: bool = False) -> ListedFile | None:
    """A file's entry, with size −1 if it cannot be examined. With `or_none`, None if it is not there."""
    try:
        return entry_of(key, os.stat(path))
    except OSError as error:
        return None if or_none and isinstance(error, FileNotFoundError) else (key, -1, 0, -1, 0, 0, 0, 0)


def top_folder(key: str, path: str, above: int | None) -> Folder:
    """The first step of a walk."""
    with _opened(path) as descriptor, os.scandir(descriptor) as entries:
        return Folder(key, path, above, next(entries, None) is not None)


def entered_as(path: str, tops: Mapping[str, str], rules: Rules) -> str | None:
    """The key under which the walks from `tops` enter a real folder, or None if they do not."""
    if path in tops:
        return tops[path]
    parent, name = os.path.split(path)
    if not name or (above := entered_as(parent, tops, rules)) is None or _is_store(parent, rules):
        return None
    key = f"{above.rstrip('/')}/{name}"
    return key if rules.enters(key) and all(key != old for old, _ in rules.roots) else None


def judge_links(finds: Finds) -> None:
    """Look again, in the job's process, at the links that led nowhere. The worker may only have lacked their disk."""
    for key, path in finds.broken_links:
        if not os.path.isdir(path):
            finds.file_links.append((key, path))
        elif finds.rules.enters(key):
            finds.folder_links.append((key, path))
    finds.broken_links.clear()


def judge_empty_folders(finds: Finds) -> list[Step]:
    """Steps that list again the folders which a worker found empty and the job's process does not."""
    again: list[Step] = []
    for folder in finds.empty_folders:
        with contextlib.suppress(SourceError):
            again += [step] if (step := top_folder(*folder)).filled else []
    return again


def follow_folders(finds: Finds, tops: dict[str, str]) -> list[Step]:
    """Start walks at the moved folders that were found, or else at the linked ones. They are added to `tops`."""
    walks: list[Step] = []
    rules, first = finds.rules.anew(), next(iter(tops))

    def walk(key: str, real: str, above: int | None) -> bool:
        if is_new := entered_as(real, tops, rules) is None:
            tops[real] = key
            walks.append(top_folder(key, real, above))
        return is_new

    for moved in sorted(finds.moved):
        walk(*moved)
    finds.moved.clear()
    if not walks:
        for key, path in sorted(finds.folder_links):
            if not under(first, real := os.path.realpath(path)) and not under(path, real) and walk(key, real, None):
                finds.mounts.append(key + "/")
        finds.folder_links.clear()
    return walks


class FileLinks(NamedTuple):
    """Lists the links to files that the walks do not list. A broken link is listed too: its disk may be unmounted."""

    links: list[tuple[str, str]]

    def take(self, finds: Finds) -> list[Step]:
        finds.require_room(len(self.links))
        finds.examined += len(self.links)
        rules, asked = finds.rules, finds.rules.anew()  # What is only asked about must not count as left out.
        listed: dict[str, str | None] = {}
        targets, rows = set(), {"image": list[ListedFile](), "archive": []}
        for key, path in sorted(self.links):
            if (real := os.path.realpath(path)) in targets:
                continue
            folder, name = os.path.split(real)
            if folder not in listed:
                listed[folder] = None if _is_store(folder, rules) else entered_as(folder, finds.tops, asked)
            if not (is_file := os.path.isfile(real)) and os.path.exists(real):
                rules.ignored["(special)"] += 1
            elif listed[folder] and is_file and asked.kind(f"{listed[folder]}/{name}", name):
                continue
            elif (kind := rules.kind(key, os.path.basename(key))) and (row := _row(key, path)):
                targets.add(real)
                rows[kind].append(row)
        finds.entries.append(Entries.of(rows["image"]))
        return archive_steps(rows["archive"], rules)
