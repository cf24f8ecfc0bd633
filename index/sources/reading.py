"""Fetching the bytes of images."""

import errno
import os
import stat
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from regionmatch.index.errors import Error, ReadError, SourceError
from regionmatch.index.images import MAX_BYTES
from regionmatch.index.io import s3
from regionmatch.index.sources import objects, tar, zips
from regionmatch.index.sources.archives import archives_of, is_zip, member_stamp, members
from regionmatch.index.sources.disk import cause, read_file, read_soon, too_large
from regionmatch.index.sources.downloads import download_many
from regionmatch.index.sources.entries import Entries, ListedImage
from regionmatch.index.sources.locations import Roots, is_s3, locate, normalise, not_utf8
from regionmatch.index.sources.lookup import look_up, stat_key

AHEAD_FILES = 8
AHEAD_BYTES = 64 * 2**20  # the most that is fetched from S3 before it is used; one larger image may pass it
AHEAD_REQUESTS = 4 * objects.REQUESTS
GAP_BYTES = 256 * 2**10  # Members this close are fetched together with what lies between them.
OUTAGE = 2 * objects.REQUESTS  # After this many failures in a row, a bucket is taken to be down.

_CHANGED = "the archive changed after it was listed"


@dataclass
class _Request:
    """One file, or the bytes `start:end` of an archive with the members wanted from them.

    `unpacked` is the size of those members in all.
    """

    place: str
    start: int
    end: int
    members: list[ListedImage]
    unpacked: int = 0

    @property
    def size(self) -> int:
        return max(self.end - self.start, self.unpacked)


def read_many(entries: Entries, roots: Roots = ()) -> Iterator[bytes | Error]:
    """Each entry's bytes, in order. One that cannot be read gives a `ReadError`, and one too large an `ImageError`.

    A URL's bytes are a `Download`.
    """
    if not (web := entries.web).any():
        return _read_files(entries, roots)
    files, downloads = _read_files(entries.take(~web), roots), download_many(entries.take(web))
    return (next(downloads if is_url else files) for is_url in web.tolist())


