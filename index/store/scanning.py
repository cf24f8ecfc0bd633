"""Exact distances between a query and rows of a store."""

import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.match import Scorer, works_in_place
from regionmatch.index.runtime import across, brief_kernel, kernel
from regionmatch.index.store.snapshot import Snapshot

_BLOCK_COSTS = 1 << 18  # A megabyte. Smaller blocks take the GIL more often, and larger ones leave the cache.
_ROWS_PER_THREAD = 3000  # Fewer are done before another thread has woken. A block that is not copied has so many.
_FEW_HITS = 64  # Picking up to this many by insertion is quicker than NumPy's calls.
_MOST_PRUNED = 2000  # For more hits than this, keeping the best in order costs more than pruning saves.


class Ranking(NamedTuple):
    """Rows of a snapshot, the best first, with their float32 distances."""

    rows: np.ndarray
    distances: np.ndarray

    def take(self, which: slice | np.ndarray) -> "Ranking":
        return Ranking(self.rows[which], self.distances[which])


def _block_rows(snapshot: Snapshot, width: int) -> int:
    return max(1, int(_BLOCK_COSTS / (width * snapshot.mean_regions)))


def _blocks(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]


def _first_best(k: int | None, known: np.ndarray | None) -> np.ndarray:
    best = np.empty(k if k and k <= _MOST_PRUNED else 0, np.float32)
    best[:] = np.inf if known is None else known[: len(best)]
    return best


def _distances(snapshot: Snapshot, scorer: Any, rows: np.ndarray, best: np.ndarray) -> np.ndarray:
    if works_in_place(scorer):
        return snapshot.in_place(lambda block: scorer.distances(block, best), rows, scorer.extras)
    return np.asarray(scorer.distances(snapshot.signatures(rows, scorer.extras), best), np.float32)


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
    step = _ROWS_PER_THREAD if works_in_place(scorer) else _block_rows(snapshot, scorer.width)
    if 0 < len(rows) <= step:
        return _distances(snapshot, scorer, rows, _first_best(k, known))
    out = np.empty(len(rows), np.float32)
    shared = iter(_blocks(len(rows), step))  # Each thread takes the next, so all begin with the most promising rows.

    def work(_: int) -> None:
        best = _first_best(k, known)
        for block in shared:
            out[block] = _distances(snapshot, scorer, rows[block], best)

    across(threads, work, range(max(1, min(threads, len(rows) // _ROWS_PER_THREAD))))
    return out


def scan_many(snapshot: Snapshot, scorers: Sequence[Scorer], rows: np.ndarray) -> np.ndarray:
    """(queries, rows): every distance, reading each signature once for all the queries."""
    out = np.empty((len(scorers), len(rows)), np.float32)
    for block in _blocks(len(rows), _block_rows(snapshot, max(scorer.width for scorer in scorers))):
        signatures = snapshot.signatures(rows[block], scorers[0].extras)
        for distances, scorer in zip(out, scorers, strict=True):
            distances[block] = scorer.distances(signatures)
    return out


@kernel
def least(distances: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` least distances, or of all, the least first. It suits a small count."""
    places, held = np.empty(min(count, len(distances)), np.int64), 0
    for place in range(len(distances)):
        if held == len(places) and not distances[place] < distances[places[held - 1]]:
            continue
        held = min(held + 1, len(places))
        at = held - 1
        while at and distances[places[at - 1]] > distances[place]:
            places[at], at = places[at - 1], at - 1
        places[at] = place
    return places


@brief_kernel
def _untied(rows: np.ndarray, distances: np.ndarray, k: int, without: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """The k nearest rows other than `without`, their distances, and whether no tie leaves their order open."""
    found, apart, count, sure = np.empty(k + 2, np.int64), np.empty(k + 2, distances.dtype), 0, True
    for place in least(distances, k + 2):
        if rows[place] != without and count <= k:
            sure &= count == 0 or apart[count - 1] < distances[place]
            found[count], apart[count], count = rows[place], distances[place], count + 1
    return found[: min(count, k)], apart[: min(count, k)], sure


def nearest(snapshot: Snapshot, rows: np.ndarray, distances: np.ndarray, k: int | None, without: int = -1) -> Ranking:
    """The k nearest of some rows other than `without`, or all of them, with ties in key order."""
    if k and k <= _FEW_HITS:
        found, apart, sure = _untied(rows, distances, k, without)
        if sure:
            return Ranking(found, apart)
    if without >= 0:
        ranking = nearest(snapshot, rows, distances, k and k + 1)
        return ranking.take(np.flatnonzero(ranking.rows != without)[:k])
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
