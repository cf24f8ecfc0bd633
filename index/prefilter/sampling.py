"""Samples of a store that leave out its crowds.

A *crowd* is a large set of identical or nearly identical images, such as placeholders or blank scans. A plain random
sample could hold little else, and would then say nothing about the other images.
"""

import faiss
import numpy as np

from regionmatch.index.prefilter.embedding import summaries
from regionmatch.index.store import Snapshot

_WITNESSES, _NEAR_WITNESSES = 1024, 4  # An image is in a crowd if so many of these random images are close to it.
_LONELY = 0.995  # The quantile of images that sets the store's own scale.
_CLOSE = 0.25  # Of that scale.
_BATCH = 2048
_MOST_READ = 500_000


def uncrowded(snapshot: Snapshot, rows: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Up to `count` of some rows that are in no crowd, in random order."""
    faiss.omp_set_num_threads(1)

    def summarise(some: np.ndarray) -> np.ndarray:
        return summaries(snapshot.profile, snapshot.signatures(some))

    def reach(points: np.ndarray) -> np.ndarray:
        return np.sqrt(faiss.knn(points, witnesses, _NEAR_WITNESSES)[0][:, -1].clip(0))

    witnesses = summarise(random.choice(snapshot.rows, min(snapshot.images, _WITNESSES), replace=False))
    close = min(snapshot.profile.knee, _CLOSE * np.quantile(reach(witnesses), _LONELY))
    close = max(close, snapshot.profile.knee / 24)  # Rounding alone must not part identical images.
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
