"""Objects on S3: listing and fetching them, whatever their keys hold. Every failure is an `OSError`."""

import errno
import io
from collections.abc import Iterable
from datetime import datetime
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

from regionmatch.index.errors import UsageError
from regionmatch.index.io import s3
from regionmatch.index.sources.entries import ListedFile, ListedImage, text_stamp

if TYPE_CHECKING:
    from regionmatch.index.io import S3Client

REQUESTS = 16  # in flight at once
BLOCK_BYTES = 4 * 2**20


def _client(name: str) -> "S3Client":
    try:
        return s3.bucket(name)
    except UsageError as error:  # One bad row of a list must fail alone.
        raise OSError(errno.EIO, str(error)) from None


def list_objects(url: str, most: int | None = None, after: str = "", upto: str = "") -> list[ListedFile]:
    """The objects below a prefix: all, or the first `most`. `after` and `upto` are URLs that limit their range."""
    name, path = s3.split(url)
    skip = len(f"s3://{name}/")
    found: Iterable[tuple[str, int, str, str]] = islice(_client(name).objects(path, after[skip:]), most)
    found = takewhile(lambda it: it[0] <= upto[skip:], found) if upto else found
    return [_entry(f"s3://{name}/{key}", size, tag, time) for key, size, tag, time in found]


def stat_object(url: str) -> ListedFile:
    name, path = s3.split(url)
    return _entry(url, *_client(name).head(path))


def _entry(url: str, size: int, tag: str, time: str) -> ListedFile:
    seconds = int(datetime.fromisoformat(time).timestamp()) if time else 0
    return url, size, text_stamp(tag), -1, 0, 0, 0, seconds


def fetch(url: str, limit: int, start: int | None = None) -> tuple[bytes | None, ListedImage]:
    """An object's bytes (None if more than `limit`) and its row. With `start`, the `limit` bytes from there."""
    name, path = s3.split(url)
    data, size, tag = _client(name).get(path, limit, start)
    return data, (url, size, text_stamp(tag), -1)


class ObjectFile(io.RawIOBase):
    """One version of an object as a seekable file. Each read is a request, so put a buffer over it."""

    def __init__(self, url: str, size: int, stamp: int) -> None:
        self.url, self.size, self.stamp, self.position = url, size, stamp, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        if (position := offset + (0, self.position, self.size)[whence]) < 0:
            raise OSError(errno.EINVAL, "it is cut off")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self.size - self.position)
        if count <= 0:
            return 0
        data, (_, _, stamp, _) = fetch(self.url, count, self.position)
        if data is None or stamp != self.stamp:
            raise OSError(errno.ESTALE, "it changed while it was read; run again")
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
