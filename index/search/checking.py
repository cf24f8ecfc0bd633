"""Measuring recall, by running searches as users do and comparing their hits with the true neighbours."""

from typing import NamedTuple

import numpy as np

from regionmatch.index.match import UNPRUNED, Flows, Rule, Scorer, Signatures
from regionmatch.index.prefilter import (
    TOP,
    Neighbours,
    neighbours_among,
    prefilter_under,
    reach_under,
    rules_of,
    true_neighbours,
)
from regionmatch.index.query import Query, Terms, row_query, stand_in_part
from regionmatch.index.search.parts import part_picker
from regionmatch.index.search.ranking import rerank
from regionmatch.index.store import Ranking, Snapshot

_REACH = 3  # Times a search's candidates.
_LEAST_REACH = 2000
_BOX_REACH = 2  # Times the candidates that a search asks for, of which it usually scores under half.


class Checked(NamedTuple):
    """One search: the share of the true ten nearest that it found, and whether it took more candidates than usual."""

    recall: float
    widened: bool


class _WithoutCopies:
    """A `Scorer` that puts every image nearer than `floor` out of reach. It cannot prune."""

    def __init__(self, scorer: Scorer, floor: np.float32) -> None:
        self._scorer, self._floor, self.width, self.extras = scorer, floor, scorer.width, scorer.extras

    def distances(self, block: Signatures, best: np.ndarray = UNPRUNED) -> np.ndarray:
        distances = self._scorer.distances(block)
        return np.where(distances < self._floor, np.float32(np.inf), distances)

    def flows(self, image: Signatures) -> Flows:
        return self._scorer.flows(image)


def _compared(terms: Terms, query: Query, true: Neighbours, usual: int) -> Checked:
    scored = rerank(terms, query._replace(scorer=_WithoutCopies(query.scorer, true.floor)))
    found = np.count_nonzero(scored.distances[scored.rows != query.row] <= true.distances[-1])
    missed = np.count_nonzero((true.distances < true.distances[-1]) & ~np.isin(true.rows, scored.rows))
    return Checked(min(found, TOP - missed) / TOP, len(scored.rows) > usual)


def _sample(snapshot: Snapshot, scanned: int, rows: np.ndarray) -> np.ndarray:
    return np.sort(np.random.default_rng(rows).choice(snapshot.rows, min(scanned, snapshot.images), replace=False))


def _check_under(snapshot: Snapshot, sample: np.ndarray, rows: np.ndarray, rule: Rule) -> list[Checked]:
    terms = Terms(snapshot, prefilter=True, colour_weight=rule.colour_weight)
    embedding, (usual, _) = prefilter_under(snapshot, rule).embedding, reach_under(snapshot, rule)

    def check(row: int) -> Checked:
        query = row_query(terms, row)
        vector = embedding.vectors(terms.profile, query.signature)
        true = true_neighbours(snapshot, row, vector, max(_LEAST_REACH, _REACH * usual), sample, rule)
        return _compared(terms, query, true, usual)

    return [check(row) for row in rows.tolist()]


def check_searches(snapshot: Snapshot, scanned: int, rows: np.ndarray) -> list[Checked]:
    """Search for some stored images through the prefilter. An image that ties with a true neighbour counts as one.

    The true neighbours are sought among `scanned` random images, as well as far down the prefilter's order. With
    several colour weights to check, recall is that of the worst weight, and widening that of the usual one.
    """
    sample = _sample(snapshot, scanned, rows)
    checks = [_check_under(snapshot, sample, rows, rule) for rule in rules_of(snapshot.profile)]
    worst = min(checks, key=lambda searches: sum(search.recall for search in searches))
    return [Checked(low.recall, usual.widened) for low, usual in zip(worst, checks[0], strict=True)]


def check_boxes(snapshot: Snapshot, scanned: int, rows: np.ndarray) -> list[Checked]:
    """The same for parts. A job has no pixels, so each part is a stored image's regions under random weights."""
    terms, sample = Terms(snapshot, prefilter=True), _sample(snapshot, scanned, rows)

    def check(row: int) -> Checked:
        query = stand_in_part(terms, row)
        if (offered := part_picker(terms, query)(_BOX_REACH)) is None:
            offered = Ranking(snapshot.rows, snapshot.rows)
        true = neighbours_among(snapshot, row, query.scorer, offered.rows, np.arange(len(offered.rows)), sample)
        return _compared(terms, query, true, len(offered.rows) // _BOX_REACH)

    return [check(row) for row in rows.tolist()]
