"""Reading a bucket through boto3, where obstore cannot: in a forked process, and for keys that it refuses."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

from botocore.exceptions import BotoCoreError, ClientError

_ERRORS = {403: PermissionError, 404: FileNotFoundError}


@contextmanager
def _as_obstore() -> Iterator[None]:
    """Raise what obstore would, with the service's code and status in the text."""
    try:
        yield
    except ClientError as error:
        status, code = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code", "")
        words = {403: "403 Forbidden", 404: "404 Not Found"}.get(status, status)
        named = f"<Code>{code}</Code>" if code.isalpha() else ""
        raise _ERRORS.get(status, OSError)(f"status code: {words}: {named}") from error
    except BotoCoreError as error:
        raise OSError(f"HTTP error: {error.__context__ or error}") from error


def _meta(path: str, size: int, answer: Mapping[str, Any]) -> dict[str, Any]:
    return {"path": path, "size": size, "e_tag": answer["ETag"], "last_modified": answer["LastModified"]}


class _Answer(NamedTuple):
    meta: dict[str, Any]
    body: Any

    def bytes(self) -> Any:
        with _as_obstore(), self.body:
            return self.body.read()


class BotoBucket:
    """The reads of obstore's `S3Store`, with its arguments, results and errors."""

    def __init__(self, client: Any, name: str) -> None:
        self._client, self._name = client, name

    def get(self, path: str, options: Mapping[str, tuple[int, int]] | None = None) -> _Answer:
        part = {"Range": f"bytes={options['range'][0]}-{options['range'][1] - 1}"} if options else {}
        with _as_obstore():
            answer = self._client.get_object(Bucket=self._name, Key=path, **part)
        size = int(answer.get("ContentRange", "").rpartition("/")[2] or answer["ContentLength"])
        return _Answer(_meta(path, size, answer), answer["Body"])

    def head(self, path: str) -> dict[str, Any]:
        with _as_obstore():
            answer = self._client.head_object(Bucket=self._name, Key=path)
        return _meta(path, answer["ContentLength"], answer)

    def _pages(self, folder: str | None, **more: str) -> Iterator[dict[str, Any]]:
        prefix = folder.removesuffix("/") + "/" if folder else ""
        with _as_obstore():
            for page in self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._name, Prefix=prefix, **more
            ):
                yield {
                    "objects": [_meta(item["Key"], item["Size"], item) for item in page.get("Contents", ())],
                    "common_prefixes": [item["Prefix"][:-1] for item in page.get("CommonPrefixes", ())],
                }

    def list(self, folder: str | None, chunk_size: int) -> Iterator[Any]:
        return (page["objects"] for page in self._pages(folder))

    def list_with_delimiter(self, folder: str) -> dict[str, Any]:
        pages = tuple(self._pages(folder, Delimiter="/"))
        return {kind: [item for page in pages for item in page[kind]] for kind in ("objects", "common_prefixes")}

    def put(self, *arguments: Any, **options: Any) -> NoReturn:
        raise OSError('a fork of a process that has used S3 can only read it; start processes with "spawn"')

    delete = put
