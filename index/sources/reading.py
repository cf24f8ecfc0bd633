"""Fetching the bytes of images."""

import os
import stat
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from regionmatch.index.errors import Error, ImageError, ReadError
from regionmatch.index.limits import MAX_BYTES
from regionmatch.index.sources import objects
from regionmatch.index.sources.archives import archives_of
from regionmatch.index.sources.disk import cause, open_file
from regionmatch.index.sources.entries import Entries, time_stamp
from regionmatch.index.sources.locations import Roots, is_s3, locate, normalise
from regionmatch.index.sources.lookup import look_up

AHEAD_BYTES = 64 * 2**20  # fetched from S3 and not yet used, unless one image is larger
AHEAD_REQUESTS = 4 * objects.REQUESTS
GAP_BYTES = 256 * 2**10  # Members this close are fetched together with what lies between them.


@dataclass
class _Request:
    """One file, or the bytes `start:end` of an archive with the (position, size) of each member wanted from them."""

    place: str
    stamp: int
    start: int
    end: int
    members: list[tuple[int, int]]


def read_many(entries: Entries, roots: Roots = ()) -> Iterator[bytes | Error]:
    """The bytes of each entry in turn, or else a `ReadError`, or an `ImageError` if it is past the limit."""
    ahead: deque[tuple[Future[list[bytes | Error]], int]] = deque()
    held = 0
    pool = ThreadPoolExecutor(objects.REQUESTS)
    try:
        for request in _requests(entries, roots):
            remote, size = is_s3(request.place), request.end - request.start
            while ahead and (not remote or held + size > AHEAD_BYTES or len(ahead) >= AHEAD_REQUESTS):
                held -= ahead[0][1]
                yield from ahead.popleft()[0].result()
            if remote:
                ahead.append((pool.submit(_serve, request), size))
                held += size
            else:
                yield from _serve(request)
        while ahead:
            yield from ahead.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _requests(entries: Entries, roots: Roots) -> Iterator[_Request]:
    last = None
    columns = entries.keys, entries.sizes.tolist(), entries.stamps.tolist(), entries.positions.tolist()
    for key, size, stamp, position in zip(*columns, strict=True):
        place, end = locate(key, roots), position + size
        if (
            last
            and last.members
            and position >= 0
            and stamp == last.stamp
            and last.start - GAP_BYTES <= end
            and position <= last.end + GAP_BYTES
            and max(end, last.end) - min(position, last.start) <= objects.BLOCK_BYTES
            and archives_of(place) == archives_of(last.place)
        ):
            last.start, last.end = min(position, last.start), max(end, last.end)
            last.members.append((position, size))
            continue
        if last:
            yield last
        last = _Request(place, stamp, position, end, [(position, size)] if position >= 0 else [])
    if last:
        yield last


def _serve(request: _Request) -> list[bytes | Error]:
    try:
        if request.end - request.start > MAX_BYTES:
            return [_too_large(MAX_BYTES)]
        if not request.members:
            data = _fetch(request.place, MAX_BYTES)[0]
            return [_too_large(MAX_BYTES) if data is None else data]
        data = _span(request)
        return [data[position - request.start : position - request.start + size] for position, size in request.members]
    except OSError as error:
        return [ReadError(cause(error))] * max(1, len(request.members))


def _span(request: _Request) -> bytes:
    """A part of an archive, which must be as it was listed: in another, the members lie elsewhere."""
    size = request.end - request.start
    failure = OSError("the archive changed after it was listed")
    for archive in archives_of(request.place):
        try:
            data, stamp = _fetch(archive, size, request.start) if size else (b"", request.stamp)
        except (IsADirectoryError, FileNotFoundError, NotADirectoryError, PermissionError) as error:
            failure = error
            continue
        if data is None or stamp != request.stamp or len(data) != size:
            raise OSError("the archive changed after it was listed")
        return data
    raise failure


def _fetch(place: str, limit: int, start: int | None = None) -> tuple[bytes | None, int]:
    """As `objects.fetch`, on S3 or on disk."""
    if is_s3(place):
        return objects.fetch(place, limit, start)
    file, status = open_file(place)
    with file:
        stamp = time_stamp(status.st_mtime_ns)
        if start is not None:
            return os.pread(file.fileno(), limit, start), stamp
        return file.read() if status.st_size <= limit else None, stamp


def _too_large(limit: int, name: str = "the file") -> ImageError:
    return ImageError(f"{name} is larger than the limit of {limit / 2**30:g} GiB")


def read_location(text: str | os.PathLike, roots: Roots = (), limit: int = MAX_BYTES) -> bytes:
    """The bytes of a path, an `s3://` URL, an `ARCHIVE/member`, or a pipe such as `/dev/stdin`."""
    name = os.fsdecode(text)
    try:
        if _is_pipe(name):
            # Opened without waiting, a pipe that nothing writes to reads as empty.
            with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
                os.set_blocking(pipe.fileno(), True)
                data: bytes | None = pipe.read(limit + 1)
        elif archives_of(key := normalise(name, roots)) and (row := look_up([key], roots).get(key)) and row[3] >= 0:
            data = _span(next(_requests(Entries.of([row]), roots))) if row[1] <= limit else None
        else:
            data = _fetch(locate(key, roots), limit)[0]
    except OSError as error:
        raise ReadError(f"cannot read {name}: {cause(error)}") from error
    if data is None or len(data) > limit:
        raise _too_large(limit, name)
    return data


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)