def _read_files(entries: Entries, roots: Roots) -> Iterator[bytes | Error]:
    ahead: deque[tuple[Future[list[bytes | Error]], int]] = deque()
    held = 0
    pool, serve = ThreadPoolExecutor(objects.REQUESTS), _Reader().serve
    try:
        for request in _announced(_requests(entries, roots)):
            remote, size = is_s3(request.place), request.size
            while ahead and (not remote or held + size > AHEAD_BYTES or len(ahead) >= AHEAD_REQUESTS):
                held -= ahead[0][1]
                yield from ahead.popleft()[0].result()
            if remote:
                ahead.append((pool.submit(serve, request), size))
                held += size
            else:
                yield from serve(request)
        while ahead:
            yield from ahead.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _announced(requests: Iterator[_Request]) -> Iterator[_Request]:
    """Pass the requests on, and ask the disk for each file a few requests early, so that it reads in the background."""
    told: deque[_Request] = deque()
    for request in requests:
        if not request.members and not is_s3(request.place):
            read_soon(request.place, min(request.end, AHEAD_BYTES // AHEAD_FILES))
        told.append(request)
        if len(told) > AHEAD_FILES:
            yield told.popleft()
    yield from told


def _requests(entries: Entries, roots: Roots) -> Iterator[_Request]:
    """One request for each file, and one for each run of members that lie close together in an archive."""
    last, in_zip = None, cache(_in_zip)
    columns = entries.keys, entries.sizes.tolist(), entries.stamps.tolist(), entries.positions.tolist()
    for key, size, stamp, position in zip(*columns, strict=True):
        place, start, end = locate(key, roots), position - tar.BLOCK, position + size
        if position >= 0 and in_zip(place[: place.rfind("/") + 1]):
            start, end = position, position + zips.likely_span(stamp)
        if (
            last
            and last.members
            and position >= 0
            and last.start - GAP_BYTES <= end
            and start <= last.end + GAP_BYTES
            and max(end, last.end) - min(start, last.start) <= objects.BLOCK_BYTES
            and last.unpacked + size <= 2 * objects.BLOCK_BYTES
            and archives_of(place) == archives_of(last.place)
        ):
            last.start, last.end = min(start, last.start), max(end, last.end)
            last.members.append((place, size, stamp, position))
            last.unpacked += size
            continue
        if last:
            yield last
        member = place, size, stamp, position
        last = _Request(place, start, end, [member], size) if position >= 0 else _Request(place, 0, size, [])
    if last:
        yield last


def _in_zip(folder: str) -> bool:
    """Whether the members in a folder are a zip's. In `a.tar/b.zip/`, that depends on which of the two is a file."""
    archives = archives_of(folder)
    if len(set(map(is_zip, archives))) > 1:
        for archive in archives:
            with suppress(OSError):
                _fetch(archive, 1, 0)
                return is_zip(archive)
    return any(map(is_zip, archives))


class _Reader:
    """Serves requests, and stops asking a bucket that is down: each request to it would wait out all its retries."""

    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()
        self._causes: dict[str, str] = {}

    def serve(self, request: _Request) -> list[bytes | Error]:
        bucket = s3.split(request.place)[0]  # "" on disk
        count = max(1, len(request.members))
        if request.size > MAX_BYTES:
            return [too_large(MAX_BYTES)]
        if self._failures[bucket] >= OUTAGE:
            return [ReadError(self._causes[bucket])] * count
        try:
            if request.members:
                results = _members(request)
            elif request.end < 0 and is_zip(request.place):
                results = [_why_unlisted(request.place)]
            else:
                data = _fetch(request.place, MAX_BYTES)[0]
                results = [too_large(MAX_BYTES) if data is None else data]
        except OSError as error:
            if bucket and error.errno == errno.EIO:
                self._causes[bucket] = cause(error)
                self._failures[bucket] += 1
            misspelt = isinstance(error, FileNotFoundError) and not_utf8(request.place)
            return [ReadError(cause(error) + "; if a list names it, save that as CSV UTF-8" * misspelt)] * count
        self._failures[bucket] = 0
        return results


def _why_unlisted(archive: str) -> Error:
    """Why a zip was listed in place of its members."""
    try:
        members(stat_key(archive, ())[:4], ())
    except SourceError as error:
        return ReadError(error)
    return ReadError(_CHANGED)


def _members(request: _Request) -> list[bytes | Error]:
    """Fetch a span of an archive, and cut the wanted members out of it."""
    failure = OSError(_CHANGED)
    for archive in archives_of(request.place):
        try:
            span, row = _fetch(archive, request.end - request.start, request.start)
            break
        except (IsADirectoryError, FileNotFoundError, NotADirectoryError, PermissionError) as error:
            failure = error
    else:
        raise failure
    span, now = span or b"", member_stamp(row)
    if is_zip(archive):
        return [_unzipped(archive, memoryview(span)[it[3] - request.start :], it) for it in request.members]
    results: list[bytes | Error] = []
    for place, size, stamp, position in request.members:
        at = position - request.start
        header, body = span[at - tar.BLOCK : at], span[at : at + size]
        name = None if stamp == now else place[len(archive) + 1 :]
        results.append(_member(header, body, name) if len(body) == size else ReadError(_CHANGED))
    return results


def _unzipped(archive: str, span: memoryview, member: ListedImage) -> bytes | Error:
    """A zip member's bytes. `span` starts at its header."""
    _, size, stamp, position = member
    try:
        if (length := zips.span(span, stamp)) > len(span):
            span = memoryview(_fetch(archive, length, position)[0] or b"")
        return zips.unpack(span, size, stamp)
    except ValueError as error:
        return ReadError(str(error))


def _member(header: bytes, body: bytes, name: str | None) -> bytes | Error:
    """A member's bytes. Give its `name` if the archive is not the listed one, as with a copy: the header must agree."""
    if not tar.is_sparse(header):
        return body if name is None or tar.announces(header, name, len(body)) else ReadError(_CHANGED)
    try:
        found, data = tar.expand(header + body, MAX_BYTES)
    except ValueError as error:
        return ReadError(_CHANGED if name else f"its map of holes is damaged ({error})")
    if name not in (None, found):
        return ReadError(_CHANGED)
    return too_large(MAX_BYTES) if data is None else data


def _fetch(place: str, limit: int, start: int | None = None) -> tuple[bytes | None, ListedImage]:
    """A file's bytes, or None if it has more than `limit`, and its row. With `start`, the `limit` bytes from there."""
    return (objects.fetch if is_s3(place) else read_file)(place, limit, start)


def read_location(text: str | os.PathLike, roots: Roots = (), limit: int = MAX_BYTES) -> bytes:
    """The bytes of a path, an `s3://` URL, an `ARCHIVE/member`, or a pipe such as `/dev/stdin`."""
    name = os.fsdecode(text)
    try:
        data = _read_location(name, roots, limit)
    except OSError as error:
        missing = isinstance(error, NotADirectoryError) and archives_of(name)
        raise ReadError(f"cannot read {name}: {'no such member' if missing else cause(error)}") from error
    if data is None or len(data) > limit:
        raise too_large(limit, name)
    return data


def _read_location(name: str, roots: Roots, limit: int) -> bytes | None:
    mode = os.stat(name).st_mode if os.path.exists(name) else 0
    if name == "/dev/stdin" and stat.S_ISSOCK(mode):  # Some programs give their children a socket, which has no path.
        with open(0, "rb", closefd=False) as stream:
            return stream.read(limit + 1)
    if stat.S_ISFIFO(mode):
        # Opened without waiting, a pipe that nothing writes to reads as empty.
        with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            os.set_blocking(pipe.fileno(), True)
            return pipe.read(limit + 1)
    if mode and not roots:
        return _fetch(name, limit)[0]
    key = normalise(name, roots)
    if archives_of(key) and (row := look_up([key], roots).get(key)) and row[3] >= 0:
        [result] = read_many(Entries.of([row]), roots)
        if isinstance(result, Error):
            raise type(result)(f"cannot read {name}: {result}")
        return result
    return _fetch(locate(key, roots), limit)[0]
