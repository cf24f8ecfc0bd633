"""Ranking one version of a store for a query. `Collection` and the jobs both search through this."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.search.options import Options, OwnDistance
from regionmatch.index.search.query import Query, is_usual, whole_matcher
from regionmatch.index.search.rerank import Ranking, nearest, scan
from regionmatch.index.sources.locations import Roots
from regionmatch.index.store.snapshot import Snapshot

if TYPE_CHECKING:
    from regionmatch.index.search.prefilter import Prefilter

STEADY_HITS = 100
"""Up to this many hits, a search reranks the same candidates, so a shorter list is the start of a longer one."""

_LOOKUP_ROWS = 4000  # Scanning this many rows takes as long as asking the prefilter, and misses nothing.
_WATCHED = 10
_WIDER, _WIDEST = 4, 16  # Times the calibrated count: at each further try, and at most.
_WIDEST_SHARE = 0.1  # Of the images. No further try reranks more.


def dynamic_threshold(distances: np.ndarray) -> float:
    """Midway between a query's least and greatest distance (Khidher and Ismail, 2007)."""
    return (float(distances.min()) + float(distances.max())) / 2


class Searcher:
    """Threads may share it."""

    def __init__(self, snapshot: Snapshot, roots: Roots = ()) -> None:
        self.snapshot, self.profile, self.roots = snapshot, snapshot.profile, roots
        self._prefilter: Prefilter | None = None
        self._locks: dict[int, threading.Lock] = {}

    @property
    def prefilter(self) -> Prefilter | None:
        if self._prefilter is None and self.snapshot.manifest.prefilter:
            from regionmatch.index.search.prefilter import Prefilter

            with self._locks.setdefault(os.getpid(), threading.Lock()):
                self._prefilter = self._prefilter or Prefilter(self.snapshot)
        return self._prefilter

    def query(
        self,
        regions: np.ndarray,
        moments: np.ndarray | None = None,
        distance: str | OwnDistance | None = None,
        weights: str | None = None,
    ) -> Query:
        """A query for a whole image. Without its colour moments, the search scans."""
        matcher = whole_matcher(self.profile, regions, distance, weights, lambda: self.snapshot.spread)
        return Query(regions, matcher, moments if is_usual(self.profile, distance, weights) else None)

    def stored_query(self, row: int, distance: str | OwnDistance | None = None, weights: str | None = None) -> Query:
        """A query for a stored image, which is left out of its own hits."""
        shard, place = self.snapshot.locate(row)
        query = self.query(self.snapshot.regions(row), shard.array("moments")[place], distance, weights)
        return query._replace(row=row)

    def _candidates(self, query: Query, k: int, allowed: np.ndarray | None, forced: bool, wider: int) -> np.ndarray:
        """The rows to rerank: the prefilter's choice, or all that are allowed where a scan is as cheap or is needed."""
        rows = self.snapshot.rows if allowed is None else allowed
        entry = self.snapshot.manifest.prefilter
        if entry is None or query.moments is None:
            if forced:
                why = "the store is too small to have a prefilter"
                why = "the prefilter serves only whole images, under the default distance and weights" if entry else why
                raise UsageError(f"{why}; leave out --prefilter")
            return rows
        more = max(1.0, k / STEADY_HITS) * wider
        count = int(entry.candidates * more * max(1.0, self.snapshot.images / entry.trained_on)) + 1
        if count >= len(rows) or (len(rows) <= 2 * count + _LOOKUP_ROWS and not forced):
            return rows
        prefilter, mask = self.prefilter, None
        assert prefilter
        if allowed is not None:
            mask = np.zeros(len(self.snapshot.live), bool)
            mask[allowed] = True
        probes = (
            int(entry.probes * more**0.5) if allowed is None else prefilter.lists
        )  # A filter's best may be in any list.
        found = prefilter.candidates(prefilter.vector(query.regions, query.moments), count, probes, mask)
        return found if len(found) > max(k, STEADY_HITS) else rows

    def prefilters(self, query: Query, allowed: np.ndarray | None = None, forced: bool = False) -> bool:
        """Whether a search for a few hits reranks only some of the images."""
        everything = self.snapshot.images if allowed is None else len(allowed)
        return len(self._candidates(query, _WATCHED, allowed, forced, 1)) < everything

    def rerank(
        self, query: Query, k: int, allowed: np.ndarray | None = None, forced: bool = False, threads: int = 1
    ) -> Ranking:
        """A query's candidates, in no order, with distances that may be infinite beyond the k nearest.

        When one of its ten nearest comes late among them, the prefilter suits this query badly, and is asked for more.
        """
        everything, wider = self.snapshot.images if allowed is None else len(allowed), 1
        while True:
            rows = self._candidates(query, k, allowed, forced, wider)
            distances = scan(self.snapshot, query.matcher, rows, max(k, _WATCHED) + (query.row >= 0), threads)
            if wider == _WIDEST or len(rows) * _WIDER > everything * _WIDEST_SHARE or len(rows) <= STEADY_HITS:
                return Ranking(rows, distances)
            early = len(rows) * 2 // 3
            if distances[early:].min() >= np.partition(distances[:early], _WATCHED - 1)[_WATCHED - 1]:
                return Ranking(rows, distances)
            wider *= _WIDER

    def rank(self, query: Query, options: Options, allowed: np.ndarray | None = None, threads: int = 1) -> Ranking:
        """The hits among the `allowed` rows, or among all."""
        k, limit = options.k, options.threshold
        if k is None or limit == "dynamic" or options.exhaustive:
            rows = self.snapshot.rows if allowed is None else allowed
            wanted = None if k is None or limit == "dynamic" else k + (query.row >= 0)
            distances = scan(self.snapshot, query.matcher, rows, wanted, threads)
        else:
            rows, distances = self.rerank(query, k, allowed, options.prefilter, threads)
        if limit is not None and len(rows):
            within = distances <= np.float64(dynamic_threshold(distances) if limit == "dynamic" else limit)
            rows, distances = rows[within], distances[within]
        ranking = nearest(self.snapshot, rows, distances, k and k + (query.row >= 0))
        return ranking.take(np.flatnonzero(ranking.rows != query.row)[:k]) if query.row >= 0 else ranking
