"""From a query to its ranking: candidates, exact scores, the threshold, and expansion.

A query has one list of hits for a version, and `k` only says where to stop reading it. The list is made in rounds. Each
round scores more candidates than the last, and appends the nearest that are not yet listed. Nothing that decides a
round depends on `k`, and no round changes what an earlier one listed.
"""

from collections.abc import Iterator

import numpy as np

from regionmatch.index.prefilter import TOP, is_enough
from regionmatch.index.query import Query, Terms
from regionmatch.index.search.picking import candidates
from regionmatch.index.store import Ranking, nearest, scan

_DEEPER, _WIDER = 10, 5  # Each round makes the list so many times as long, from so many times the candidates.
_FEWEST_CANDIDATES = 10 * TOP


def dynamic_threshold(distances: np.ndarray) -> float:
    """Midway between a query's least and greatest distance (Khidher and Ismail, 2007)."""
    return (float(distances.min()) + float(distances.max())) / 2


def _rounds(terms: Terms, query: Query, k: int, threads: int, head: int = TOP) -> Iterator[tuple[Ranking, int]]:
    """Each round's scored rows, in no order, and the list's length after it, up to k. The first lists `head` hits.

    A distance beyond that many hits may be infinite. Candidates that are not enough make no round. Once the prefilter
    would save nothing, one scan gives the rest of the list.
    """
    length, wider, own = head, 1 if head == TOP else _WIDER, query.row >= 0
    while (found := candidates(terms, query, wider)) is not None:
        if len(found.rows) > max(length, _FEWEST_CANDIDATES):
            distances = scan(terms.snapshot, query.scorer, found.rows, max(min(k, length), TOP) + own, threads)
            if is_enough(found.distances, np.where(found.rows == query.row, np.inf, distances) if own else distances):
                yield Ranking(found.rows, distances), min(k, length)
                if k <= length:
                    return
                length *= _DEEPER
        wider *= _WIDER
    yield Ranking(terms.rows, scan(terms.snapshot, query.scorer, terms.rows, k + own, threads)), k


def rerank(terms: Terms, query: Query) -> Ranking:
    """The rows that a search for ten hits scores, and their distances, in no order."""
    return next(_rounds(terms, query, TOP, 1))[0]


def _nearest_others(terms: Terms, query: Query, scored: Ranking, k: int | None) -> Ranking:
    """The k nearest of some scored rows, without the query's own."""
    if query.row < 0:
        return nearest(terms.snapshot, *scored, k)
    ranking = nearest(terms.snapshot, *scored, k and k + 1)
    return ranking.take(np.flatnonzero(ranking.rows != query.row)[:k])


def _within(ranking: Ranking, limit: float | str | None) -> Ranking:
    if limit is None or not len(ranking.rows):
        return ranking
    greatest = dynamic_threshold(ranking.distances) if limit == "dynamic" else limit
    return ranking.take(ranking.distances <= np.float64(greatest))


def _listed(terms: Terms, query: Query, k: int, threads: int, head: int) -> Ranking:
    """The first k hits of the query's list."""
    rounds = _rounds(terms, query, k, threads, head)
    listed = _nearest_others(terms, query, *next(rounds))
    for scored, length in rounds:
        best = _nearest_others(terms, query, scored, length)
        new = best.take(np.flatnonzero(~np.isin(best.rows, listed.rows))[: length - len(listed.rows)])
        listed = Ranking(np.append(listed.rows, new.rows), np.append(listed.distances, new.distances))
    return listed


def _by_distance(terms: Terms, query: Query, k: int | None, threads: int, head: int = TOP) -> Ranking:
    limit = terms.options.get("threshold")
    if k is not None and limit != "dynamic" and not terms.options.get("exhaustive"):
        return _within(_listed(terms, query, k, threads, head), limit)
    pruned_to = None if limit == "dynamic" else k and k + (query.row >= 0)
    scored = Ranking(terms.rows, scan(terms.snapshot, query.scorer, terms.rows, pruned_to, threads))
    return _nearest_others(terms, query, _within(scored, limit), k)


def rank(terms: Terms, query: Query, threads: int = 1) -> Ranking:
    """A query's hits, as rows. Expansion reorders the same hits whatever k is."""
    if not terms.options.get("expand"):
        return _by_distance(terms, query, terms.k, threads)
    from regionmatch.index.search.expand import HEAD, expanded

    plain = _by_distance(terms, query, terms.k and max(terms.k, HEAD), threads, HEAD)
    return expanded(terms.snapshot, query, plain).take(slice(terms.k))
