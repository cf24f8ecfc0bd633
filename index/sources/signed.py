"""Fetching a stored URL again. A store holds no secret, so a signed URL is looked up in the list that named it."""

import functools
import os
import threading
from collections.abc import Mapping, Sequence

from regionmatch.index.errors import Error, ReadError
from regionmatch.index.sources.disk import cause
from regionmatch.index.sources.downloads import download
from regionmatch.index.sources.entries import ListedFile
from regionmatch.index.sources.lists import read_list
from regionmatch.index.sources.locations import Roots
from regionmatch.index.sources.lookup import stat_key
from regionmatch.index.sources.rules import Rules

_locks: dict[int, threading.Lock] = {}  # By process, since a fork may copy one that is held.


@functools.lru_cache(maxsize=8)
def _signed_urls(source: ListedFile, roots: Roots) -> Mapping[str, str] | str:
    """A list's signed URLs by key, or why it cannot be read. It is parsed once for each version of its file."""
    try:
        return read_list(Rules(source[0], (), roots, ""), strict=False).signed
    except Error as error:
        if isinstance(error.__cause__, ReadError):  # The next try may succeed.
            raise
        return str(error)


def _current(source: str, roots: Roots) -> Mapping[str, str] | str:
    try:
        version = stat_key(source, roots)
        with _locks.setdefault(os.getpid(), threading.Lock()):
            return _signed_urls(version, roots)
    except (OSError, Error) as error:
        return cause(error) if isinstance(error, OSError) else str(error)


def whole_urls(images: Sequence[tuple[str, str]], roots: Roots) -> list[str | ReadError]:
    """Each image's URL with its secret. An image is a key, and its list if it was signed, or else ""."""
    lists = {source: _current(source, roots) for source in {source for _, source in images} if source}

    def whole(key: str, source: str) -> str | ReadError:
        kept = f"its signature or login is kept only in the list {source}"
        if isinstance(signed := lists[source], str):
            return ReadError(f"{kept}, which cannot be read: {signed}")
        return signed.get(key) or ReadError(f"{kept}, which no longer has it; index the list again")

    return [whole(key, source) if source else key for key, source in images]


def read_url(key: str, source: str, roots: Roots, limit: int) -> bytes:
    """A stored URL's bytes. Raises `ReadError`, or `ImageError` if there are more than `limit`. See `whole_urls`."""
    [url] = whole_urls([(key, source)], roots)
    data = url if isinstance(url, Error) else download(url, key, limit)
    if isinstance(data, Error):
        raise type(data)(f"cannot read {key}: ", data)
    return data
