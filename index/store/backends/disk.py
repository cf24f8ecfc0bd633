"""A store's files in a folder."""

import errno
import fcntl
import itertools
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePosixPath

import numpy as np

from regionmatch.index.errors import StoreError
from regionmatch.index.sources import MARKER
from regionmatch.index.store.backends.files import TEMPORARY, Listed
from regionmatch.index.store.backends.mapping import Packs, map_file
from regionmatch.index.store.checksums import File, damage

_READ_ONLY = 0o444
"""Readers map published files, and would crash if another program wrote over one."""
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)


def _sync(*paths: str) -> None:
    """Make files and folders survive a power cut."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            # On macOS that only reaches the drive's cache. One full sync empties it, where the file system has one.
            if path == paths[-1] and hasattr(fcntl, "F_FULLFSYNC"):
                try:
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                except OSError as error:
                    if error.errno not in (*_UNSUPPORTED, errno.EINVAL, errno.ENOTTY):
                        raise
        finally:
            os.close(descriptor)


def _write_new(path: str, data: bytes, mode: int) -> None:
    """Make a file. If that fails, nothing is left, so that a full disk has room for the run's record."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
    except BaseException:
        os.unlink(path)
        raise


def _make_folder(path: str) -> None:
    """Make a folder and those above it, so that they survive a power cut."""
    if not os.path.isdir(path):
        _make_folder(os.path.dirname(path))
        os.makedirs(path, exist_ok=True)
        _sync(os.path.dirname(path))


class Disk:
    """`Files` on a file system that has hard links."""

    def __init__(self, location: str) -> None:
        self.location, self._packs = location, Packs()

    def _path(self, name: str) -> str:
        return os.path.join(self.location, name)

    def _is_there(self) -> bool:
        return os.path.exists(self._path(MARKER)) or os.path.isdir(self._path("manifests"))

    def _require(self) -> None:
        """Refuse to go on if the store is not mounted: files written under an empty mount point would be lost."""
        if not self._is_there():
            raise StoreError(f"the store at {self.location} is not there; check that every machine has it mounted")

    @contextmanager
    def _trying(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if verb == "read" and isinstance(error, FileNotFoundError):
                self._require()  # A store that is away is not damaged.
                raise damage(name, "is missing") from None
            advice = "; free some space, and run again" if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
            raise StoreError(f"cannot {verb} {self._path(name)}: {error.strerror}{advice}") from error

    def now(self) -> float:
        with suppress(OSError), tempfile.TemporaryFile(prefix=TEMPORARY, dir=self.location) as probe:
            return os.fstat(probe.fileno()).st_mtime
        return time.time()

    def read(self, name: str) -> bytes:
        with self._trying("read", name), open(self._path(name), "rb") as file:
            return file.read()

    def tag(self, name: str) -> str:
        with self._trying("read", name):
            status = os.stat(self._path(name))
        return f"{status.st_dev}-{status.st_ino}-{status.st_ctime_ns}-{status.st_size}"

    def map(self, wanted: Sequence[File]) -> list[np.ndarray]:
        return self._packs.map(wanted, self._map_whole)

    def _map_whole(self, wanted: Sequence[File]) -> list[np.ndarray]:
        views = []
        for file in wanted:
            with self._trying("read", file.name):
                views.append(map_file(self._path(file.name)))
            if len(views[-1]) != file.size:
                raise damage(file.name, "has the wrong size")
        return views

    def write(self, contents: Mapping[str, bytes]) -> None:
        folders = sorted({str(folder) for name in contents for folder in PurePosixPath(name).parents})
        self._require()
        with self._trying("write", os.path.commonpath(list(contents))), ExitStack() as undo:
            for folder in folders:
                os.makedirs(self._path(folder), exist_ok=True)
            for name, data in contents.items():
                _write_new(self._path(name), data, _READ_ONLY)
                undo.callback(os.unlink, self._path(name))
            _sync(*map(self._path, [*contents, *reversed(folders)]))  # After all the writes, one commit serves most.
            undo.pop_all()

    @contextmanager
    def _staged(self, name: str, data: bytes, mode: int) -> Iterator[str]:
        """A temporary file beside `name` that holds `data`."""
        folder = os.path.dirname(self._path(name))
        temporary = os.path.join(folder, TEMPORARY + secrets.token_hex(8))
        if name != MARKER:
            self._require()
        with self._trying("write", name):
            _make_folder(folder)
            try:
                _write_new(temporary, data, mode)
                _sync(temporary)
                yield temporary
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(temporary)

    def create(self, name: str, data: bytes) -> bool:
        with self._staged(name, data, _READ_ONLY) as temporary:
            try:
                os.link(temporary, self._path(name))
            except FileExistsError:
                if not os.path.samefile(temporary, self._path(name)):  # NFS repeats a link whose answer was lost.
                    return False
            except OSError as error:
                if error.errno not in (errno.EPERM, *_UNSUPPORTED):
                    raise
                raise StoreError(f"{self.location} is on a file system without hard links; choose another") from error
            _sync(os.path.dirname(temporary))
        return True

    def replace(self, name: str, data: bytes) -> None:
        with self._staged(name, data, 0o666) as temporary:
            os.replace(temporary, self._path(name))

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            with self._trying("delete", name), suppress(FileNotFoundError):
                (os.rmdir if name.endswith("/") else os.unlink)(self._path(name))
            with suppress(OSError):  # Remove empty folders, except the top ones, which other writers use.
                for folder in PurePosixPath(name).parents[:-2]:
                    os.rmdir(self._path(str(folder)))

    def sync(self, folder: str) -> None:
        self._require()
        with self._trying("write", folder), suppress(FileNotFoundError):
            _sync(self._path(folder))

    def series(self, name: Callable[[int], str], start: int) -> list[str]:
        names, top = [], self._path("")
        with self._trying("list", name(start)), suppress(FileNotFoundError):
            for number in itertools.count(start):
                os.stat(top + (found := name(number)))
                names.append(found)
        return names if names and os.path.exists(top + names[0]) else []  # A sweep may have overtaken us.

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        with self._trying("list", folder), suppress(FileNotFoundError):
            return list(os.scandir(self._path(folder)))
        return []

    def names(self, folder: str) -> list[str]:
        return [entry.name for entry in self._entries(folder)]

    def walk(self, folder: str) -> list[Listed]:
        found = []
        for entry in self._entries(folder):
            name = f"{folder}/{entry.name}"
            with self._trying("list", name), suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    found += self.walk(name) or [Listed(name + "/", 0, status.st_mtime)]
                else:
                    found.append(Listed(name, status.st_size, status.st_mtime))
        return found
