"""The requests that sources and stores make of one bucket. Every failure is an `OSError`."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import chain
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from botocore.exceptions import BotoCoreError

from regionmatch.index.errors import UsageError
from regionmatch.index.io import aws
from regionmatch.index.io.repeat import Repeater, note_route

_DELETES = 1000  # The most keys that S3 takes in one request.
_READS = 3


class Fetched(NamedTuple):
    """Some bytes of an object (None if there were too many), and the whole object's size and ETag."""

    data: bytes | None
    size: int
    tag: str


def _parse_objects(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    """Take the objects out of a page of a listing, and leave botocore the rest. Its own parser is far slower."""
    if response_dict["status_code"] != 200:
        return
    try:
        page = ElementTree.fromstring(response_dict["body"])
    except ElementTree.ParseError:
        page = ElementTree.Element("")
    space = page.tag[: page.tag.find("}") + 1]
    if page.tag != f"{space}ListBucketResult":  # Taking it for an empty listing would remove every image.
        raise aws.refusal("with something other than a listing")
    contents, key, size, tag, modified = (space + name for name in ("Contents", "Key", "Size", "ETag", "LastModified"))
    decode = unquote_plus if page.findtext(f"{space}EncodingType") == "url" else str
    customized_response_dict["Objects"] = [
        (decode(it.findtext(key, "")), int(it.findtext(size, "")), it.findtext(tag, ""), it.findtext(modified, ""))
        for it in page.findall(contents)
    ]
    page[:] = [item for item in page if item.tag != contents]
    response_dict["body"] = ElementTree.tostring(page)


class S3Client:
    """Threads may share one. boto3 finds the credentials and the bucket's region, and tries a failed request again."""

    def __init__(self, name: str) -> None:
        self.name, self._making = name, threading.Lock()
        self._clock: float | None = None  # The service's time, less `time.monotonic()`.
        try:
            self._session = aws.new_session()
            self.boto = self._client(aws.CONNECT_SECONDS)
        except (BotoCoreError, ValueError) as error:
            raise UsageError(f"cannot use s3://{name}: {aws.reason(error)}") from None
        # With a wildcard this runs before the handlers of botocore, one of which would parse the whole page again.
        self.boto.meta.events.register("before-parse.*.ListObjectsV2", _parse_objects)
        self.boto.meta.events.register("after-call.s3.GetObject", note_route)
        self._repeater = Repeater(None if aws.is_unsigned() else self._session, aws.authorities(self._session))

    @cached_property
    def _writer(self) -> Any:
        """urllib3 sends each block of a body under the timeout for connecting, so uploads need a longer one."""
        return self._client(aws.SILENCE_SECONDS)

    def _client(self, connect_seconds: float) -> Any:
        with self._making:  # A session is not safe for threads.
            client = aws.new_client(self._session, connect_seconds)
        for operation in "ListObjectsV2", "PutObject":  # No cache answers these, so their time is fresh.
            client.meta.events.register(f"after-call.s3.{operation}", self._note_time)
        return client

    def _note_time(self, http_response: Any, **_: Any) -> None:
        if now := aws.service_time(http_response.headers):
            self._clock = now + 0.5 - time.monotonic()

    def now(self) -> float:
        """The time by the service's clock, or by this machine's before the first listing."""
        return time.time() if self._clock is None else self._clock + time.monotonic()

    def get(self, key: str, limit: float = float("inf"), start: int | None = None) -> Fetched:
        """A whole object unless it has more than `limit` bytes, or else the `limit` bytes from `start`."""
        part = {} if start is None else {"Range": f"bytes={start}-{start + int(limit) - 1}"}
        with aws.failures():
            data, headers = self._repeater.get(key, part, limit) or self._get(key, part, limit)
        size = headers.get("content-range", "").rpartition("/")[2] or headers.get("content-length") or len(data or b"")
        return Fetched(data, int(size), headers.get("etag", ""))

    def _get(self, key: str, part: dict[str, str], limit: float, tries: int = _READS) -> tuple[bytes | None, Any]:
        answer = self.boto.get_object(Bucket=self.name, Key=key, **part)
        self._repeater.learn(key, answer)
        try:
            with closing(answer["Body"]) as body:
                data = body.read() if answer.get("ContentLength", 0) <= limit else None
        except BotoCoreError:  # boto3's own retries end once the headers have come.
            if tries == 1:
                raise
            return self._get(key, part, limit, tries - 1)
        return data, answer["ResponseMetadata"]["HTTPHeaders"]

    def head(self, key: str) -> tuple[int, str, str]:
        """An object's size, ETag and ISO time."""
        with aws.failures():
            answer = self.boto.head_object(Bucket=self.name, Key=key)
        modified = answer.get("LastModified")
        return answer["ContentLength"], answer["ETag"], modified.isoformat() if modified else ""

    def _pages(self, folder: str, **more: str) -> Iterator[dict[str, Any]]:
        with aws.failures():
            paginator = self.boto.get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self.name, Prefix=folder and folder.removesuffix("/") + "/", **more)

    def objects(self, folder: str, after: str = "") -> Iterator[tuple[str, int, str, str]]:
        """The key, size, ETag and ISO time of each object below a folder that sorts after `after`."""
        pages = self._pages(folder, **({"StartAfter": after} if after else {}))
        return chain.from_iterable(page["Objects"] for page in pages)

    def children(self, folder: str, after: str = "") -> Iterator[str]:
        """The keys directly in a folder, and those of its folders, which end in a slash. All sort after `after`."""
        for page in self._pages(folder, Delimiter="/", **({"StartAfter": after} if after else {})):
            yield from (item["Prefix"] for item in page.get("CommonPrefixes", ()))
            yield from (key for key, *_ in page["Objects"])

    def put(self, key: str, data: bytes | BinaryIO, only_new: bool = False) -> None:
        """With `only_new`, raises `FileExistsError` if the key exists or another writer is creating it."""
        with aws.failures():
            self._writer.put_object(Bucket=self.name, Key=key, Body=data, **({"IfNoneMatch": "*"} if only_new else {}))

    def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _DELETES):
            batch = {"Objects": [{"Key": key} for key in keys[start : start + _DELETES]], "Quiet": True}
            with aws.failures():
                answer = self._writer.delete_objects(Bucket=self.name, Delete=batch)
            for error in answer.get("Errors", ()):
                if error["Code"] != "NoSuchKey":
                    raise aws.refusal(error["Code"])
