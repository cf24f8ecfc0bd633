"""`neighbours` on two cores against the release's loop over `similar`.

python -m benchmarks.neighbours [STEP...] [IMAGES...]

The steps are `prepare`, `all`, `same` and `recall`. REGIONMATCH_RELEASE names the Python of an environment
that holds the release. Ours is the whole process, with writing the table. The release's is its mean search on a sample,
times the number of images, on a store of the same signatures.
"""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet

import regionmatch as rm
from benchmarks.catalogue import HELD_OUT, PRODUCTS, SAME, catalogue, fashion
from benchmarks.measure import SHARE, print_ratio
from benchmarks.timing import command, process, show
from regionmatch.index.store.attributes import attributes_of

_SAMPLE = 100  # Of the images without near copies, and as many of all.


def _released(task: str, store: Path) -> str:
    if not (python := os.environ.get("REGIONMATCH_RELEASE")):
        sys.exit("set REGIONMATCH_RELEASE to the Python of an environment that holds the release")
    script = Path(__file__).with_name("released_loop.py")
    return process(python, "-P", script, task, store.with_suffix(".npz"), store.with_suffix(".released")).output


def _table(store: Path, same: tuple[str, ...]) -> Path:
    return store.with_suffix(f".{'same' if same else 'all'}.parquet")


def prepare(store: Path) -> None:
    if not any(store.with_suffix(".released").glob("manifests/*")):
        snapshot = rm.open(store).snapshot
        offsets, regions, extras = snapshot.signatures(snapshot.rows, ["moments"])
        genders, kinds = (attributes_of(snapshot).column(name).values for name in SAME)
        groups = genders * (kinds.max() + 1) + kinds
        np.savez(store.with_suffix(".npz"), offsets=offsets, regions=regions, moments=extras["moments"], groups=groups)
        _released("write", store)


def time_both(same: tuple[str, ...], store: Path) -> None:
    images, each = rm.status(store).images, float(_released("same" if same else "all", store))
    flags = [word for name in same for word in ("--same", name)]
    ours = command("neighbours", "--store", store, "--out", _table(store, same), "--workers", 2, *flags)
    show(" ".join([f"{images:,} images: neighbours", *flags]), ours.seconds, ours.peak)
    name = f"  speed, against the release's loop ({each * 1e3:.2f} ms an image, {each * images:,.0f} s)"
    print_ratio(name, each * images / ours.seconds, at_least=3)


def recall(store: Path) -> None:
    """Of the tables that `all` and `same` wrote."""
    with rm.open(store) as collection:
        random = np.random.default_rng(0)
        pools = {"without near copies": np.arange(PRODUCTS)[HELD_OUT], "of any kind": np.arange(len(collection))}
        held = attributes_of(collection.snapshot)
        for same in ((), SAME):
            for kind, pool in pools.items():
                rows = {collection.snapshot.id(row): row for row in random.choice(pool, _SAMPLE, replace=False)}
                table = pyarrow.parquet.read_table(_table(store, same), filters=[("id", "in", [*rows])])
                ids, distances, found, wanted = np.array(table["id"]), np.array(table["distance"]), 0, 0
                for id, row in rows.items():
                    exact = collection.similar(id, exhaustive=True, where={it: held.of(row)[it] for it in same})
                    found += np.count_nonzero(distances[ids == id] <= exact[-1].distance) if exact else 0
                    wanted += len(exact)
                name = f"recall at 10, {len(collection):,} images{', --same' * bool(same)}, for {_SAMPLE} {kind}"
                print_ratio(name, found / wanted, at_least=0.99, form=SHARE)


def main(words: list[str]) -> None:
    steps = {"prepare": prepare, "all": partial(time_both, ()), "same": partial(time_both, SAME), "recall": recall}
    for images in [int(word) for word in words if word not in steps] or (PRODUCTS, 10 * PRODUCTS):
        for step in [word for word in words if word in steps] or steps:
            steps[step](fashion() if images == PRODUCTS else catalogue(images))


if __name__ == "__main__":
    main(sys.argv[1:])
