"""Samples of a store, for training the prefilter, calibrating it and checking it.

A *crowd* is a large set of identical or nearly identical images, such as placeholders or blank scans. A plain random
sample could hold little else, and would then say nothing about the other images.
"""

from typing import NamedTuple

import faiss
import numpy as np

from regionmatch.index.prefilter.embedding import summaries
from regionmatch.index.store import Snapshot

_WITNESSES, _NEAR_WITNESSES = 1024, 4  # An image is in a crowd if so many of these random images are close to it.
_LONELY = 0.995  # The quantile of images that sets the store's own scale.
_CLOSE = 0.25  # Of that scale.
_ROUNDING = 0.04  # Of the profile's knee. Rounding can put identical images nearly this far apart.
_BATCH = 2048
_MOST_READ = 500_000

_IMAGES_PER_QUERY, _CALIBRATION_QUERIES, _FEWEST_QUERIES = 12, (120, 400), 50
_FEWEST_IN_GROUP = 100
_ANY_IMAGE = 8  # One of this many queries of a check may be from a crowd.


class Sample(NamedTuple):
    """Rows to search for. The first `ordinary` of them are in no crowd."""

    rows: np.ndarray
    ordinary: int


def uncrowded(snapshot: Snapshot, rows: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Up to `count` of some rows that are in no crowd, in random order."""
    faiss.omp_set_num_threads(1)

    def summarise(some: np.ndarray) -> np.ndarray:
        return summaries(snapshot.profile, snapshot.signatures(some))

    def reach(points: np.ndarray) -> np.ndarray:
        return np.sqrt(faiss.knn(points, witnesses, _NEAR_WITNESSES)[0][:, -1].clip(0))

    witnesses = summarise(random.choice(snapshot.rows, min(snapshot.images, _WITNESSES), replace=False))
    close = min(snapshot.profile.knee, _CLOSE * np.quantile(reach(witnesses), _LONELY))
    close = max(close, _ROUNDING * snapshot.profile.knee)
    pool, kept = random.choice(rows, min(len(rows), _MOST_READ, 256 * count), replace=False), rows[:0]
    for start in range(0, len(pool), _BATCH):
        batch = pool[start : start + _BATCH]
        kept = np.append(kept, batch[reach(summarise(batch)) > close])
        if len(kept) >= count:
            break
    return kept[:count]


def topped_up(sample: np.ndarray, rows: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """A sample with random others of some rows after it, until it has `count` or there are no more."""
    others = random.choice(rows, min(len(rows), count), replace=False)
    return np.append(sample, others[~np.isin(others, sample)][: max(0, count - len(sample))])


def _groups(snapshot: Snapshot, added: int) -> list[np.ndarray]:
    """The rows of the newest shards, which hold the last `added` images, and the other rows; or else all as one group.

    They are measured apart, because new images of another kind would be lost in an average.
    """
    rows = snapshot.rows
    if 0 < added < len(rows):
        first = snapshot.starts[np.searchsorted(snapshot.starts, rows[-added], "right") - 1]
        groups = np.split(rows, [np.searchsorted(rows, first)])
        if min(map(len, groups)) >= _FEWEST_IN_GROUP:
            return groups
    return [rows]


def calibration_queries(snapshot: Snapshot, added: int, seed: int) -> list[np.ndarray]:
    """Each group's queries. Those from a crowd would set the cost of every search, so they are left to widen."""
    groups, random = _groups(snapshot, added), np.random.default_rng([1, seed])
    count = int(np.clip(snapshot.images // _IMAGES_PER_QUERY, *_CALIBRATION_QUERIES))
    samples = [uncrowded(snapshot, rows, count // len(groups), random) for rows in groups]
    if min(map(len, samples)) >= _FEWEST_QUERIES:
        return samples
    sample = uncrowded(snapshot, snapshot.rows, count, random)
    return [topped_up(sample, snapshot.rows, _FEWEST_QUERIES, random)]


def check_queries(snapshot: Snapshot, added: int, count: int) -> list[Sample]:
    """Each group's share of up to `count` queries. Every version and every calibration gets other ones."""
    entry, groups = snapshot.manifest.prefilter, _groups(snapshot, added)
    assert entry
    each, random = count // len(groups), np.random.default_rng([count, snapshot.manifest.version, entry.candidates])
    samples = []
    for rows in groups:
        ordinary = uncrowded(snapshot, rows, each - each // _ANY_IMAGE, random)
        samples.append(Sample(topped_up(ordinary, rows, len(ordinary) + each // _ANY_IMAGE, random), len(ordinary)))
    return samples
