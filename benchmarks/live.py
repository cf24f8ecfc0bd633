"""Live changes to a store of 100,000 images: python -m benchmarks.live [ROW...] [--store STORE]

service    how soon an upload is searchable, and the rate of 16 clients beside searches
jobs       `index` and `compact` beside 16 clients
age        publishes 10,000 versions, one change each, in a copy of the store. The copy is kept for the next row
aged       opening and searching that copy against the original, and the recall for its uploads
kills      `kill -9` of busy writers, on disk and on MinIO
sequences  random operations against a dictionary, on disk and on MinIO

`python -m benchmarks quick indexing` makes the store. The clients' own time counts against the service.
"""

import argparse
import asyncio
import gc
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import uvloop
from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test

import regionmatch as rm
from benchmarks.derived import split
from benchmarks.measure import SHARE, data_folder, labelled, print_ratio
from benchmarks.timing import REGIONMATCH
from regionmatch.index.runtime.cache import cache_folder
from tests.support import minio
from tests.support.serving import serving
from tests.support.uploading import Uploading

TOKEN = "made-up-token-for-a-benchmark"
CLIENTS, SEARCHERS = 16, 2
SECONDS = "{:8.3f}s"
AGED = cache_folder("benchmarks") / "aged"

Ask = Callable[[str, str, bytes], Awaitable[dict]]


def copied(store: Path, folder: Path) -> Path:
    """A store's files never change, so a copy can link to them."""
    subprocess.run(
        ["cp", "-al" if store.stat().st_dev == folder.stat().st_dev else "-a", store, folder / "store"], check=True
    )
    return folder / "store"


