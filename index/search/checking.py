"""Measuring recall, by running searches as users do and comparing their hits with the true neighbours."""

from typing import NamedTuple

import numpy as np

from regionmatch.index.match import UNPRUNED, Flows, Rule, Scorer, Signatures
from regionmatch.index.prefilter import TOP, prefilter_under, reach_under, rules_of, true_neighbours
from regionmatch.index.query import Terms, row_query
from regionmatch.index.search.ranking import rerank
from regionmatch.index.store import Snapshot

_REACH = 4  # Times a search's candidates.
_LEAST_REACH = 2000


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


def _check_under(snapshot: Snapshot, sample: np.ndarray, rows: np.ndarray, rule: Rule) -> list[Checked]:
    terms = Terms(snapshot, prefilter=True, colour_weight=rule.colour_weight)
    embedding, (usual, _) = prefilter_under(snapshot, rule).embedding, reach_under(snapshot, rule)

    def check(row: int) -> Checked:
        query = row_query(terms, row)
        vector = embedding.vectors(terms.profile, query.signature)
        true = true_neighbours(snapshot, row, vector, max(_LEAST_REACH, _REACH * usual), sample, rule)
        scored = rerank(terms, query._replace(scorer=_WithoutCopies(query.scorer, true.floor)))
        found = np.count_nonzero(scored.distances[scored.rows != row] <= true.distances[-1])
        missed = np.count_nonzero((true.distances < true.distances[-1]) & ~np.isin(true.rows, scored.rows))
        return Checked(min(found, TOP - missed) / TOP, len(scored.rows) > usual)

    return [check(row) for row in rows.tolist()]


def check_searches(snapshot: Snapshot, scanned: int, rows: np.ndarray) -> list[Checked]:
    """Search for some stored images through the prefilter. An image that ties with a true neighbour counts as one.

    The true neighbours are sought among `scanned` random images, as well as far down the prefilter's order. With
    several colour weights to check, recall is that of the worst weight, and widening that of the usual one.
    """
    sample = np.sort(np.random.default_rng(rows).choice(snapshot.rows, min(scanned, snapshot.images), replace=False))
    checks = [_check_under(snapshot, sample, rows, rule) for rule in rules_of(snapshot.profile)]
    worst = min(checks, key=lambda searches: sum(search.recall for search in searches))
    return [Checked(low.recall, usual.widened) for low, usual in zip(worst, checks[0], strict=True)]
