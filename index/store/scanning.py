"""Exact distances between a query and rows of a store."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.index.match import Scorer
from regionmatch.index.runtime import across
from regionmatch.index.store.snapshot import Snapshot

_BLOCK_COSTS = 1 << 18  # A megabyte. Smaller blocks take the GIL more often, and larger ones leave the cache.
_ROWS_PER_THREAD = 3000  # Fewer are done before another thread has woken.
_MOST_PRUNED = 2000  # For more hits than this, keeping the best in order costs more than pruning saves.


class Ranking(NamedTuple):
    """Rows of a snapshot, the best first, with their float32 distances."""

    rows: np.ndarray
    distances: np.ndarray

    def take(self, which: slice | np.ndarray) -> "Ranking":
        return Ranking(self.rows[which], self.distances[which])


def _blocks(snapshot: Snapshot, count: int, width: int) -> Iterator[slice]:
    step = max(1, int(_BLOCK_COSTS / (width * snapshot.mean_regions)))
    return (slice(start, start + step) for start in range(0, count, step))


def scan(
    snapshot: Snapshot,
    scorer: Scorer,
    rows: np.ndarray,
    k: int | None = None,
    threads: int = 1,
    known: np.ndarray | None = None,
) -> np.ndarray:
    """The distance to each row. With `k`, those that are surely not among the k nearest may be infinite instead.

    `known` has the ascending distances to k other rows, which count among the k nearest too.
    """
    out = np.empty(len(rows), np.float32)
    blocks = _blocks(snapshot, len(rows), scorer.width)
    shared = iter(list(blocks))  # Each thread takes the next block, so all begin with the most promising rows.

    def work(_: int) -> None:
        best = np.full(k if k and k <= _MOST_PRUNED else 0, np.inf, np.float32)
        if known is not None:
            best[:] = known[: len(best)]
        for block in shared:
            out[block] = scorer.distances(snapshot.signatures(rows[block], scorer.extras), best)

    across(threads, work, range(max(1, min(threads, len(rows) // _ROWS_PER_THREAD))))
    return out


def scan_many(snapshot: Snapshot, scorers: Sequence[Scorer], rows: np.ndarray) -> np.ndarray:
    """(queries, rows): every distance, reading each signature once for all the queries."""
    out = np.empty((len(scorers), len(rows)), np.float32)
    for block in _blocks(snapshot, len(rows), max(scorer.width for scorer in scorers)):
        signatures = snapshot.signatures(rows[block], scorers[0].extras)
        for distances, scorer in zip(out, scorers, strict=True):
            distances[block] = scorer.distances(signatures)
    return out


def nearest(snapshot: Snapshot, rows: np.ndarray, distances: np.ndarray, k: int | None) -> Ranking:
    """The k nearest of some rows, or all of them, with ties in key order."""
    if k is not None and k < len(rows):
        near = np.flatnonzero(distances <= np.partition(distances, k - 1)[k - 1])
        rows, distances = rows[near], distances[near]
    order = np.argsort(distances, kind="stable")
    rows, distances = rows[order], distances[order]
    same = distances[1:] == distances[:-1]
    if not same.any():
        return Ranking(rows[:k], distances[:k])
    tied = np.diff(np.concatenate([[0], same, [0]]))
    for start, last in zip(np.flatnonzero(tied > 0).tolist(), np.flatnonzero(tied < 0).tolist(), strict=True):
        count = min(last + 1, k or len(rows)) - start
        rows[start : start + count] = heapq.nsmallest(count, rows[start : last + 1].tolist(), key=snapshot.key)
    return Ranking(rows[:k], distances[:k])
