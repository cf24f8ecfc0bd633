"""From a query to its ranking: candidates, exact scores, the threshold, and expansion.

A query has one list of hits for a version, and `k` only says where to stop reading it. The list is made in rounds. Each
round scores more candidates than the last, and appends the nearest that are not yet listed. Nothing that decides a
round depends on `k`, and no round changes what an earlier one listed.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from regionmatch.index.prefilter import FEWEST_SCORED, TOP, wanted, watched_among
from regionmatch.index.query import Query, Terms
from regionmatch.index.runtime import kernel
from regionmatch.index.search.parts import palette_scored
from regionmatch.index.search.picking import candidates_of_many, picker, unindexed
from regionmatch.index.store import Ranking, nearest, scan

_DEEPER, _WIDER = 10, 5  # Each round makes the list so many times as long, from so many times the candidates.
_FIRST_SHARE = 0.5  # The search for the first ten hits begins with this share of the candidates.
_SPARE = 1.25  # A further step scores this many times what seems to be needed, so that it is usually the last.
_AGAIN = 3  # When the candidates run out, the prefilter is asked for so many times as many.


def dynamic_threshold(distances: np.ndarray) -> float:
    """Midway between a query's least and greatest distance (Khidher and Ismail, 2007)."""
    return (float(distances.min()) + float(distances.max())) / 2


