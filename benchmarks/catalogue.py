"""Catalogues of any size, made from the signatures of the Fashion products, and kept in the cache.

The real products come first. Each further one is *mixed*, not encoded. It takes a product's regions and attributes,
shifts all the regions by about half the gap between two other products of that article type, and adds noise. Every
twentieth product gives nothing to any mixed one, so those serve as queries that have no near copies.

Beside `gender` and `articleType` there are two attributes that are spread evenly from 0 to 1: `draw` is random, and
`lightness` is the rank of the picture's mean lightness.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import regionmatch as rm
from benchmarks.measure import data_folder
from regionmatch.index.io.cells import TEXTS, Cells
from regionmatch.index.match.signatures import VALUES, WEIGHT, Signatures
from regionmatch.index.runtime.cache import cache_folder
from regionmatch.index.store.attributes import attributes_of
from regionmatch.index.store.manifest import Manifest
from regionmatch.index.store.rows import Rows
from regionmatch.index.store.snapshot import Snapshot
from regionmatch.index.store.writer import write_shard
from regionmatch.jobs.core.copying import SHARD_ROWS
from regionmatch.jobs.core.job import Job
from regionmatch.jobs.core.publishing import publish

PRODUCTS = 14_283
SAME = ("gender", "articleType")
HELD_OUT = slice(0, PRODUCTS, 20)

_SHIFT = 0.25, 0.75
_NOISE = 2.0  # In stored units. Two regions that are 24 apart count as half alike.


def fashion() -> Path:
    """The store of the real products."""
    store, folder = cache_folder("benchmarks") / "fashion.rm", data_folder() / "fashion"
    if not store.exists():
        rm.build(folder / "images.tar", store, attributes=folder / "styles.csv")
    return store


def _means(signatures: Signatures, values: np.ndarray) -> np.ndarray:
    weights, starts = signatures.regions[:, WEIGHT, None].astype(np.float32), signatures.offsets[:-1]
    return np.add.reduceat(weights * values, starts) / np.add.reduceat(weights, starts)


def _mixed(real: Rows, kinds: np.ndarray, count: int, random: np.random.Generator) -> tuple[Rows, np.ndarray]:
    """Some mixed products, and the real one that each is based on."""
    parents = np.delete(np.arange(PRODUCTS), HELD_OUT)
    parents = parents[np.argsort(kinds[parents], kind="stable")]
    bases = random.choice(parents, count)
    low, high = (np.searchsorted(kinds[parents], kinds[bases], side) for side in ("left", "right"))
    towards, away = parents[random.integers(low, high, (2, count))]
    rows, means = real.take(bases), _means(real.signatures, real.signatures.regions[:, VALUES:])
    offsets, mixed, _ = rows.signatures
    shifts = (means[towards] - means[away]) * random.uniform(*_SHIFT, (count, 1)).astype(np.float32)
    noise = _NOISE * random.standard_normal(mixed[:, VALUES:].shape, np.float32)
    mixed[:, VALUES:] = np.rint(mixed[:, VALUES:] + np.repeat(shifts, np.diff(offsets), axis=0) + noise).clip(0, 255)
    return rows, bases


def _shards(snapshot: Snapshot, images: int) -> Iterator[Rows]:
    real, held = Rows.join([shard.rows() for shard in snapshot.shards]).take(snapshot.rows), attributes_of(snapshot)
    kinds, random = held.column("articleType").values[snapshot.rows], np.random.default_rng(0)

    def lightness(rows: Rows) -> np.ndarray:
        return _means(rows.signatures, snapshot.profile.lab(rows.signatures.regions)[0, :, None])[:, 0]

    for first in (0, *range(PRODUCTS, images, SHARD_ROWS)):
        count = min(SHARD_ROWS, images - first) if first else PRODUCTS
        rows, bases = _mixed(real, kinds, count, random) if first else (real, np.arange(count))
        numbers = {"draw": random.random(count), "lightness": np.argsort(np.argsort(lightness(rows))) / count}
        attributes = {name: held.column(name).cells(snapshot.rows[bases]) for name in SAME}
        attributes |= {name: Cells(values, np.ones(count, bool)) for name, values in numbers.items()}
        ids = np.array([f"{number:07}" for number in range(first, first + count)], TEXTS)
        yield rows.filled({"keys": "/catalogue/" + ids + ".jpg", "ids": ids}).with_attributes(attributes)


def catalogue(images: int) -> Path:
    """The store of so many products. Its rows are in the order of their keys."""
    store = cache_folder("benchmarks") / f"catalogue-{images}.rm"
    if not any(store.glob("manifests/*")):
        snapshot = rm.open(fashion()).snapshot
        with Job("index", store) as job:
            job.write()
            files, run = job.store.files, job.run.id
            shards = [write_shard(files, run, snapshot.profile, rows) for rows in _shards(snapshot, images)]
            publish(job, lambda _: Manifest(snapshot.manifest.profile, shards=shards))
    return store


if __name__ == "__main__":
    for size in sys.argv[1:]:
        print(catalogue(int(size)))
