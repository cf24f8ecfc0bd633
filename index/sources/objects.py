"""Objects on S3: listing and fetching them, whatever their keys hold. Every failure is an `OSError`."""

import contextlib
import errno
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from regionmatch.index.io import s3
from regionmatch.index.sources.entries import Row, text_stamp

REQUESTS = 16  # in flight at once
BLOCK_BYTES = 4 * 2**20

# S3 allows these in a key. obstore refuses them, and stops a listing at the first, so boto3 serves such keys.
_ODD = re.compile(r"(?:^|/)\.{0,2}/|[\x00-\x1f\x7f]")


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # obstore's own errors, and the built-in ones that it raises
        code = errno.EIO
        if isinstance(error, FileNotFoundError):
            code = errno.ENOENT
        elif "403 Forbidden" in str(error):
            code = errno.EACCES
        raise OSError(code, s3.reason(error)) from error


def _client(url: str) -> tuple[Any, str]:
    name, path = s3.split(url)
    return s3.bucket(name, any_key=bool(_ODD.search(path))), path


def _row(url: str, meta: Any) -> Row:
    return url, meta["size"], text_stamp(meta["e_tag"]), -1


def list_objects(url: str, most: int | None = None) -> list[Row]:
    """The objects below a prefix: all, or the first `most`."""
    name, path = s3.split(url)

    def listed(any_key: bool) -> list[Row]:
        items = chain.from_iterable(s3.bucket(name, any_key=any_key).list(path or None, chunk_size=1000))
        return [_row(f"s3://{name}/{item['path']}", item) for item in islice(items, most)]

    with _failures():
        try:
            return listed(any_key=False)
        except Exception as error:
            if not re.search("InvalidPath|EmptySegment|BadSegment|Could not parse path", f"{error!r}"):
                raise
        return listed(any_key=True)


def stat_object(url: str) -> Row:
    with _failures():
        client, path = _client(url)
        return _row(url, client.head(path))


def fetch(url: str, limit: int, start: int | None = None) -> tuple[bytes | None, Row]:
    """An object's bytes (None if more than `limit`) and its row. From `start`, they are the next `limit`."""
    with _failures():
        client, path = _client(url)
        result = client.get(path, options={} if start is None else {"range": (start, start + limit)})
        row = _row(url, result.meta)
        return bytes(result.bytes()) if start is not None or row[1] <= limit else None, row


class ObjectFile(io.RawIOBase):
    """One version of an object as a seekable file. Each read is a request, so put a buffer over it."""

    def __init__(self, url: str, size: int, stamp: int) -> None:
        self.url, self.size, self.stamp, self.position = url, size, stamp, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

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
