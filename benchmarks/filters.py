"""Filtered searches: their recall, and their time against a plain search and against LanceDB's.

python -m benchmarks.filters [lancedb|IMAGES]...

Times are processor seconds on one thread, for `similar`. The peer needs `pip install lancedb`.
"""

import itertools
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import regionmatch as rm
from benchmarks.catalogue import HELD_OUT, PRODUCTS, SAME, catalogue, fashion
from benchmarks.measure import bare_decode, core_seconds, data_folder, histogram, print_ratio, print_table
from benchmarks.timing import seconds_each
from regionmatch.index.query.filters import rows_allowed
from regionmatch.index.query.image import row_query
from regionmatch.index.query.query import Terms
from regionmatch.index.store.attributes import attributes_of
from regionmatch.index.store.scanning import scan_many

SHARES = (0.0001, 0.001, 0.01, 0.1, 0.5, 0.9)

Filter = Callable[[dict], list[str]]
"""From a query's attributes to its conditions."""


def _filters() -> dict[str, Filter]:
    """`opposite` allows the darkest images for a light query, and the lightest for a dark one."""
    filters: dict[str, Filter] = {"none": lambda _: [], "same": lambda it: [f"{name}={it[name]}" for name in SAME]}
    for share in SHARES:
        dark, light = [f"lightness<{share}"], [f"lightness>={1 - share}"]
        filters[f"random {share:.2%}"] = lambda _, share=share: [f"draw<{share}"]
        filters[f"dark {share:.2%}"] = lambda _, dark=dark: dark
        filters[f"opposite {share:.2%}"] = lambda it, dark=dark, light=light: dark if it["lightness"] > 0.5 else light
    return filters


def _truth(store: Path, rows: np.ndarray) -> np.ndarray:
    """(queries, filters, 10): the least distances among each filter's images, by a full scan. It is cached."""
    if not (path := store / ".." / f"{store.stem}.truth-{len(rows)}.npy").exists():
        terms, truth = Terms(snapshot := rm.open(store).snapshot), []
        for block in np.array_split(rows, len(rows) // 10):
            scorers = [row_query(terms, row).scorer for row in block]
            for row, distances in zip(block, scan_many(snapshot, scorers, snapshot.rows), strict=True):
                distances[row], own = np.inf, attributes_of(snapshot).of(row)
                allowed = (distances[rows_allowed(snapshot, {"where": it(own)})] for it in _filters().values())
                truth.append([np.sort(np.append(it, np.full(10, np.inf, np.float32)))[:10].copy() for it in allowed])
        np.save(path, truth)
    return np.load(path)


def selectivities(images: int) -> None:
    store, count = catalogue(images), 300 if images <= PRODUCTS else 100 if images < 10**6 else 50
    rows = np.random.default_rng(0).choice(np.arange(PRODUCTS)[HELD_OUT], count, replace=False)
    truth, collection, table = _truth(store, rows), rm.open(store, threads=1), []
    queries = [(collection.snapshot.key(row), attributes_of(collection.snapshot).of(row)) for row in rows]

    def search(where: Filter) -> Callable[[tuple[str, dict]], rm.Hits]:
        return lambda query: collection.similar(query[0], where=where(query[1]))

    def row(name: str, where: Filter, recall: str = "") -> list[str]:
        plain, seconds = core_seconds([search(_filters()["none"]), search(where)], queries[:100], 2)
        missed = "  MISSED" * bool(seconds > plain * (1.5 if images < 10**6 else 2))
        return [name, recall, f"{seconds * 1e3:.2f} ms", f"{seconds / plain:.2f}×{missed}"]

    for (name, where), exact in zip(_filters().items(), truth.swapaxes(0, 1), strict=True):
        answers = list(map(search(where), queries))
        assert list(map(len, answers)) == np.isfinite(exact).sum(axis=1).tolist()
        found = [hit.distance <= best[-1] for hits, best in zip(answers, exact, strict=True) for hit in hits]
        if found:  # The narrowest filter may allow nothing.
            table.append(row(name, where, f"{np.mean(found):.4f}" + "  MISSED" * bool(np.mean(found) < 0.99)))
    steps = itertools.count(1)
    for share in (0.01, 0.5):
        table.append(row(f"a new one each time, {share:.0%}", lambda _, at=share: [f"draw<{at + next(steps) * 1e-9}"]))
    print(f"{images:,} images, {count} queries without near copies")
    print_table(["filter", "recall at 10", "time", "against no filter"], table)


def against_lancedb() -> None:
    """Each query allows its own gender and article type. The peer is given its vector, and we only a key."""
    import lancedb
    import pyarrow

    collection = rm.open(fashion(), threads=1)
    snapshot = collection.snapshot
    with tarfile.open(data_folder() / "fashion/images.tar") as archive:
        files = {Path(it.name).name: archive.extractfile(it).read() for it in archive if it.isfile()}
    keys = [snapshot.key(row) for row in snapshot.rows]
    vectors = np.array([histogram(np.asarray(bare_decode(files[Path(key).name]))) for key in keys])
    columns = {name: attributes_of(snapshot).column(name).tolist(snapshot.rows) for name in SAME}
    with tempfile.TemporaryDirectory() as folder:
        packed = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        table = lancedb.connect(folder).create_table("shop", pyarrow.table({"vector": packed, "key": keys} | columns))
        table.create_index(metric="l2", index_type="IVF_FLAT")
        for name in SAME:
            table.create_scalar_index(name, index_type="BITMAP")

        def theirs(at: int) -> object:
            where = " AND ".join(f"`{name}` = '{values[at]}'" for name, values in columns.items())
            return table.search(vectors[at]).where(where, prefilter=True).select(["key", "_distance"]).to_arrow()

        def ours(at: int) -> object:
            return collection.similar(keys[at], where={name: values[at] for name, values in columns.items()})

        sample = np.random.default_rng(0).choice(len(keys), 200).tolist()
        clocks = {"processor": core_seconds([theirs, ours], sample, 2)}
        clocks["wall"] = [seconds_each(rival, sample, 2) for rival in (theirs, ours)]
    for clock, (slow, quick) in clocks.items():
        name = f"filtered search ({quick * 1e3:.2f} ms) against LanceDB ({slow * 1e3:.2f} ms), {clock} time"
        print_ratio(name, slow / quick, at_least=2)


if __name__ == "__main__":
    for word in sys.argv[1:] or ("lancedb", PRODUCTS, 10 * PRODUCTS, 10**6):
        against_lancedb() if word == "lancedb" else selectivities(int(word))
