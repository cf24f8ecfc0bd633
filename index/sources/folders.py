"""Walking a local folder."""

import contextlib
import os
import re
import stat
import struct
from collections.abc import Iterator

import numpy as np

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.sources.disk import cause, entry_of, identity_of
from regionmatch.index.sources.entries import Entries, ListedImage, time_stamp
from regionmatch.index.sources.locations import is_s3, locate, under
from regionmatch.index.sources.rules import MARKER, Rules

_pack = struct.Struct("=qqQQQ").pack


class Walk:
    """The images and archives below a folder.

    Links are followed last, in order of their names. So a file that can be reached without a link is listed that way.
    """

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.archives: list[ListedImage] = []
        self.mounts: list[str] = []
        self._keys: list[str] = []
        self._numbers = bytearray()  # Packing is the quickest way to collect five numbers for each file.
        self._entered: dict[str, str] = {}  # each folder's key, by its real path
        self._folder_links: list[tuple[str, str]] = []
        self._file_links: list[tuple[str, str]] = []
        self._mounted = set(_mount_points())
        self._store = locate(rules.store, rules.roots)

    def run(self) -> Entries:
        top = os.path.realpath(locate(self.rules.location, self.rules.roots))
        self._tree(self.rules.location, top, os.stat(os.path.dirname(top)).st_dev)
        while links := sorted(self._folder_links):
            self._folder_links = []
            for key, path in links:
                real = os.path.realpath(path)
                if real not in self._entered and not under(top, real) and not under(path, real):
                    self.mounts.append(key + "/")
                    self._tree(key, real, None)
        self._follow_file_links()
        count, numbers = len(self._keys), np.frombuffer(self._numbers, np.int64).reshape(-1, 5)
        sizes, stamps, identities = numbers[:, 0], numbers[:, 1], numbers[:, 2:].view(np.uint64)
        return Entries(self._keys, [""] * count, sizes, stamps, np.full(count, -1), identities, stamps // 10**9)

    def _tree(self, top: str, real: str, device: int | None) -> None:
        """Walk a real folder. `device` is its parent's, or None behind a link."""
        stack = [(top, real, device)]
        while stack:
            key, path, above = stack.pop()
            if path in self._entered:
                continue
            self._entered[path] = key
            try:
                descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
                try:  # Through a descriptor, a file is examined without its whole path being looked up.
                    device = os.fstat(descriptor).st_dev
                    if above is not None and (device != above or path in self._mounted):
                        self.mounts.append(key)
                    if path == self._store or os.access(MARKER, os.F_OK, dir_fd=descriptor):
                        self.rules.passed.add(key)
                    else:
                        folders = self._folder(descriptor, key.rstrip("/") + "/", path.rstrip("/") + "/")
                        stack += [(*folder, device) for folder in folders]
                finally:
                    os.close(descriptor)
            except OSError as error:
                raise SourceError(
                    f"cannot list the folder {path}: {cause(error)}; make it readable, or leave it out with ",
                    Keyword("exclude"),
                ) from error

    def _folder(self, descriptor: int, prefix: str, path: str) -> Iterator[tuple[str, str]]:
        """Take the files of one folder, and give the key and the path of each folder in it."""
        kind_of, add = self.rules.kind, self._add
        with os.scandir(descriptor) as entries:
            for entry in entries:
                name = entry.name
                key = prefix + name
                if entry.is_file(follow_symlinks=False):
                    if kind := kind_of(key, name):
                        try:
                            add(kind, key, entry.stat())
                        except FileNotFoundError:  # deleted just now
                            pass
                        except OSError:
                            add(kind, key, None)
                elif entry.is_dir(follow_symlinks=False):
                    if self.rules.enters(key):
                        if is_s3(moved := locate(key, self.rules.roots)):
                            raise SourceError(
                                Keyword("root"), f" puts only a part of this source on S3, at {moved}; give it all"
                            )
                        yield key, moved if any(key == old for old, _ in self.rules.roots) else path + name
                elif not entry.is_symlink():
                    self.rules.ignored["(special)"] += 1
                elif not os.path.isdir(path + name):
                    self._file_links.append((key, path + name))
                elif self.rules.enters(key):
                    self._folder_links.append((key, path + name))

    def _add(self, kind: str, key: str, status: os.stat_result | None) -> None:
        if kind != "image":
            self.archives.append(entry_of(key, status)[:4] if status else (key, -1, 0, -1))
            return
        self._keys.append(key)
        if status is None:
            self._numbers += _pack(-1, 0, 0, 0, 0)
            return
        try:
            self._numbers += _pack(status.st_size, status.st_mtime_ns, status.st_dev, status.st_ino, status.st_ctime_ns)
        except struct.error:  # A wrong clock wrote a time that does not fit.
            self._numbers += _pack(status.st_size, time_stamp(status.st_mtime_ns), *identity_of(status))

    def _follow_file_links(self) -> None:
        """List the links to files that are not listed yet. A broken link is listed too: its disk may be unmounted."""
        if not self._file_links:
            return
        listed = {*self._keys, *(key for key, *_ in self.archives)}
        targets = set()
        for key, path in sorted(self._file_links):
            real = os.path.realpath(path)
            folder, name = os.path.split(real)
            if real in targets or f"{self._entered.get(folder)}/{name}" in listed:
                continue
            status = None
            with contextlib.suppress(OSError):
                status = os.stat(path)
            if status and not stat.S_ISREG(status.st_mode):
                self.rules.ignored["(special)"] += 1
            elif kind := self.rules.kind(key, os.path.basename(key)):
                targets.add(real)
                self._add(kind, key, status)


def _mount_points() -> Iterator[str]:
    """The mount points in Linux's table. Device numbers alone would miss a bind mount from the same disk."""
    with contextlib.suppress(OSError), open("/proc/self/mounts", "rb") as table:
        for line in table:
            yield os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[1]))
