"""A store's files in a folder."""

import errno
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePosixPath

import numpy as np

from regionmatch.index.errors import StoreError
from regionmatch.index.sources import MARKER
from regionmatch.index.store.backends.files import TEMPORARY, Listed
from regionmatch.index.store.backends.mapping import map_file
from regionmatch.index.store.checksums import File, damage


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_folder(path: str) -> None:
    """Make a folder and those above it, so that they survive a power cut."""
    if not os.path.isdir(path):
        _make_folder(os.path.dirname(path))
        os.makedirs(path, exist_ok=True)
        _sync(os.path.dirname(path))


class Disk:
    """`Files` on a file system that has hard links."""

    def __init__(self, location: str) -> None:
        self.location = location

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

    def read(self, name: str) -> bytes:
        with self._trying("read", name), open(self._path(name), "rb") as file:
            return file.read()

    def tag(self, name: str) -> str:
        with self._trying("read", name):
            status = os.stat(self._path(name))
        return f"{status.st_dev}-{status.st_ino}-{status.st_ctime_ns}-{status.st_size}"

    def map(self, wanted: Sequence[File]) -> list[np.ndarray]:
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
                with open(self._path(name), "xb") as file:
                    undo.callback(os.unlink, file.name)  # On a full disk, that leaves room for the run's record.
                    file.write(data)
            for name in [*contents, *reversed(folders)]:  # After all the writes, one journal commit serves most.
                _sync(self._path(name))
            undo.pop_all()

    @contextmanager
    def _staged(self, name: str, data: bytes) -> Iterator[str]:
        """A temporary file beside `name` that holds `data`."""
        folder = os.path.dirname(self._path(name))
        temporary = os.path.join(folder, TEMPORARY + secrets.token_hex(8))
        if name != MARKER:
            self._require()
        with self._trying("write", name):
            _make_folder(folder)
            try:
                with open(temporary, "xb") as file:
                    file.write(data)
                _sync(temporary)
                yield temporary
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(temporary)

    def create(self, name: str, data: bytes) -> bool:
        with self._staged(name, data) as temporary:
            try:
                os.link(temporary, self._path(name))
            except FileExistsError:
                return False
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                    raise
                raise StoreError(f"{self.location} is on a file system without hard links; choose another") from error
            _sync(os.path.dirname(temporary))
        return True

    def replace(self, name: str, data: bytes) -> None:
        with self._staged(name, data) as temporary:
            os.replace(temporary, self._path(name))

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            with self._trying("delete", name), suppress(FileNotFoundError):
                (os.rmdir if name.endswith("/") else os.unlink)(self._path(name))
            with suppress(OSError):  # Remove empty folders, except the top ones, which other writers use.
                for folder in PurePosixPath(name).parents[:-2]:
                    os.rmdir(self._path(str(folder)))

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
