"""Expansion: reordering the best hits by diffusion over their neighbour graph (Zhou and others, 2003).

The constants were chosen on the even-numbered classes of the three labelled sets; `benchmarks.expansion` checks them.
"""

import numpy as np

from regionmatch.index.match import VECTOR, Signatures
from regionmatch.index.query import Query, Terms
from regionmatch.index.runtime import kernel
from regionmatch.index.search.neighbours import nearest_neighbours
from regionmatch.index.store import Ranking

HEAD = 500  # The hits that are reordered.
NEIGHBOURS = 20
FALL = 10.0  # A neighbour a tenth further than the nearest has 1/e of its weight.
COPY = 0.7  # The nearest counts as at least this share of the last one's distance, or a copy would take all weight.
ONE_SIDED = 0.08  # What an edge counts for when the other end does not return it.
DAMPING = 0.9
SEEDS = 5  # The best plain hits, which are sources beside the query.
SEED_WEIGHT = 0.3
STEPS = 20


@kernel
def _diffuse(neighbours: np.ndarray, weights: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """D^−¼ (I − `DAMPING` · D^−½ A D^−½)⁻¹ sources, by a series, where D holds the sums of A's rows.

    `neighbours` and `weights` are (nodes, k), and give W. A is √(W ∘ Wᵀ) + `ONE_SIDED` · (W + Wᵀ).
    """
    ends, strengths = np.empty((neighbours.size, 2), np.uint32), np.empty(neighbours.size)
    edges, degrees = 0, np.full(len(sources), 1e-12)
    for node, rank in np.ndindex(neighbours.shape):
        other, there, back = neighbours[node, rank], weights[node, rank], 0.0
        if other >= 0:
            for place in range(neighbours.shape[1]):
                back = weights[other, place] if neighbours[other, place] == node else back
            if back == 0 or node < other:
                ends[edges, 0], ends[edges, 1] = node, other
                strengths[edges] = np.sqrt(there * back) + ONE_SIDED * (there + back)
                degrees[node] += strengths[edges]
                degrees[other] += strengths[edges]
                edges += 1
    for edge in range(edges):
        strengths[edge] *= DAMPING / np.sqrt(degrees[ends[edge, 0]] * degrees[ends[edge, 1]])
    scores = sources
    for _ in range(STEPS):
        scores, before = sources.copy(), scores
        for edge in range(edges):
            scores[ends[edge, 0]] += strengths[edge] * before[ends[edge, 1]]
            scores[ends[edge, 1]] += strengths[edge] * before[ends[edge, 0]]
    return scores / np.sqrt(np.sqrt(degrees))


def diffused(neighbours: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The hits' new order, under any measure of distance.

    Node 0 is the query, and its hits follow in plain order. Both arrays are (nodes, `NEIGHBOURS`): each node's nearest
    others and their distances, padded with −1 and infinity.
    """
    furthest = np.where(neighbours >= 0, distances, 0).max(axis=1, keepdims=True)
    nearest = np.maximum(distances[:, :1], COPY * furthest) + 1e-12
    weights = np.exp(-FALL * np.maximum(distances / nearest - 1, 0)) / np.sqrt(1 + np.arange(distances.shape[1]))
    places = np.arange(len(neighbours))
    sources = np.where(places <= SEEDS, SEED_WEIGHT / np.maximum(places, SEED_WEIGHT), 0)
    return np.argsort(-_diffuse(neighbours, weights, sources)[1:], kind="stable")


def _is_same(image: Signatures, query: Signatures, weight: float) -> bool:
    same_regions = weight == 0 or np.array_equal(image.regions, query.regions)
    return same_regions and all(np.array_equal(rows, query.extras[name]) for name, rows in image.extras.items())


def expanded(terms: Terms, query: Query, ranking: Ranking) -> Ranking:
    """A plain ranking, with its first `HEAD` rows in a new order. The query's exact copies stay in front."""
    snapshot, head, own, copies = terms.snapshot, ranking.rows[:HEAD], query.signature, 0
    weight = terms.profile.weight_of(terms.rule)
    names = [VECTOR] if weight < 1 else []
    while copies < len(head) and _is_same(snapshot.signatures(head[copies : copies + 1], names), own, weight):
        copies += 1
    if len(head) - copies < 3:
        return ranking
    hits = snapshot.signatures(head[copies:], names)
    regions = own.regions if weight else hits.image(0)  # A vector alone has none, and at this weight any will do.
    nodes = Signatures(
        np.append(0, hits.offsets + len(regions)),
        np.concatenate([regions, hits.regions]),
        {name: np.concatenate([own.extras[name], rows]) for name, rows in hits.extras.items()},
    )
    order = diffused(*nearest_neighbours(terms.profile, nodes, NEIGHBOURS, weight))
    return ranking.take(np.r_[:copies, copies + order, len(head) : len(ranking.rows)])
