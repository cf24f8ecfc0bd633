"""What expansion gains, for the default profile and for the histogram, and what it costs."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import regionmatch as rm
from benchmarks.measure import (
    SETS,
    bare_decode,
    core_seconds,
    data_folder,
    histogram,
    labelled,
    print_ratio,
    print_table,
)
from regionmatch.index.query.image import row_query
from regionmatch.index.query.query import Terms
from regionmatch.index.search.expand import HEAD, NEIGHBOURS, diffused
from regionmatch.index.search.ranking import rank

TARGETS = {"coil": 0.97, "wang": 0.74}


def region_rankings(collection: rm.Collection, paths: list[Path], expand: bool) -> Iterator[np.ndarray]:
    """For each of a set's images, the others in order, as `query` ranks them."""
    rows = np.array([collection.snapshot.find(path) for path in paths])
    images, terms = np.argsort(rows), Terms(collection.snapshot, len(rows), exhaustive=True, expand=expand)
    return (images[rank(terms, row_query(terms, row)).rows] for row in rows)


def histogram_rankings(distances: np.ndarray, expand: bool) -> Iterator[np.ndarray]:
    """The same under any distances, with infinity on their diagonal."""
    orders = np.argsort(distances, axis=1, kind="stable")[:, :-1]
    for image, order in enumerate(orders):
        if expand:
            nodes = np.r_[image, order[:HEAD]]
            among = distances[nodes][:, nodes]
            near = np.argpartition(among, NEIGHBOURS)[:, :NEIGHBOURS]
            near = np.take_along_axis(near, np.take_along_axis(among, near, 1).argsort(), 1)
            order = np.r_[order[diffused(near, np.take_along_axis(among, near, 1))], order[HEAD:]]
        yield order


def average_precisions(rankings: Iterator[np.ndarray], labels: np.ndarray) -> np.ndarray:
    places = (1 + np.flatnonzero(labels[order] == label) for order, label in zip(rankings, labels, strict=True))
    return np.array([np.mean(np.arange(1, len(found) + 1) / found) for found in places])


def gains(name: str, store: str) -> bool:
    """Print a set's table, and tell whether it meets its target."""
    images = labelled(name)
    rm.build(data_folder() / name, store, workers=1)
    histograms = [histogram(np.asarray(bare_decode(path.read_bytes()))) for path in images.paths]
    distances = cdist(histograms, histograms).astype(np.float32)
    np.fill_diagonal(distances, np.inf)
    with rm.open(store, threads=1) as collection:
        rankings = {
            "default": region_rankings(collection, images.paths, False),
            "default, expanded": region_rankings(collection, images.paths, True),
            "histogram": histogram_rankings(distances, False),
            "histogram, expanded": histogram_rankings(distances, True),
        }
        scores = {method: average_precisions(orders, images.labels) for method, orders in rankings.items()}
    rows = [[method, f"{each.mean():.3f}", f"{each[images.unseen].mean():.3f}"] for method, each in scores.items()]
    target = TARGETS.get(name, scores["default"].mean())
    print_table([f"{name}, target {target:.3f}", "mAP", "mAP of the unseen classes' queries"], rows)
    return scores["default, expanded"].mean() >= target


def cost(store: str) -> bool:
    rm.build([data_folder() / name for name in SETS], store, workers=1)
    with rm.open(store, threads=1) as collection:
        plain, expanded = core_seconds(
            [collection.search, lambda path: collection.search(path, expand=True)], collection.keys()[::16]
        )
    what = f"an expanded query ({expanded * 1e3:.1f} ms) to a plain one ({plain * 1e3:.1f} ms), on the three sets"
    return print_ratio(what, expanded / plain, at_most=5)


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        return all([*(gains(name, f"{folder}/{name}") for name in SETS), cost(f"{folder}/all")])


if __name__ == "__main__":
    sys.exit(not main())
