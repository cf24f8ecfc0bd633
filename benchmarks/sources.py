"""Listing and reading sources, against the least that each could cost: python -m benchmarks.sources [ROW] [COUNT]

ROW is `folder`, `tar`, `zip`, `bucket` or `urls`. COUNT is the number of files or URLs.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import regionmatch as rm
from benchmarks.measure import data_folder, print_ratio
from regionmatch.index.io import connection_limit, s3
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.reading import read_many
from regionmatch.index.store import FEWEST_IMAGES
from tests.support import minio
from tests.support.serving import COMMAND
from tests.support.web import site

PER_FOLDER = 1000
PER_ARCHIVE = 10_000
WAIT = 0.05  # seconds for each request
IMAGE = bytes(20_000)


def bare_walk(folder: str | Path) -> None:
    for entry in os.scandir(folder):
        bare_walk(entry.path) if entry.is_dir() else entry.stat()


def ratio(ours: Callable[[], object], theirs: Callable[[], object], clock: Callable[[], float]) -> float:
    """Our time over theirs, each the best of three turns."""

    def seconds(work: Callable[[], object]) -> float:
        start = clock()
        work()
        return clock() - start

    best = [min(side) for side in zip(*((seconds(ours), seconds(theirs)) for _ in range(3)), strict=True)]
    return best[0] / best[1]


def folder(top: Path, files: int = 100_000) -> None:
    for number in range(files):
        inner = top / f"{number // PER_FOLDER:05}"
        if number % PER_FOLDER == 0:
            inner.mkdir(parents=True)
        (inner / f"IMG_{number:08}.jpg").touch()
    cost = ratio(lambda: list_source(top), lambda: bare_walk(top), time.process_time)
    print_ratio(f"listing {files:,} files, against os.scandir and stat", cost, at_most=1.5)


def archive(path: Path) -> None:
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as shard:
        for number in range(PER_ARCHIVE):
            for extension, data in ("jpg", IMAGE), ("json", b"{}"), ("txt", b"caption"):
                member = tarfile.TarInfo(f"{number:09}.{extension}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))

    def with_tarfile() -> None:
        with tarfile.open(path) as shard:
            shard.getmembers()

    new = ratio(lambda: (path.touch(), list_source(path)), with_tarfile, time.process_time)
    print_ratio(f"listing a new archive of {PER_ARCHIVE:,} images, against tarfile", new)
    print_ratio("listing it again", ratio(lambda: list_source(path), with_tarfile, time.process_time))


def bucket(top: Path) -> None:
    with minio.server(top) as endpoint:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(minio.variables(endpoint))
        url = minio.new_bucket(endpoint)
        store, paths = s3.bucket(s3.split(url)[0]), [f"{number}.jpg" for number in range(1000)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda path: store.put(path, IMAGE), paths))
        entries = list_source(url).entries
        cost = ratio(lambda: list(read_many(entries)), lambda: [store.get(p) for p in paths], time.perf_counter)
        print_ratio("reading 1,000 objects from MinIO, against one request after another", cost)

        def through_botocore() -> None:
            for path in paths:
                store.boto.get_object(Bucket=store.name, Key=path)["Body"].read()

        cost = ratio(lambda: [store.get(path) for path in paths], through_botocore, time.process_time)
        print_ratio("  their processor time, against botocore's get_object", cost, at_most=0.2)


def zipped(path: Path) -> None:
    with zipfile.ZipFile(path, "w") as shard:
        for number in range(PER_ARCHIVE):
            shard.writestr(f"{number:09}.jpg", IMAGE)

    def with_zipfile(count: int) -> None:
        with zipfile.ZipFile(path) as shard:
            for name in shard.namelist()[:count]:
                shard.read(name)

    entries = list_source(path).entries
    whole = ratio(lambda: sum(map(len, read_many(entries))), lambda: with_zipfile(PER_ARCHIVE), time.process_time)
    print_ratio(f"reading a zip of {PER_ARCHIVE:,} images, against zipfile", whole)
    one = ratio(lambda: list(read_many(entries.take([0]))), lambda: with_zipfile(1), time.process_time)
    print_ratio("reading one of them", one, form="{:8.4f}×")


def urls(top: Path, count: int = 10_000) -> None:
    """Time the whole `index` command, from its start to its end, against the least that the limit allows."""
    photos = read_many(list_source(data_folder() / "fashion/images.tar").entries)
    top.mkdir()

    def index(listed: list[str], store: str) -> tuple[dict, float]:
        (top / "list.csv").write_text("\n".join(["url", *listed]))
        command, start = [*COMMAND, "index", top / "list.csv", "--store", top / store, "--json"], time.perf_counter()
        return json.loads(subprocess.check_output(command)), time.perf_counter() - start

    with site({f"/{number}.jpg": next(photos) for number in range(count)}) as server:
        listed = [server.url + path for path in server.pages]
        index(listed[:FEWEST_IMAGES], "kernels.rm")  # This compiles them, if they are not cached.
        server.before = lambda _: time.sleep(WAIT)
        for run, expected, target in ("first", "added", 0.8), ("second", "unchanged", None):
            server.forget()
            report, seconds = index(listed, "urls.rm")
            assert (report[expected], len(server.asked)) == (count, count)
            what = f"{run} run on {count:,} URLs ({seconds:.1f} s), against the rate that the limit allows"
            least, stages = count * WAIT / connection_limit(), rm.status(top / "urls.rm").last_run["stages"]
            print_ratio(what, least / seconds, at_least=target)
            print_ratio("  while it makes requests", least / (stages.get("revalidating") or stages["encoding"]))
            print("  seconds:", ", ".join(f"{stage} {took:.1f}" for stage, took in stages.items()))
            print_ratio("  most requests at once", server.most_open, at_most=connection_limit(), form="{:8.0f} ")
            print_ratio("  bodies sent", len(server.bodies), at_most=count * (run == "first"), form="{:8.0f} ")


def main(row: str = "", *count: str) -> None:
    rows = {"folder": folder, "tar": archive, "zip": zipped, "bucket": bucket, "urls": urls}
    with tempfile.TemporaryDirectory() as name:
        if not shutil.which("minio"):
            del rows["bucket"]
        for it in [row] if row else rows:
            # The notes on archives are thrown away, but `urls` needs the cache's kernels.
            with mock.patch.dict(os.environ, {} if it == "urls" else {"REGIONMATCH_CACHE": name}):
                rows[it](Path(name, f"source.{it}"), *map(int, count))


if __name__ == "__main__":
    main(*sys.argv[1:])
