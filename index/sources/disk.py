"""Single files on a local disk."""

import errno
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress

from regionmatch.index.errors import ImageError
from regionmatch.index.sources.entries import ListedFile, ListedImage, time_stamp


def identity_of(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_dev, status.st_ino, status.st_ctime_ns % 2**64


def entry_of(key: str, status: os.stat_result) -> ListedFile:
    stamp = time_stamp(status.st_mtime_ns)
    return key, status.st_size, stamp, -1, *identity_of(status), stamp // 10**9


def _open(path: str) -> tuple[int, ListedImage]:
    """A regular file's descriptor and entry. A named pipe is refused without waiting for a writer."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file")
    except OSError:
        os.close(descriptor)
        raise
    return descriptor, (path, status.st_size, time_stamp(status.st_mtime_ns), -1)


def open_file(path: str) -> tuple[io.FileIO, ListedImage]:
    """Open a regular file, and give its entry."""
    descriptor, entry = _open(path)
    return io.FileIO(descriptor), entry


def read_file(path: str, limit: int, start: int | None = None) -> tuple[bytes | None, ListedImage]:
    """A regular file's bytes, or None if it has more than `limit`, and its entry.

    With `start`, the `limit` bytes from there.
    """
    descriptor, entry = _open(path)
    try:
        if start is not None:
            return os.pread(descriptor, limit, start), entry
        if entry[1] > limit:
            return None, entry
        data = os.read(descriptor, entry[1] + 1)
        if len(data) != entry[1]:  # It is changing, or its file system gives wrong sizes or short reads.
            data += io.FileIO(descriptor, closefd=False).readall()
        return data, entry
    finally:
        os.close(descriptor)


def read_soon(path: str, size: int) -> None:
    """Ask the system to fetch a file's first `size` bytes in the background. Errors are left for the real read."""
    if size > 0 and hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.posix_fadvise(descriptor, 0, size, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def mount_points() -> Iterator[str]:
    """The mount points in Linux's table. Device numbers alone would miss a bind mount from the same disk."""
    with suppress(OSError), open("/proc/self/mounts", "rb") as table:
        for line in table:
            yield os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[1]))


def too_large(limit: int, name: str = "the file") -> ImageError:
    return ImageError(f"{name} is larger than the limit of {limit / 2**30:g} GiB")


def cause(error: OSError) -> str:
    """An error's words, to follow a colon."""
    words = error.strerror or str(error)
    return words[:1].lower() + words[1:] if words[1:2].islower() else words
