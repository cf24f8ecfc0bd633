"""From a query to its ranking: candidates, exact scores, the threshold, and expansion."""

import numpy as np

from regionmatch.index.query import Query, Terms
from regionmatch.index.search.picking import STEADY_HITS, candidates
from regionmatch.index.store import Ranking, nearest, scan

_WATCHED = 10
_WIDER, _WIDEST = 4, 16  # Times the calibrated count: at each further try, and at most.
_WIDEST_SHARE = 0.1  # Of the images. No further try scores more.


def dynamic_threshold(distances: np.ndarray) -> float:
    """Midway between a query's least and greatest distance (Khidher and Ismail, 2007)."""
    return (float(distances.min()) + float(distances.max())) / 2


def rerank(terms: Terms, query: Query, k: int, threads: int = 1) -> Ranking:
    """A query's candidates and their distances, in no order. Beyond the k nearest, a distance may be infinite.

    If one of the ten nearest is in the last third of the candidates, more may lie beyond them, so it takes more.
    """
    wider = 1
    while True:
        rows = candidates(terms, query, k, wider)
        distances = scan(terms.snapshot, query.scorer, rows, max(k, _WATCHED) + (query.row >= 0), threads)
        if wider == _WIDEST or len(rows) * _WIDER > len(terms.rows) * _WIDEST_SHARE or len(rows) <= STEADY_HITS:
            return Ranking(rows, distances)
        early = len(rows) * 2 // 3
        if distances[early:].min() >= np.partition(distances[:early], _WATCHED - 1)[_WATCHED - 1]:
            return Ranking(rows, distances)
        wider *= _WIDER


def _by_distance(terms: Terms, query: Query, k: int | None, threads: int) -> Ranking:
    snapshot, limit = terms.snapshot, terms.options.get("threshold")
    with_itself = k and k + (query.row >= 0)
    if k is None or limit == "dynamic" or terms.options.get("exhaustive"):
        rows = terms.rows
        distances = scan(snapshot, query.scorer, rows, None if limit == "dynamic" else with_itself, threads)
    else:
        rows, distances = rerank(terms, query, k, threads)
    if limit is not None and len(rows):
        within = distances <= np.float64(dynamic_threshold(distances) if limit == "dynamic" else limit)
        rows, distances = rows[within], distances[within]
    ranking = nearest(snapshot, rows, distances, with_itself)
    return ranking.take(np.flatnonzero(ranking.rows != query.row)[:k]) if query.row >= 0 else ranking


def rank(terms: Terms, query: Query, threads: int = 1) -> Ranking:
    """A query's hits, as rows. Expansion reorders the same number of hits whatever k is."""
    if not terms.options.get("expand"):
        return _by_distance(terms, query, terms.k, threads)
    from regionmatch.index.search.expand import HEAD, expanded

    plain = _by_distance(terms, query, terms.k and max(terms.k, HEAD), threads)
    return expanded(terms.snapshot, query, plain).take(slice(terms.k))
