"""What attributes cost, in room and in processor time: python -m benchmarks.attributes [STORE]

STORE is a store of fashion/images.tar with no attributes, which is copied. Without it, one is built.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import regionmatch as rm
from benchmarks.measure import data_folder
from regionmatch.index.store.attributes import Attributes
from regionmatch.index.store.snapshot import Snapshot
from regionmatch.index.store.store import Store

MANY = 1_000_000


def seconds(work: Callable[[], object], rounds: int = 3) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(rounds))


def reading(store: Store) -> None:
    """The store's shards are repeated to make a million rows. Each repeat is mapped and checked by itself."""
    manifest = store.latest()
    snapshot = Snapshot(store, replace(manifest, shards=manifest.shards * -(-MANY // manifest.images)))
    for when, rounds in ("at first", 1), ("in a later version", 5):
        for name in "articleType", "year":
            taken = seconds(lambda name=name: Attributes(snapshot).column(name), rounds)
            print(f"the column {name} of {snapshot.images:,} images, {when}: {taken * 1e3:.1f} ms")
    attributes, rows = Attributes(snapshot), snapshot.rows[::1000].tolist()
    print(f"one image's attributes: {seconds(lambda: list(map(attributes.of, rows))) / len(rows) * 1e6:.1f} µs")


def main(ready: str | None = None) -> None:
    images, table = data_folder() / "fashion/images.tar", data_folder() / "fashion/styles.csv"
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "shop.rm")
        if ready:
            shutil.copytree(ready, store)

        def index(attributes: Path | None = None) -> rm.BuildReport:
            return rm.build(images, store, attributes=attributes, workers=1, progress=False)

        for given in None, table:
            report = index(given)
            rm.compact(store, workers=1, progress=False)
            size = rm.status(store).bytes / report.images
            print(f"{'with' if given else 'without'} the table: {size:.1f} bytes an image, {report.encoded:,} encoded;")
            print(f"  a run that changes nothing: {seconds(lambda given=given: index(given)):.2f} s")
        reading(Store(store))


if __name__ == "__main__":
    main(*sys.argv[1:])
