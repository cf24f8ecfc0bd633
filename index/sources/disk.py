"""Single files on a local disk."""

import errno
import io
import os
import stat
from contextlib import suppress

from regionmatch.index.sources.entries import Row, time_stamp


def row_of(key: str, status: os.stat_result) -> Row:
    return key, status.st_size, time_stamp(status.st_mtime_ns), -1


def open_file(path: str) -> tuple[io.FileIO, Row]:
    """Open a regular file, and give its row. A named pipe is refused without waiting for a writer."""
    file = io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        file.close()
        raise OSError(errno.EINVAL, "not a regular file")
    return file, row_of(path, status)


def read_soon(path: str, size: int) -> None:
    """Have the system fetch the start of a file in the background, where it can. Reading it reports any fault."""
    if size > 0 and hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.posix_fadvise(descriptor, 0, size, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def cause(error: OSError) -> str:
    """An error's words, to follow a colon."""
    words = error.strerror or str(error)
    return words[:1].lower() + words[1:] if words[1:2].islower() else words
