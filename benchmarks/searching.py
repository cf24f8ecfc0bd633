"""Searching a large store: against our own scan and the histogram, on two cores against one, and from the command."""

import sys
from pathlib import Path

import faiss
import numpy as np

import regionmatch as rm
from benchmarks.derived import split
from benchmarks.histogram_search import histogram_index, histograms, tune
from benchmarks.measure import SHARE, print_ratio
from benchmarks.timing import MIB, best, command, process, seconds_each, show


def by_signature(store: Path) -> None:
    """One thread on each side. The queries are photos that gave no image to the collection."""
    faiss.omp_set_num_threads(1)
    paths = split()[1]
    signatures = [rm.segment(path).signature for path in paths]
    with rm.open(store, threads=1) as collection:
        exact = rm.open(store).search_many(signatures, exhaustive=True)
        found = [[hit.distance for hit in hits] for hits in collection.search_many(signatures)]
        recall = np.mean(np.array(found) <= [[hits[-1].distance] for hits in exact])
        peer, vectors = histogram_index(len(collection)), histograms(paths)
        tune(peer, vectors)
        theirs = seconds_each(lambda vector: peer.search(vector[None], 10), vectors)
        ours = seconds_each(collection.search, signatures)
        scan = seconds_each(lambda signature: collection.search(signature, exhaustive=True), signatures[::24], 2)
        large = len(collection) >= 10**6
        show(f"search by signature, {len(collection):,} derived images", ours, None, f"{len(paths)} unrelated queries")
        print_ratio("  recall at 10", float(recall), at_least=0.99, form=SHARE)
        print_ratio(
            f"  speed, against the pruned scan ({scan * 1e3:.0f} ms)", scan / ours, at_least=100 if large else None
        )
        name = f"  time, against histogram search ({theirs * 1e3:.2f} ms, {peer.nprobe} of {peer.nlist} lists)"
        print_ratio(name, ours / theirs, at_most=2 if large else None)


def on_two_cores(store: Path, queries: int) -> None:
    images = [path.read_bytes() for path in split()[1]]
    one, two = (seconds_each(rm.open(store, threads=threads).search_many, [images]) for threads in (1, 2))
    print_ratio(
        f"search_many, two cores ({len(images) / two:,.0f} images a second) against one", one / two, at_least=1.7
    )
    words = ("evaluate", "--store", store, "--labels", r"regex:s(\d+)_", "--queries", queries, "--workers")
    single, both = command(*words, 1), command(*words, 2)
    show(f"evaluate --queries {queries}", both.seconds, both.peak)
    print_ratio("  two cores against one, whole process", single.seconds / both.seconds, at_least=1.7)


def from_the_command(store: Path) -> None:
    imports = (sys.executable, "-c", "import numba, faiss, zarr, PIL.Image")
    theirs, ours = best([lambda: process(*imports), lambda: command("query", split()[1][-1], "--store", store)], 10)
    name = f"regionmatch query ({ours.seconds:.2f} s, {ours.peak / MIB:.0f} MiB), against its libraries' imports"
    print_ratio(name, ours.seconds / theirs.seconds, at_most=1.5)


def copies(store: Path) -> float:
    """Run `duplicates`, say how many of the planted copies it finds, and give its seconds."""
    run, images = command("duplicates", "--store", store, "--workers", 2), rm.status(store).images
    groups = [{int(Path(key).stem.partition("_")[2]) for key in group} for group in run.json["groups"]]
    found = sum(number % 100 == 99 and number - 1 in group for group in groups for number in group)
    show(f"duplicates, {images:,} derived images", run.seconds, run.peak, f"{len(groups):,} groups")
    print_ratio("  planted copies found", found / (images // 100), at_least=0.99, form=SHARE)
    return run.seconds


def main(stores: list[Path]) -> None:
    """The first store has 100,000 derived images, and a second one 1,000,000."""
    for store in stores:
        by_signature(store)
    on_two_cores(stores[-1], 600 if len(stores) == 1 else 100)
    from_the_command(stores[-1])
    seconds = [copies(store) for store in stores]
    if len(stores) > 1:
        print_ratio("duplicates, 1,000,000 against 100,000: time", seconds[1] / seconds[0], at_most=12)
