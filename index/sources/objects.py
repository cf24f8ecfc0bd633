"""Objects on S3: listing and fetching them, whatever their keys hold. Every failure is an `OSError`."""

import contextlib
import errno
import functools
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from regionmatch.index import s3
from regionmatch.index.sources.entries import Row, text_stamp

REQUESTS = 16  # in flight at once
BLOCK_BYTES = 4 * 2**20

# S3 allows these in a key. obstore refuses them, and stops a listing at the first, so boto3 serves such keys.
_ODD = re.compile(r"(?:^|/)\.{0,2}/|[\x00-\x1f\x7f]")


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # obstore's errors, botocore's and the built-in ones that obstore raises
        code = errno.EIO
        if isinstance(error, FileNotFoundError) or re.search(r"\((NoSuchKey|404)\)", str(error)):
            code = errno.ENOENT
        elif re.search(r"403 Forbidden|\((AccessDenied|403)\)", str(error)):
            code = errno.EACCES
        raise OSError(code, s3.reason(error)) from error


@functools.lru_cache(maxsize=4)
def _boto3(endpoint: str | None, region: str | None) -> Any:
    import boto3
    from botocore.config import Config

    limits = Config(connect_timeout=s3.CONNECT_SECONDS, read_timeout=s3.SILENCE_SECONDS, retries={"max_attempts": 1})
    return boto3.Session().client("s3", endpoint_url=endpoint, region_name=region, config=limits)


def _odd_client(name: str) -> Any:
    config = s3.bucket(name).config
    return _boto3(config.get("endpoint"), config.get("region"))


def list_objects(url: str, most: int | None = None) -> list[Row]:
    """The objects below a prefix: all, or the first `most`."""
    name, path = s3.split(url)
    with _failures():
        try:
            items = (item for page in s3.bucket(name).list(path or None, chunk_size=1000) for item in page)
            rows = ((f"s3://{name}/{item['path']}", item["size"], text_stamp(item["e_tag"]), -1) for item in items)
            return list(islice(rows, most))
        except Exception as error:
            if not re.search("InvalidPath|EmptySegment|BadSegment|Could not parse path", f"{error!r}"):
                raise
        pages = _odd_client(name).get_paginator("list_objects_v2").paginate(Bucket=name, Prefix=path and path + "/")
        found = islice((item for page in pages for item in page.get("Contents", ())), most)
        return [(f"s3://{name}/{item['Key']}", item["Size"], text_stamp(item["ETag"]), -1) for item in found]


def stat_object(url: str) -> Row:
    name, path = s3.split(url)
    with _failures():
        if _ODD.search(path):
            head = _odd_client(name).head_object(Bucket=name, Key=path)
            return url, head["ContentLength"], text_stamp(head["ETag"]), -1
        meta = s3.bucket(name).head(path)
        return url, meta["size"], text_stamp(meta["e_tag"]), -1


def fetch(url: str, limit: int, start: int | None = None) -> tuple[bytes | None, Row]:
    """An object's bytes (None if more than `limit`) and its row. From `start`, they are the next `limit`."""
    name, path = s3.split(url)
    with _failures():
        if _ODD.search(path):
            part = {} if start is None else {"Range": f"bytes={start}-{start + limit - 1}"}
            answer = _odd_client(name).get_object(Bucket=name, Key=path, **part)
            size = int(answer.get("ContentRange", "").rpartition("/")[2] or answer["ContentLength"])
            with answer["Body"] as body:
                data = body.read() if answer["ContentLength"] <= limit else None
            return data, (url, size, text_stamp(answer["ETag"]), -1)
        result = s3.bucket(name).get(path, options={} if start is None else {"range": (start, start + limit)})
        meta = result.meta
        data = bytes(result.bytes()) if start is not None or meta["size"] <= limit else None
        return data, (url, meta["size"], text_stamp(meta["e_tag"]), -1)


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
