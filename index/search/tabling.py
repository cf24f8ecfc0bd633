"""The nearest neighbours of many stored images at once, for a table.

A search decides for one query at a time how many candidates are enough. Here a whole batch takes each step together:
the prefilter is asked once, and one kernel call scores many queries' candidates. Those that are not yet sure of their
nearest go on to more. The few that are still not sure are searched for one by one.
"""

from functools import partial

import numpy as np

from regionmatch.index.match.distances import Matcher
from regionmatch.index.prefilter import FEWEST_SCORED, are_enough, watched_among
from regionmatch.index.query import Terms, stored_queries
from regionmatch.index.search.picking import reach_of
from regionmatch.index.search.ranking import rank, rank_many
from regionmatch.index.store import Ranking, Snapshot, nearest

_BATCH = 256
_GATHERED = 2048  # Signatures read at a time, about a megabyte.
_WIDER = 4  # The second time that the prefilter is asked, it gives so many times the candidates.
_CANDIDATES_PER_HIT = 30
# The steps in which the candidates are scored. Among some of the images, or those of another store, all may be unlike
# the query, and the prefilter's order is then less sure.
_STEPS_AMONG_ALL, _STEPS_AMONG_SOME = 3, 2
_MOST_HITS = 100  # For more, single searches are as quick.


class _Batch:
    """Some rows of `source` as queries, and the ranking of each that has been `found`."""

    def __init__(self, terms: Terms, matcher: Matcher, source: Snapshot, rows: np.ndarray, k: int) -> None:
        self._terms, self._matcher, self._k = terms, matcher, k
        self._own = rows if source is terms.snapshot else np.full(len(rows), -1)
        self._signatures = source.signatures(rows, terms.profile.extras)
        self._extras = terms.profile.scorer(self._signatures.only(0), terms.rule).extras
        self._vectors: np.ndarray | None = None
        self.found: dict[int, Ranking] = {}

    def _unbounded(self, hits: int) -> np.ndarray:
        """Each query's `best` before any match, with a place for its own row."""
        return np.full((len(self._own), hits + 1), np.inf, np.float32)

    def _distances(self, asking: np.ndarray, rows: np.ndarray, best: np.ndarray) -> np.ndarray:
        """From some queries to `rows`: (rows,) for all of them, or (asking, rows). Their own are infinitely far."""
        count, parts = rows.shape[-1], []
        step = len(asking) if rows.ndim == 1 else max(1, _GATHERED // count)
        for start in range(0, len(asking), step):
            some = asking[start : start + step]
            wanted = rows if rows.ndim == 1 else rows[start : start + step].ravel()
            spans = (np.arange(len(some)) * count * (rows.ndim - 1))[:, None] + [0, count]
            match = partial(self._matcher, self._signatures, some, spans=spans, best=best)
            parts.append(self._terms.snapshot.in_place(match, wanted, self._extras))
        return np.where(rows == self._own[asking, None], np.float32(np.inf), np.concatenate(parts))

    def _finish(
        self, asking: np.ndarray, rows: np.ndarray, distances: np.ndarray, best: np.ndarray, more: np.ndarray
    ) -> None:
        """Rank some queries' scored rows, together with `more` rows that all of them must score."""
        if len(more):
            distances = np.hstack([distances, self._distances(asking, more, best)])
            rows = np.hstack([rows, np.broadcast_to(more, (len(asking), len(more)))])
        order = np.argsort(distances)[:, : self._k + 1]
        least, nearer = np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)
        tied = ((least[:, 1:] == least[:, :-1]) & (least[:, 1:] < np.inf)).any(axis=1).tolist()
        counts = np.count_nonzero(least[:, : self._k] < np.inf, axis=1).tolist()
        for at, (query, count) in enumerate(zip(asking.tolist(), counts, strict=True)):
            if tied[at]:
                self.found[query] = nearest(self._terms.snapshot, rows[at], distances[at], count)
            else:
                self.found[query] = Ranking(nearer[at, :count], least[at, :count])

    def scan(self) -> None:
        """Score all the allowed rows for every query."""
        none = np.empty((len(self._own), 0), np.float32)
        self._finish(np.arange(len(none)), none.astype(np.int64), none, self._unbounded(self._k), self._terms.rows)

    def pick(self, wider: int) -> None:
        """Score the prefilter's candidates in a few steps, for the queries that have no ranking yet."""
        terms = self._terms
        unlike = self._own[0] < 0 or len(terms.rows) < terms.snapshot.images
        steps = _STEPS_AMONG_SOME if unlike else _STEPS_AMONG_ALL
        watched = max(watched_among(terms.snapshot.images, unlike), 2 * self._k)
        asking = np.setdiff1d(np.arange(len(self._own)), list(self.found))
        if not len(asking) or (reach := reach_of(terms, True, wider)) is None:
            return
        prefilter, count, probes = reach
        count = min(max(count, wider * _CANDIDATES_PER_HIT * self._k), len(terms.rows))
        if self._vectors is None:
            self._vectors = prefilter.embedding.vectors(terms.profile, self._signatures)
        rows, estimates = prefilter.table_of_candidates(self._vectors[asking], count, probes, terms.allowed)
        distances, best = np.empty((len(asking), 0), np.float32), self._unbounded(watched)
        going = np.ones(len(asking), bool)
        for tried in (np.arange(1, steps + 1) * rows.shape[1] // steps).tolist():
            if tried < max(watched, FEWEST_SCORED):
                continue
            going &= rows[:, tried - 1] >= 0
            asking, rows, estimates, distances = asking[going], rows[going], estimates[going], distances[going]
            if not len(asking):
                return
            distances = np.hstack([distances, self._distances(asking, rows[:, distances.shape[1] : tried], best)])
            sure = are_enough(estimates, distances, watched) | (tried == len(terms.rows))
            if sure.any():
                self._finish(
                    asking[sure], rows[sure, :tried], distances[sure], best, prefilter.unindexed(terms.allowed)
                )
            going = ~sure


def _of_batch(terms: Terms, source: Snapshot, rows: np.ndarray) -> list[Ranking]:
    matcher = terms.profile.matcher(terms.rule)
    if matcher is None or not terms.k or terms.k > _MOST_HITS or not len(terms.rows):
        return rank_many(terms, stored_queries(terms, source, rows))
    batch = _Batch(terms, matcher, source, rows, terms.k)
    if reach_of(terms, terms.profile.is_usual(terms.rule)):
        batch.pick(1)
        batch.pick(_WIDER)
    elif len(terms.rows) <= _GATHERED:
        batch.scan()
    left = [at for at in range(len(rows)) if at not in batch.found]
    for at, query in zip(left, stored_queries(terms, source, rows[left]) if left else (), strict=True):
        batch.found[at] = rank(terms, query)
    return [batch.found[at] for at in range(len(rows))]


def neighbours_of(terms: Terms, source: Snapshot, rows: np.ndarray) -> list[Ranking]:
    """The `terms.k` nearest for some rows of `source`, which is the snapshot to search or has the same profile."""
    return [
        it for start in range(0, len(rows), _BATCH) for it in _of_batch(terms, source, rows[start : start + _BATCH])
    ]
