"""Single files on a local disk."""

import errno
import os
import stat
from typing import BinaryIO


def open_file(path: str) -> tuple[BinaryIO, os.stat_result]:
    """Open a regular file, unbuffered. A named pipe is refused without waiting for a writer."""
    file = open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        file.close()
        raise OSError(errno.EINVAL, "not a regular file")
    return file, status


def cause(error: OSError) -> str:
    """An error's words, to follow a colon."""
    words = error.strerror or str(error)
    return words[:1].lower() + words[1:] if words[1:2].islower() else words
