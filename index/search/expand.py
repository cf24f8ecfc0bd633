"""Expansion: reordering the best hits by diffusion over their neighbour graph (Zhou and others, 2003)."""

import numpy as np

from regionmatch.index.search.query import Query
from regionmatch.index.search.rerank import Ranking, scan_many
from regionmatch.index.search.searcher import Searcher

HEAD = 400


def expanded(searcher: Searcher, query: Query, ranking: Ranking, allowed: np.ndarray | None = None) -> Ranking:
    """A plain ranking, with its first `HEAD` rows in a new order."""
    rows = ranking.rows[:HEAD]
    if len(rows) < 3:
        return ranking
    distances = np.zeros((len(rows) + 1,) * 2)
    distances[1:, 1:] = scan_many(searcher.snapshot, [searcher.stored_query(row).matcher for row in rows], rows)
    distances[0, 1:] = distances[1:, 0] = ranking.distances[:HEAD]
    np.fill_diagonal(distances, np.inf)
    ranks = distances.argsort(axis=1, kind="stable").argsort(axis=1)
    edges = np.where((ranks < 20) & (distances < np.inf), (ranks + 1.0) ** -0.5, 0)
    edges = np.minimum(edges, edges.T) + 0.05 * np.maximum(edges, edges.T)
    scale = edges.sum(axis=1) ** -0.5
    scores = np.linalg.solve(np.eye(len(edges)) - 0.9 * scale[:, None] * edges * scale, np.eye(len(edges))[0])[1:]
    return ranking.take(np.r_[np.argsort(-scores, kind="stable"), len(rows) : len(ranking.rows)])
