"""Naming objects on S3, and getting a client for their bucket. Importing this loads no S3 library."""

import functools
import os
import re
import threading
from typing import TYPE_CHECKING

from regionmatch.index.errors import UsageError

if TYPE_CHECKING:
    from regionmatch.index.io.client import S3Client

_locks: dict[int, threading.Lock] = {}  # By process, since a fork may copy one that is held.


def split(url: str) -> tuple[str, str]:
    """The bucket and the path of an `s3://` URL. As in the AWS tools, `%`, `#` and `?` stand for themselves."""
    name, _, path = url.removeprefix("s3://").partition("/")
    return name, path


def bucket(name: str) -> "S3Client":
    """The client for a bucket. Raises `UsageError` if its name or the AWS settings cannot be used."""
    process, variables = os.getpid(), tuple((key, os.environ[key]) for key in os.environ if key.startswith("AWS_"))
    with _locks.setdefault(process, threading.Lock()):
        return _bucket(name, variables, process)


@functools.lru_cache(maxsize=64)
def _bucket(name: str, variables: tuple[tuple[str, str], ...], process: int) -> "S3Client":
    """Each process has its own client, since two that shared a connection would read each other's answers."""
    from regionmatch.index.io.client import S3Client

    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise UsageError("that is not a bucket's name; write s3://BUCKET/PREFIX, and keep credentials in AWS settings")
    return S3Client(name)