@kernel
def _places_among(others: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each row's place among some others, or −1. A hash table takes a tenth of the time of sorting both."""
    size = 4
    while size < 4 * len(others):
        size *= 2
    table, places = np.full(size, -1, np.int32), np.empty(len(rows), np.int64)

    def slot_of(row: int) -> int:
        slot = row * 0x9E3779B1 >> 16 & size - 1
        while table[slot] >= 0 and others[table[slot]] != row:
            slot = slot + 1 & size - 1
        return slot

    for place, row in enumerate(others):
        table[slot_of(row)] = place
    for place, row in enumerate(rows):
        places[place] = table[slot_of(row)]
    return places


def _scored(terms: Terms, query: Query, rows: np.ndarray, k: int, threads: int, earlier: Ranking | None) -> Ranking:
    """Some rows with their distances, which are exact for the k nearest. Those in `earlier` are not scored again."""
    if earlier is not None:
        places = _places_among(earlier.rows, rows)
        distances, new = earlier.distances[places], places < 0
        known = np.sort(distances[~new])[:k]
        if len(known) == k and np.array_equal(known, np.sort(earlier.distances)[:k]):  # Those that pruned are all here.
            distances[new] = scan(terms.snapshot, query.scorer, rows[new], k, threads, known)
            return Ranking(rows, distances)
    return Ranking(rows, scan(terms.snapshot, query.scorer, rows, k, threads))


def _extended(terms: Terms, query: Query, scored: Ranking, rows: np.ndarray, k: int, threads: int) -> Ranking:
    """Some scored rows, and then others."""
    if not len(rows):
        return scored
    distances = scan(terms.snapshot, query.scorer, rows, k, threads, np.sort(scored.distances)[:k])
    return Ranking(np.concatenate([scored.rows, rows]), np.concatenate([scored.distances, distances]))


def _rounds(
    terms: Terms, query: Query, k: int, threads: int, head: int = TOP, first: Ranking | None = None
) -> Iterator[tuple[Ranking, int]]:
    """Each round's scored rows, in no order, and the list's length after it, up to k. The first lists `head` hits.

    A distance beyond that many hits may be infinite. A round scores candidates in steps, until it has as many as it
    `wanted`. Once the prefilter would save nothing, one scan gives the rest of the list. `first` has the first
    candidates, if they are known.
    """
    length, wider, scored, step, own = head, 1 if head == TOP else _WIDER, None, 0, query.row >= 0
    watched = watched_among(terms.snapshot.images, terms.allowed is not None)
    pick = picker(terms, query, threads)
    while (found := first or pick(wider)) is not None:
        first, count, exact = None, len(found.rows), max(min(k, length) + own, watched)
        step = max(step, FEWEST_SCORED, int(count * _FIRST_SHARE)) if length == TOP else count
        if count > max(length + own, FEWEST_SCORED):
            scored = _scored(terms, query, found.rows[:step], exact, threads, scored)
            while (tried := len(scored.rows)) < (needed := wanted(found.distances, scored.distances, watched)):
                step = int(needed * _SPARE)
                if tried == count:
                    break
                scored = _extended(terms, query, scored, found.rows[tried:step], exact, threads)
            if tried >= min(needed, len(terms.rows)):
                yield _extended(terms, query, scored, unindexed(terms, query), exact, threads), min(k, length)
                if k <= length:
                    return
                length, wider, scored = length * _DEEPER, wider * _WIDER, None
                continue
        wider *= _AGAIN
    yield _scored(terms, query, terms.rows, k + own, threads, None), k


def rerank(terms: Terms, query: Query) -> Ranking:
    """The rows that a search for ten hits scores, and their distances, in no order."""
    return next(_rounds(terms, query, TOP, 1))[0]


def _nearest_others(terms: Terms, query: Query, scored: Ranking, k: int | None) -> Ranking:
    """The k nearest of some scored rows, without the query's own."""
    return nearest(terms.snapshot, *scored, k, query.row)


def _within(ranking: Ranking, limit: float | str | None) -> Ranking:
    if limit is None or not len(ranking.rows):
        return ranking
    greatest = dynamic_threshold(ranking.distances) if limit == "dynamic" else limit
    return ranking.take(ranking.distances <= np.float64(greatest))


def _listed(terms: Terms, query: Query, k: int, threads: int, head: int, first: Ranking | None) -> Ranking:
    """The first k hits of the query's list. The list ends with the round that passes the threshold."""
    rounds = _rounds(terms, query, k, threads, head, first)
    listed, limit = _nearest_others(terms, query, *next(rounds)), terms.options.get("threshold")
    while (limit is None or (listed.distances <= np.float64(limit)).all()) and (step := next(rounds, None)):
        best, length = _nearest_others(terms, query, *step), step[1]
        new = best.take(np.flatnonzero(~np.isin(best.rows, listed.rows))[: length - len(listed.rows)])
        listed = Ranking(np.append(listed.rows, new.rows), np.append(listed.distances, new.distances))
    return listed


def _must_scan(terms: Terms) -> bool:
    return terms.k is None or terms.options.get("threshold") == "dynamic" or bool(terms.options.get("exhaustive"))


def _by_distance(terms: Terms, query: Query, k: int | None, threads: int, head: int, first: Ranking | None) -> Ranking:
    limit = terms.options.get("threshold")
    if (bounded := palette_scored(terms, query, k, threads)) is not None:
        return _nearest_others(terms, query, _within(bounded, limit), k)
    if k and not _must_scan(terms):
        return _within(_listed(terms, query, k, threads, head, first), limit)
    pruned_to = None if limit == "dynamic" else k and k + (query.row >= 0)
    scored = Ranking(terms.rows, scan(terms.snapshot, query.scorer, terms.rows, pruned_to, threads))
    return _nearest_others(terms, query, _within(scored, limit), k)


def rank(terms: Terms, query: Query, threads: int = 1, first: Ranking | None = None) -> Ranking:
    """A query's hits, as rows. Expansion reorders the same hits whatever k is. `first` is for `rank_many`."""
    if not terms.options.get("expand"):
        return _by_distance(terms, query, terms.k, threads, TOP, first)
    from regionmatch.index.search.expand import HEAD, expanded

    plain = _by_distance(terms, query, terms.k and max(terms.k, HEAD), threads, HEAD, None)
    return expanded(terms, query, plain).take(slice(terms.k))


def rank_many(terms: Terms, queries: Sequence[Query]) -> list[Ranking]:
    """`rank` for queries of one kind, on one thread. Their first candidates are picked together."""
    alone = not queries or _must_scan(terms) or terms.options.get("expand")
    firsts = [None] * len(queries) if alone else candidates_of_many(terms, queries)
    return [rank(terms, query, 1, first) for query, first in zip(queries, firsts, strict=True)]
