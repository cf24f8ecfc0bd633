"""`regionmatch index` as a whole process: its rate against one core's, updates, and growth with the collection.

`python -m benchmarks.indexing` measures only the rate.
"""

import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.derived import FOLDER, PART, derived
from benchmarks.encoding import encode
from benchmarks.measure import SHARE, print_ratio
from benchmarks.sources import bare_walk
from benchmarks.timing import MIB, Timed, best, command, seconds_each, show
from regionmatch.cluster.tasks import Cluster
from regionmatch.index.runtime.cache import cache_folder
from regionmatch.index.store.summary import status


class Built(NamedTuple):
    store: Path
    images: int
    run: Timed


def build(count: int, store: Path) -> Built:
    """Index the derived collection's first `count` images with two workers."""
    shutil.rmtree(store, ignore_errors=True)
    sources = derived(count)
    with tempfile.TemporaryDirectory() as cache:  # The usual one would have an earlier run's sketches.
        Path(cache, "kernels").symlink_to(cache_folder("kernels"))
        with patch.dict(os.environ, REGIONMATCH_CACHE=cache):
            run = command("index", *sources, "--store", store, "--workers", 2)
    show(f"index, {count:,} derived images", run.seconds, run.peak, f"{count / run.seconds:,.0f} a second")
    state = status(store)
    stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in state.last_run["stages"].items())
    print(f"  seconds by stage: {stages}\n  prefilter: {state.prefilter}")
    size = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    print_ratio("  bytes of store for each image", size / count, at_most=700, form="{:8.0f} ")
    return Built(store, count, run)


def one_core_rate() -> float:
    """Images read, decoded and encoded in a second by a plain loop."""
    paths = [path for folder in derived(3 * FOLDER) for path in folder.iterdir()]
    return 1 / seconds_each(lambda path: encode(path.read_bytes()), paths)


def updates(built: Built, scratch: Path) -> None:
    """A run with nothing to do, and one that adds a hundredth, on a copy of the store of the first part."""
    [source], store = derived(PART), shutil.copytree(built.store, scratch / "updated.rm")
    tiny = [sorted(derived(FOLDER)[0].iterdir())[0], "--store", scratch / "tiny.rm"]
    command("index", *tiny)
    walk = seconds_each(bare_walk, [source])
    start, idle = best([lambda: command("index", *tiny), lambda: command("index", source, "--store", store)], 3)
    show("index, no change", idle.seconds, idle.peak, f"start-up {start.seconds:.2f} s, bare walk {walk:.2f} s")
    print_ratio("  less start-up, against a bare walk", (idle.seconds - start.seconds) / walk, at_most=3)

    added = scratch / "added"
    added.mkdir()
    for path in derived(FOLDER)[0].iterdir():
        (added / path.name).write_bytes(path.read_bytes() + b"\0")  # Other bytes, so that each is decoded.
    run = command("index", source, added, "--store", store, "--workers", 2)
    assert run.json["encoded"] == FOLDER
    show("index, 1% added", run.seconds, run.peak)
    print_ratio(
        "  less start-up, against the full build",
        (run.seconds - start.seconds) / built.run.seconds,
        at_most=0.06,
        form=SHARE,
    )


def scheduler_cost() -> None:
    with Cluster(workers=2) as cluster:
        list(cluster.map(abs, range(10)))
        start = time.perf_counter()
        list(cluster.map(abs, range(500)))
        show("Dask's cost for each task: client, scheduler and worker together", (time.perf_counter() - start) / 500)


def rate(store: Path) -> Built:
    """The command and the plain loop take three turns, and the best of each counts."""
    for path in derived(PART)[0].rglob("*.jpg"):  # Both sides of the ratio then read from the page cache.
        path.read_bytes()
    runs, rates = zip(*((build(PART, store), one_core_rate()) for _ in range(3)), strict=True)
    built, one_core = min(runs, key=lambda it: it.run.seconds), max(rates)
    print_ratio(
        f"  its rate, against twice one core's {one_core:,.0f}",
        PART / built.run.seconds / (2 * one_core),
        at_least=0.85,
    )
    return built


def main(scratch: Path, stores: list[Path]) -> None:
    """Build the first store from 100,000 images, and a second one from 1,000,000."""
    built = [rate(stores[0])]
    updates(built[0], scratch)
    scheduler_cost()
    if len(stores) > 1:
        built.append(build(10 * PART, stores[1]))
        small, large = (item.run for item in built)
        print_ratio("index, 1,000,000 against 100,000: time", large.seconds / small.seconds, at_most=12)
        print_ratio(
            f"  an encoding process's memory ({large.child_peak / MIB:.0f} MiB)",
            large.child_peak / small.child_peak,
            at_most=1.1,
        )
        print_ratio("  the largest process, against 1.5 GB", large.peak / 1.5e9, at_most=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rate(Path(folder, "store"))