async def connect(port: int) -> Ask:
    """A bare client. Any HTTP library would cost as much as the request."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(method: str, path: str, body: bytes) -> dict:
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        answer = await reader.readuntil(b"\r\n\r\n")
        content = await reader.readexactly(int(re.search(rb"content-length: (\d+)", answer)[1]))
        assert answer[9:12] == b"200", content
        return json.loads(content)

    return ask


class Load:
    """Clients that upload photos of 384×256 pixels, or search for others, each as fast as it is answered."""

    def __init__(self, port: int) -> None:
        self.port, self.ids, self.acknowledged = port, itertools.count(), {}
        self.photos = itertools.cycle([path.read_bytes() for path in labelled("wang").paths])
        self.queries = itertools.cycle([path.read_bytes() for path in split()[1][:200]])

    async def upload(self, ask: Ask, check: bool = False) -> None:
        id, photo = f"SKU-{next(self.ids)}", next(self.photos)
        self.acknowledged[id] = (await ask("PUT", f"/api/images/{id}", photo))["version"]
        if check:
            assert id in [hit.get("id") for hit in (await ask("POST", "/api/search?k=10", photo))["hits"]]

    async def search(self, ask: Ask) -> None:
        assert len((await ask("POST", "/api/search?k=10", next(self.queries)))["hits"]) == 10

    def run(self, works: list[Callable[[Ask], Awaitable[None]]], going: Callable[[], bool]) -> list[list[float]]:
        """Give each work a client, which repeats it. Return the seconds of each repetition."""

        async def client(work: Callable[[Ask], Awaitable[None]]) -> list[float]:
            ask, seconds = await connect(self.port), []
            while going():
                start = time.perf_counter()
                await work(ask)
                seconds.append(time.perf_counter() - start)
            return seconds

        async def clients() -> list[list[float]]:
            return await asyncio.gather(*map(client, works))

        return uvloop.run(clients())


def lasting(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def joined(lists: list[list[float]]) -> list[float]:
    return list(itertools.chain(*lists))


def spread(seconds: list[float]) -> str:
    return "median {:.0f} ms, 99% {:.0f} ms, most {:.0f} ms".format(*np.percentile(seconds, [50, 99, 100]) * 1e3)


@contextmanager
def served(original: Path) -> Iterator[tuple[Path, Load, psutil.Process]]:
    with tempfile.TemporaryDirectory() as folder:
        store = copied(original, Path(folder))
        with serving(store, "--uploads", f"{folder}/uploads", token=TOKEN) as server:
            yield store, (load := Load(server.base_url.port)), psutil.Process(server.process.pid)
            assert "cannot" not in server.log(), server.log()
        held = rm.open(store)
        assert all(id in held for id in load.acknowledged)


def service(store: Path, seconds: float = 20) -> None:
    with served(store) as (_, load, process):
        [alone] = load.run([lambda ask: load.upload(ask, check=True)], lasting(seconds / 8))
        print_ratio(f"an upload and a search that finds it: {spread(alone)}", max(alone), at_most=0.5, form=SECONDS)
        quiet = joined(load.run([load.search] * SEARCHERS, lasting(seconds / 8)))
        print(f"{SEARCHERS} clients search: {len(quiet) / seconds * 8:.0f} a second, {spread(quiet)}")
        first, start = max(load.acknowledged.values()), time.perf_counter()
        times = load.run([load.search] * SEARCHERS + [load.upload] * CLIENTS, lasting(seconds))
        searches, uploads, taken = joined(times[:SEARCHERS]), joined(times[SEARCHERS:]), time.perf_counter() - start
        print(f"and beside uploads: {len(searches) / taken:.0f} a second, {spread(searches)}")
        print_ratio(
            f"uploads a second, {CLIENTS} clients: {spread(uploads)}",
            len(uploads) / taken,
            at_least=100,
            form="{:8.0f} ",
        )
        versions = max(load.acknowledged.values()) - first
        print(f"{len(uploads) / versions:.1f} uploads to a version; {process.memory_info().rss / 1e6:.0f} MB resident")


def jobs(original: Path) -> None:
    with served(original) as (store, load, _):
        load.run([load.upload] * CLIENTS, lasting(2))
        for words in ["index", store.parent / "uploads", data_folder() / "coil"], ["compact", "--grace-days", "0"]:
            job = subprocess.Popen([REGIONMATCH, *words, "--store", store, "--json"], stdout=subprocess.PIPE)
            times = joined(load.run([load.upload] * CLIENTS, lambda job=job: job.poll() is None))
            report = json.loads(job.communicate()[0])
            assert (job.returncode, report.get("failed", [])) == (0, [])
            print(f"{words[0]}: {report['seconds']:.1f} s, beside {len(times):,} uploads: {spread(times)}")
        assert rm.verify(store, progress=False).ok
        assert len(rm.open(store).snapshot.under(str(store.parent / "uploads"))) == len(load.acknowledged)


def products() -> list[bytes]:
    with tarfile.open(data_folder() / "fashion/images.tar") as archive:
        return [archive.extractfile(member).read() for member in archive if member.isfile()]


def age(original: Path, versions: int = 10_000) -> None:
    """Shop photos, which are unlike the store's own images. A tenth of the changes replace one, and a tenth remove."""
    shutil.rmtree(AGED, ignore_errors=True)
    AGED.mkdir(parents=True)
    chance, ids, seconds, started = random.Random(0), [], [], time.process_time()
    with rm.writer(copied(original, AGED), uploads=AGED / "uploads") as writer:
        for number, photo in enumerate(products()[:versions]):
            start, attributes = time.perf_counter(), {"year": 2000 + number % 20, "kind": f"kind {number % 7}"}
            if number % 10 == 9:
                writer.remove(ids.pop(chance.randrange(len(ids))))
            elif number % 10 == 4:
                writer.add(photo, chance.choice(ids), attributes=attributes)
            else:
                ids.append(writer.add(photo, f"SKU-{number}", attributes=attributes).id)
            seconds.append(time.perf_counter() - start)
    processor = (time.process_time() - started) / versions
    print(f"{versions:,} versions: {spread(seconds)}; {processor * 1e3:.1f} ms of processor time each, with tidying")


