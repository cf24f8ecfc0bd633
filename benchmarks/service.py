"""The service under load: 32 clients on loopback, while versions are published and compacted.

    python -m benchmarks.service [SECONDS]

The rival is `search_many` on the same images and the same store. For the ratios the two take turns, first on a quiet
store and then beside the stream of `index` and `compact` runs. The clients' own time counts against the service.
"""

import asyncio
import itertools
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import uvloop

import regionmatch as rm
from benchmarks.measure import SETS, data_folder, labelled, print_ratio
from tests.support.serving import COMMAND, serving

CLIENTS = 32
PAUSE_SECONDS = 4  # between two runs of the publisher


class Tally:
    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self.versions: set[bytes] = set()
        self.latencies: list[float] = []


class Client(asyncio.Protocol):
    """Sends its next request as soon as it has a whole answer. Any HTTP library would cost as much as the search."""

    def __init__(self, requests: Iterator[bytes], tally: Tally, deadline: float) -> None:
        self.requests, self.tally, self.deadline = requests, tally, deadline
        self.ended = asyncio.get_running_loop().create_future()

    def connection_made(self, transport) -> None:
        self.transport = transport
        self.send()

    def send(self) -> None:
        self.answer, self.sent = b"", time.perf_counter()
        if self.sent < self.deadline:
            self.transport.write(next(self.requests))
        else:
            self.transport.close()

    def data_received(self, data: bytes) -> None:
        self.answer += data
        head, gap, body = self.answer.partition(b"\r\n\r\n")
        if gap and len(body) == int(re.search(rb"content-length: (\d+)", head)[1]):
            self.tally.latencies.append(time.perf_counter() - self.sent)
            version = re.search(rb'"version": ?(\d+)', body)
            whole = version and body.count(b'"distance"') == 10
            self.tally.statuses["ok" if whole else head[9:12].decode()] += 1
            self.tally.versions.update(version.groups() if version else ())
            self.send()

    def connection_lost(self, error: Exception | None) -> None:
        if self.sent < self.deadline:
            self.tally.statuses["cut off"] += 1
        self.ended.set_result(None)


async def load(port: int, images: list[bytes], seconds: float, tally: Tally) -> None:
    head = b"POST /api/search?k=10 HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    requests = itertools.cycle([head % len(image) + image for image in images])
    deadline, loop = time.perf_counter() + seconds, asyncio.get_running_loop()
    made = [
        loop.create_connection(lambda: Client(requests, tally, deadline), "127.0.0.1", port) for _ in range(CLIENTS)
    ]
    clients = await asyncio.gather(*made)
    await asyncio.wait_for(asyncio.gather(*(client.ended for _, client in clients)), seconds + 60)


def served_rate(server, images: list[bytes], seconds: float, tally: Tally) -> float:
    started, before = time.perf_counter(), tally.statuses["ok"]
    uvloop.run(load(server.base_url.port, images, seconds, tally))
    return (tally.statuses["ok"] - before) / (time.perf_counter() - started)


def rates_in_turn(server, store: Path, images: list[bytes], turns: int, tally: Tally) -> np.ndarray:
    """Searches a second, by `search_many` and by the service, which get equally long turns."""
    rates = []
    for _ in range(turns):
        with rm.open(store) as collection:
            collection.search_many(images[:20])
            started = time.perf_counter()
            collection.search_many(images)
            seconds = time.perf_counter() - started
        rates.append((len(images) / seconds, served_rate(server, images, seconds, tally)))
    return np.mean(rates, axis=0)


@contextmanager
def repeating(step, pause: float) -> Iterator[list]:
    """Do something again and again in a thread. The list holds its results."""
    stop, results = threading.Event(), []

    def repeat() -> None:
        while not stop.is_set():
            results.append(step())
            stop.wait(pause)

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield results
    finally:
        stop.set()
        thread.join()


def publisher(store: Path, folder: Path):
    """Each call adds twenty images and indexes them, or every third time compacts, deleting old files at once."""
    turns, photos = itertools.count(), itertools.cycle(labelled("caltech").paths)
    folder.mkdir()

    def step() -> int:
        turn, arguments = next(turns), ["index", str(folder)]
        if turn % 3 == 2:
            arguments = ["compact", "--grace-days", "0"]
        else:
            for number in range(20):
                (folder / f"{turn}-{number}.jpg").write_bytes(next(photos).read_bytes() + os.urandom(8))
        return subprocess.call([*COMMAND, *arguments, "--store", str(store)], stdout=subprocess.DEVNULL)

    return step


def main(seconds: float = 60) -> bool:
    images = [path.read_bytes() for path in labelled("wang").paths]
    turns = max(1, round(seconds / 10))
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        report = rm.build([data_folder() / name for name in SETS], store, progress=False)
        with serving(store) as server:
            tally, process = Tally(), psutil.Process(server.process.pid)
            quiet = rates_in_turn(server, store, images, turns, tally)
            with repeating(publisher(store, Path(folder, "new")), PAUSE_SECONDS) as runs:
                with repeating(lambda: process.memory_info().rss / 1e6, seconds / 60) as memory:
                    steady = served_rate(server, images, seconds, tally)
                versions = len(tally.versions)
                busy = rates_in_turn(server, store, images, 3 * turns, tally)

    failed = {status: count for status, count in tally.statuses.items() if status != "ok"}
    quarters = [float(np.median(part)) for part in np.array_split(memory, 4)]
    median, slow = np.percentile(tally.latencies, [50, 99]) * 1e3
    print(f"{report.images:,} images; {CLIENTS} clients for {seconds:g} s: {steady:.0f} a second, {versions} versions")
    print(f"{len(runs)} index and compact runs in all, of which {sum(map(bool, runs))} failed")
    print(f"{tally.statuses.total():,} requests; failed: {failed or 'none'}; median {median:.0f} ms, 99% {slow:.0f} ms")
    print("resident MB, by quarter:", ", ".join(f"{size:.0f}" for size in quarters))
    met = [
        print_ratio(f"{when}: {served:.0f} a second, search_many {own:.0f}", served / own, at_least=0.8)
        for when, (own, served) in (("quiet store", quiet), ("while publishing", busy))
    ]
    met.append(print_ratio("memory, last quarter to second", quarters[3] / quarters[1], at_most=1.05))
    return all(met) and not failed and versions > 1 and not any(runs)


if __name__ == "__main__":
    sys.exit(not main(*map(float, sys.argv[1:])))
