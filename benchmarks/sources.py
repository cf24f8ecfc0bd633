"""Listing and reading sources, against the least that each could cost: python -m benchmarks.sources [FILES]"""

import io
import os
import shutil
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import print_ratio
from regionmatch.index.io import s3
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.reading import read_many
from tests.support import minio

PER_FOLDER = 1000
PER_ARCHIVE = 10_000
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


def folder(top: Path, files: int) -> None:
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


def main(files: int = 100_000) -> None:
    with tempfile.TemporaryDirectory() as name:
        os.environ["REGIONMATCH_CACHE"] = name
        folder(Path(name, "photos"), files)
        archive(Path(name, "shard.tar"))
        if shutil.which("minio"):
            bucket(Path(name, "minio"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