def in_turn(rivals: list[Callable[[int], object]], rounds: int) -> np.ndarray:
    """Each rival's median processor seconds."""
    seconds = np.empty((rounds, len(rivals)))
    for turn, rival in np.ndindex(seconds.shape):
        gc.collect(0)
        start = time.process_time()
        rivals[rival](turn)
        seconds[turn, rival] = time.process_time() - start
    return np.median(seconds, axis=0)


def aged(original: Path) -> None:
    stores = [original, AGED / "store"]
    signatures = [rm.segment(path).signature for path in split()[1][:200]]

    def compare(what: str, rivals: list[Callable[[int], object]], rounds: int) -> None:
        fresh, old = in_turn(rivals, rounds)
        print_ratio(f"{what}: {old * 1e3:.2f} ms, against {fresh * 1e3:.2f} ms", old / fresh, at_most=1.5)

    compare("opening", [lambda _, store=store: rm.open(store) for store in stores], 100)
    compare(
        "opening and a first search", [lambda at, s=store: rm.open(s).search(signatures[at]) for store in stores], 40
    )
    opened = [rm.open(store, threads=1) for store in stores]
    manifest = opened[1].snapshot.manifest
    parts = f"{len(manifest.prefilter.parts)} index files and {manifest.uncovered} rows outside them"
    print(f"version {manifest.version:,}: {manifest.images:,} images in {len(manifest.shards)} shards; {parts}")
    compare("a search", [lambda at, it=it: it.search(signatures[at % 200]) for it in opened], 600)

    unseen = [rm.segment(photo).signature for photo in products()[-60:]]
    for name, queries in ("shop photos", unseen), ("other photos", signatures[:60]):
        exact, found = (opened[1].search_many(queries, exhaustive=exhaustive) for exhaustive in (True, False))
        recall = np.mean(
            np.array([[hit.distance for hit in hits] for hits in found]) <= [[it[-1].distance] for it in exact]
        )
        print_ratio(f"recall at 10, for {name} that it does not hold", float(recall), at_least=0.99, form=SHARE)


@contextmanager
def with_minio() -> Iterator[tuple[str, str]]:
    """A folder, and the endpoint of a server that the AWS variables lead to."""
    with tempfile.TemporaryDirectory() as top, minio.server(Path(top, "minio")) as endpoint:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(minio.variables(endpoint))
        yield top, endpoint


def kills(rounds: int) -> None:
    with with_minio() as (top, endpoint):
        for name, place in ("disk", f"{top}/disk"), ("MinIO", minio.new_bucket(endpoint)):
            subprocess.run([sys.executable, "-m", "tests.support.uploading", place, str(rounds)], check=True)
            print(f"{name}: {rounds} kills lost nothing", flush=True)


def sequences(rounds: int) -> None:
    with with_minio() as (_, endpoint):
        for name, place, count in ("disk", str, rounds), ("MinIO", lambda _: minio.new_bucket(endpoint), rounds // 5):
            machine = type("Placed", (Uploading,), {"place": staticmethod(place)})
            chosen = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
            run_state_machine_as_test(machine, settings=settings(max_examples=count, stateful_step_count=20, **chosen))
            print(f"{name}: {count} sequences of up to 20 steps agreed with a dictionary", flush=True)


def main() -> None:
    on_store, counted = {it.__name__: it for it in (service, jobs, age, aged)}, {"kills": kills, "sequences": sequences}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--store", type=Path, default=cache_folder("benchmarks") / "100000.rm")
    parser.add_argument("--rounds", type=int, default=50, help="of kills and sequences")
    asked = parser.parse_args()
    for row in asked.rows or [*on_store, *counted]:
        on_store[row](asked.store) if row in on_store else counted[row](asked.rounds)


if __name__ == "__main__":
    main()
