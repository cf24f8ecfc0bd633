"""Searching a large store: against the release, our own scan and the histogram, on two cores, and from the command.

`python -m benchmarks.searching [STORE RELEASE_STORE]` times only the top 10: of the real images, or of derived ones.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import faiss
import numpy as np

import regionmatch as rm
from benchmarks import recall
from benchmarks.beside_release import RELEASE, processor, searches_beside_release
from benchmarks.derived import derived, split
from benchmarks.histogram_search import histogram_index, histograms, tune
from benchmarks.measure import SHARE, core_seconds, print_ratio
from benchmarks.timing import MIB, best, command, process, seconds_each, show
from regionmatch.index.runtime.cache import cache_folder
from tests.support.crowds import archive


def _index_by_release(sources: Sequence[Path], store: Path) -> Path:
    """The release cannot open a store of this format, so it has its own. That is kept for the next run."""
    process(Path(str(RELEASE)).with_name("regionmatch"), "index", *sources, "--store", store)
    return store


def _print_recall(what: str, distances: Sequence[Sequence[float]], exact: Sequence[rm.Hits], **target: float) -> None:
    found = np.array(distances) <= [[hits[-1].distance] for hits in exact]
    print_ratio(f"  recall at 10{what}", float(found.mean()), form=SHARE, **target)


def _beside_release(task: str, queries: Sequence[object], stores: Sequence[Path], exact: Sequence[rm.Hits]) -> None:
    (ours, theirs), distances = searches_beside_release(task, queries, stores)
    print_ratio(f"  {ours * 1e3:.3f} ms: speed, against the release ({theirs * 1e3:.3f} ms)", theirs / ours, at_least=2)
    _print_recall("", distances[0], exact, at_least=0.99)
    _print_recall(", of the release", distances[1], exact)


def real() -> None:
    """The shop photos and Tiny ImageNet, without the 400 of them that are the queries."""
    folder = cache_folder("benchmarks") / "real"
    sources, paths, stores = [], [], (folder / "ours.rm", folder / "release.rm")
    (folder / "queries").mkdir(parents=True, exist_ok=True)
    for name in ("fashion/images.tar", "tiny.tar"):
        (files, held), source = recall.split(name), folder / Path(name).name
        sources.append(source if source.exists() else archive(source, files))
        for data in held:
            paths.append(folder / "queries" / f"{len(paths)}.jpg")
            paths[-1].write_bytes(data)
    command("index", *sources, "--store", stores[0])
    _index_by_release(sources, stores[1])
    with rm.open(stores[0]) as collection:
        print(f"search by signature, {len(collection):,} real images, on {processor()}")
        _beside_release("signature", paths, stores, collection.search_many(paths, exhaustive=True))
        print("search by key")
        keys = np.random.default_rng(0).choice(collection.keys(), len(paths), replace=False).tolist()
        _beside_release("key", keys, stores, collection.similar_many(keys, exhaustive=True))


def by_signature(store: Path, release_store: Path | None) -> None:
    """One thread on each side. The queries are photos that gave no image to the collection."""
    faiss.omp_set_num_threads(1)
    paths = split()[1]
    signatures = [rm.segment(path).signature for path in paths]
    with rm.open(store, threads=1) as collection:
        exact, large = rm.open(store).search_many(signatures, exhaustive=True), len(collection) >= 10**6
        peer, vectors = histogram_index(len(collection)), histograms(paths)
        tune(peer, vectors)
        rivals = [lambda at: collection.search(signatures[at]), lambda at: peer.search(vectors[at : at + 1], 10)]
        ours, theirs = core_seconds(rivals, range(len(paths)))
        scan = seconds_each(lambda signature: collection.search(signature, exhaustive=True), signatures[::48], 2)
        show(f"search by signature, {len(collection):,} derived images", ours, None, f"on {processor()}")
        print_ratio(
            f"  speed, against the pruned scan ({scan * 1e3:.0f} ms)", scan / ours, at_least=100 if large else None
        )
        name = f"  time, against histogram search ({theirs * 1e3:.2f} ms, {peer.nprobe} of {peer.nlist} lists)"
        print_ratio(name, ours / theirs, at_most=3 if large else None)
        if release_store:
            _beside_release("signature", paths, (store, release_store), exact)
        else:
            found = [[hit.distance for hit in hits] for hits in collection.search_many(signatures)]
            _print_recall("", found, exact, at_least=0.99)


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
    if RELEASE:
        real()
    for store in stores:
        theirs = store.with_name(f"{store.stem}-release.rm")
        by_signature(store, _index_by_release(derived(rm.status(store).images), theirs) if RELEASE else None)
    on_two_cores(stores[-1], 600 if len(stores) == 1 else 100)
    from_the_command(stores[-1])
    seconds = [copies(store) for store in stores]
    if len(stores) > 1:
        print_ratio("duplicates, 1,000,000 against 100,000: time", seconds[1] / seconds[0], at_most=12)


if __name__ == "__main__":
    if not RELEASE:
        sys.exit("set REGIONMATCH_RELEASE to the Python of an environment that holds 0.1.0")
    if sys.argv[1:]:
        by_signature(*map(Path, sys.argv[1:]))
    else:
        real()
