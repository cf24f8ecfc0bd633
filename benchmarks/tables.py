"""`index --attributes` with a table of a row for each image: processor time, and each process's own memory.

    python -m benchmarks.tables STORE      a store of derived images, which is copied, gets a table
    python -m benchmarks.tables MILLIONS   a dry first run of so many images, in links to one archive

The table names each image by the end of its key, in a random order. Its ten attributes are those of a random Fashion
product, a price, and a title that no other row has.
"""

import csv
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import regionmatch as rm
from benchmarks.measure import data_folder, print_table
from benchmarks.scale import MILLION, measured
from benchmarks.tiles import ARCHIVE, write_archive


def write_table(path: Path, count: int, name: Callable[[int], str], dearer: int = 0) -> None:
    """The first `dearer` rows get another price."""
    header, *products = (row[1:9] for row in csv.reader((data_folder() / "fashion/styles.csv").open()))
    random = np.random.default_rng(0)
    images, kinds, cents = random.permutation(count), *random.integers([[len(products)], [30_000]], size=(2, count))
    cents[:dearer] += 100
    with open(path, "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", *header, "title", "price"])
        for image, kind, price in zip(map(int, images), kinds, cents, strict=True):
            gender, _, _, article, colour, *_ = product = products[kind]
            table.writerow([name(image), *product, f"{gender} {colour} {article} no. {image}", f"{price / 100:.2f}"])


def run(name: str, *words: object, **expected: int) -> list[str]:
    cost, report = measured("index", *words, "--workers", 2)
    assert report
    assert all(report["attributes"][field] == value for field, value in expected.items()), report
    return [name, f"{cost.processor:,.0f} s", f"{cost.own / 1e6:,.0f} MB", f"{cost.peak / 1e6:,.0f} MB"]


def of_store(given: str, folder: Path) -> list[list[str]]:
    with rm.open(given) as collection:
        sources, names = list(collection.snapshot.manifest.sources), [Path(key).stem for key in collection.keys()]  # noqa: SIM118
    count, table, store = len(names), folder / "table.csv", shutil.copytree(given, folder / "store")
    write_table(table, count, names.__getitem__)
    words = *sources, "--attributes", table, "--store"
    rows = [
        run("a dry first run", *words, folder / "new", "--dry-run", matched=count),
        run("giving the table to the store", *words, store, matched=count),
        run("no change", *words, store, updated=0),
    ]
    write_table(table, count, names.__getitem__, count // 1000)
    return [*rows, run("0.1% of the rows changed", *words, store, updated=count // 1000)]


def of_links(count: int, folder: Path) -> list[list[str]]:
    (source := folder / "images").mkdir()
    write_archive(source, 0)
    for number in range(1, count // ARCHIVE):
        os.link(source / "00000.tar", source / f"{number:05d}.tar")
    write_table(table := folder / "table.csv", count, lambda at: "{:05d}.tar/{:05d}".format(*divmod(at, ARCHIVE)))
    return [
        run("a dry first run", source, "--attributes", table, "--store", folder / "new", "--dry-run", matched=count)
    ]


def main(given: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = of_store(given, folder) if os.path.isdir(given) else of_links(round(float(given) * MILLION), folder)
        print(f"the table has {(folder / 'table.csv').stat().st_size / 1e6:,.0f} MB")
    print_table(["run", "processor time", "the job's process", "largest process"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
