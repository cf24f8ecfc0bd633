"""Downloading many URLs at once, in order, within each host's share of connections and a bound on memory."""

import os
import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from typing import TYPE_CHECKING

import xxhash

from regionmatch.index.errors import Error, ReadError
from regionmatch.index.images import MAX_BYTES
from regionmatch.index.io import ALLOWANCE, WAITING, Allowance, Receipt, connection_limit, host_of, url_seconds
from regionmatch.index.sources.disk import too_large
from regionmatch.index.sources.entries import Downloaded, Entries

if TYPE_CHECKING:
    from regionmatch.index.io import Server

PATIENCE = 120  # The most seconds that a job waits for one URL when its server says to wait.
BRIEF_PATIENCE = 3  # The same for a single image, such as a preview.
AHEAD_URLS = 512  # So many, that one slow URL does not leave the other connections idle.
AHEAD_BYTES = 128 * 2**20  # The most that is held before it is used. The image that is wanted next may pass it.
THREADS = 64  # The most requests at once to all hosts, unless one host's share is larger.

_gates: dict[tuple[int, str, int], threading.Semaphore] = {}


class Download(bytes):
    """A URL's bytes, with the text of their `Receipt`."""

    receipt = ""

    @property
    def facts(self) -> Downloaded:
        return Downloaded(len(self), int.from_bytes(xxhash.xxh3_64_digest(self), signed=True), self.receipt)


class _Room:
    """Counts the bytes that downloads hold. When they are too many, all but the oldest download wait."""

    def __init__(self) -> None:
        self.ended = threading.Event()
        self._changed = threading.Condition()
        self._held: Counter[int] = Counter()
        self._total = self._oldest = 0

    def hold(self, number: int, size: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._total < AHEAD_BYTES or number == self._oldest or self.ended.is_set())
            self._held[number] += size
            self._total += size
        if self.ended.is_set():
            raise CancelledError

    def release_oldest(self) -> None:
        with self._changed:
            self._total -= self._held.pop(self._oldest, 0)
            self._oldest += 1
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.ended.set()
            self._changed.notify_all()


def _server(connections: int, seconds: float, patience: float, room: _Room) -> "Server":
    from regionmatch.index.io import Connections, Server

    return Server(Connections(2 * connections, seconds), patience, room.ended)  # A redirect needs a second one.


def _download(
    server: "Server", url: str, receipt: str, limit: int, room: _Room, number: int
) -> Download | Receipt | Error:
    """A URL's bytes, or only its receipt if the server says that the given one still holds."""
    from regionmatch.index.io import OversizeError, WebError

    try:
        data, new = server.get(url, Receipt.parse(receipt), limit, lambda size: room.hold(number, size))
        if data is None:
            return new
        download = Download(data)
    except OversizeError:
        return too_large(limit)
    except WebError as error:
        return ReadError(str(error))
    except MemoryError:
        return ReadError("there was not enough memory to download it")
    download.receipt = new.text
    return download


class _Lane:
    """The threads for one host, and how many of its URLs have been started and not yet used."""

    def __init__(self, share: int, server: "Server") -> None:
        self.share, self.server, self.open = share, server, 0
        self.pool = ThreadPoolExecutor(share)

    def close(self) -> None:
        self.pool.shutdown(wait=False, cancel_futures=True)
        self.server.connections.close()


def _download_all(entries: Entries, receipts: Mapping[str, str]) -> Iterator[Download | Receipt | Error]:
    allowance = ALLOWANCE.get() or Allowance({}, url_seconds())
    limit = connection_limit()
    most_threads = max(THREADS, *allowance.connections.values(), limit) + 1
    left = Counter(hosts := list(map(host_of, entries.keys)))
    room, lanes, threads = _Room(), dict[str, _Lane](), 0
    ahead: deque[Future[Download | Receipt | Error]] = deque()
    try:
        for used, host in enumerate(hosts):
            while (number := used + len(ahead)) < len(hosts) and len(ahead) < max(AHEAD_URLS, 4 * most_threads):
                if threads >= most_threads:
                    break
                key = entries.keys[number]
                if not (lane := lanes.get(hosts[number])):
                    share = allowance.connections.get(hosts[number], limit)
                    lane = lanes[hosts[number]] = _Lane(share, _server(share, allowance.seconds, PATIENCE, room))
                request = lane.server, entries.signed.get(key, key), receipts.get(key, ""), MAX_BYTES, room, number
                ahead.append(lane.pool.submit(_download, *request))
                threads += lane.open < lane.share
                lane.open += 1
            with WAITING.get()():
                result = ahead.popleft().result()
            room.release_oldest()
            lane = lanes[host]
            lane.open -= 1
            threads -= lane.open < lane.share
            left[host] -= 1
            if not left[host] or (not lane.open and len(lanes) > THREADS):
                lanes.pop(host).close()
            yield result
    finally:
        room.close()
        for lane in lanes.values():
            lane.close()


def download_many(entries: Entries) -> Iterator[Download | Error]:
    """Each URL's bytes, in order. One that cannot be fetched gives a `ReadError`, and one too large an `ImageError`."""
    return (result for result in _download_all(entries, {}) if not isinstance(result, Receipt))


def revalidate(entries: Entries) -> Iterator[Downloaded | Error]:
    """What each URL holds now. The entries say what it held, and no body is sent where their receipts still hold."""
    for at, result in enumerate(_download_all(entries, entries.receipts)):
        if isinstance(result, Receipt):
            yield Downloaded(int(entries.sizes[at]), int(entries.stamps[at]), result.text)
        else:
            yield result if isinstance(result, Error) else result.facts


def download(url: str, key: str, limit: int) -> Download | Error:
    """One URL's bytes. All the threads of this process share its host's limit on connections."""
    most, room = connection_limit(), _Room()
    server = _server(1, url_seconds(), BRIEF_PATIENCE, room)
    gate = _gates.setdefault((os.getpid(), host_of(key), most), threading.Semaphore(most))
    with WAITING.get()(), gate, closing(server.connections):
        result = _download(server, url, "", limit, room, 0)
    assert not isinstance(result, Receipt)
    return result
