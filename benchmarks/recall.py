"""The prefilter's recall after changes that could spoil it, and pages of hits: python -m benchmarks.recall [CASE...]

Every query is an image that was held out of the store, so neither calibration nor a check can have used it.
"""

import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

import regionmatch as rm
from benchmarks.measure import SHARE, data_folder, print_ratio
from tests.support.crowds import archive, near_blank, pictures, placeholder, recall

CROWD, PHOTOS, QUERIES = 20_000, 9000, 200
RUNS, RUN_IMAGES = 30, 200
PAGE, PAGES = 30, 40

Files = dict[str, bytes]


@cache
def split(name: str) -> tuple[Files, list[bytes]]:
    """An archive's images, without some that are held out; and those."""
    with tarfile.open(data_folder() / name) as opened:
        files = {member.name: opened.extractfile(member).read() for member in opened if member.isfile()}
    held = np.random.default_rng(0).choice(list(files), QUERIES, replace=False)
    return files, [files.pop(name) for name in held]


def some(files: Files, start: int, stop: int) -> Files:
    """A stretch of some files, in a fixed random order."""
    return {name: files[name] for name in np.random.default_rng(1).permutation(list(files))[start:stop].tolist()}


def add(store: Path, name: str, files: Files) -> None:
    rm.build(archive(store.with_name(f"{name}.tar"), files), store, progress=False)


def report(what: str, store: Path, queries: dict[str, Iterable[bytes]]) -> None:
    stated = rm.status(store).prefilter
    print(f"{what}: {stated}", flush=True)
    for kind, images in queries.items():
        measured = recall(rm.open(store), images)
        print_ratio(f"  recall at 10, for {kind}", measured, at_least=0.99, form=SHARE)
        print_ratio("    its difference from status", abs(measured - stated["recall"]), at_most=0.01, form=SHARE)


def crowds(scratch: Path) -> None:
    photos, queries = split("tiny.tar")
    for kind in (placeholder, near_blank):
        store = scratch / f"{kind.__name__}.rm"
        add(store, kind.__name__, pictures(kind, range(CROWD)))
        add(store, "photos", some(photos, 0, PHOTOS))
        others = pictures(kind, range(CROWD, CROWD + QUERIES // 4)).values()
        report(f"{CROWD:,} of {kind.__name__}, then {PHOTOS:,} photos", store, {"photos": queries, "the crowd": others})
        rm.forget(scratch / f"{kind.__name__}.tar", store, progress=False)
        report("  after forgetting the crowd", store, {"photos": queries})


@cache
def shop(scratch: Path) -> Path:
    add(scratch / "shop.rm", "shop", split("fashion/images.tar")[0])
    return scratch / "shop.rm"


def content(scratch: Path) -> None:
    store, (photos, queries) = shutil.copytree(shop(scratch), scratch / "content.rm"), split("tiny.tar")
    add(store, "tiny", photos)
    report("shop photos, then tiny.tar", store, {"shop photos": split("fashion/images.tar")[1], "photos": queries})
    rm.forget(scratch / "shop.tar", store, progress=False)
    report("  after forgetting the shop", store, {"photos": queries})


def runs(scratch: Path) -> None:
    store, (photos, queries) = shutil.copytree(shop(scratch), scratch / "runs.rm"), split("tiny.tar")
    for run in range(RUNS):
        add(store, f"run{run}", some(photos, run * RUN_IMAGES, (run + 1) * RUN_IMAGES))
    both = {"shop photos": split("fashion/images.tar")[1], "photos": queries}
    report(f"shop photos, then {RUNS} runs of {RUN_IMAGES} photos", store, both)


def pages(scratch: Path) -> None:
    collection, depth = rm.open(shop(scratch)), PAGE * PAGES
    queries = [rm.segment(image).signature for image in split("fashion/images.tar")[1]]
    lists = collection.search_many(queries, depth)
    differing = sum(
        collection.search(query, at + PAGE)[at:] != hits[at : at + PAGE]
        for query, hits in zip(queries[:10], lists, strict=False)
        for at in range(0, depth, PAGE)
    )
    print(f"shop photos: {differing} of {10 * PAGES} pages differ from one search for {depth:,} hits")
    exact = collection.search_many(queries, depth, exhaustive=True)
    for k in (10, 30, 100, 1000):
        found = [
            hit.distance <= true[k - 1].distance for hits, true in zip(lists, exact, strict=True) for hit in hits[:k]
        ]
        print_ratio(f"  recall at {k:,}", float(np.mean(found)), at_least=0.99, form=SHARE)
    unsorted = [any(a.distance > b.distance for a, b in pairwise(hits)) for hits in lists]
    print_ratio("  lists with a hit that comes after a farther one", float(np.mean(unsorted)), form=SHARE)


CASES = {case.__name__: case for case in (crowds, content, runs, pages)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or CASES:
            CASES[name](Path(folder))
