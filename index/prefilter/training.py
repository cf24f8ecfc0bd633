"""Fitting the prefilter's embedding to a sample of a store.

k-means gives the words, and PCA a first projection. Gradient descent then bends the projection until, among an image's
neighbours, squared Euclidean distance follows IRM. That step alone cuts the candidates of a search by two thirds.

A profile's own vector is shortened by PCA, and scaled so that the two parts together follow the joined distance.
"""

import faiss
import numpy as np
from numpy.linalg import eigh, lstsq, qr

from regionmatch.index.match import REGIONS_ALONE, USUAL, VECTOR, Rule, directions
from regionmatch.index.prefilter.embedding import DIMENSIONS, WORDS, Embedding, points_of
from regionmatch.index.runtime import across, cores
from regionmatch.index.store import Snapshot

_SOFTNESS = 0.5  # Of the median distance from a region to its two nearest words.
_POOLED_AXES = 160
_STATISTICS_SPREAD, _PROFILE_SPREAD = 0.5, 0.15  # Of the pooled values' spread, before the descent.

_QUERIES = 3000
_NEIGHBOURS = 256  # A query is compared with a third of this many.
_COPY = 0.8  # A neighbour nearer than this share of the median is a near copy, which any projection finds.
_STEPS, _IMAGES_PER_STEP = 200, 50
_BATCH = (128, 24)  # Queries, and neighbours of each.
_RATE = 0.03

_MEANING_BLOCKS = 2
_BALANCE_QUERIES = 500


def _words(points: np.ndarray) -> tuple[np.ndarray, float]:
    points = np.resize(points, (max(len(points), WORDS), points.shape[1]))  # k-means needs a point for each word.
    kmeans = faiss.Kmeans(points.shape[1], WORDS, niter=8, min_points_per_centroid=1, max_points_per_centroid=48)
    kmeans.train(points)
    squares = kmeans.index.search(points[:: len(points) // 2048 + 1], 2)[0]
    return np.ascontiguousarray(kmeans.centroids.T), _SOFTNESS * float(np.sqrt(np.median(squares.clip(0)))) or 1.0


def _principal(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The greatest variances, and their axes as columns."""
    variances, axes = eigh(centred.T @ centred / len(centred))
    return variances[-count:].clip(1e-9), axes[:, -count:]


def _basis(centred: np.ndarray, statistics: int) -> np.ndarray:
    """(features, fewer): half-whitened PCA of the pooled values, beside the other features at their set spreads."""
    variances, axes = _principal(centred[:, :WORDS], _POOLED_AXES)
    others = centred[:, WORDS:].var(axis=0)
    basis = np.zeros((centred.shape[1], _POOLED_AXES + len(others)), np.float32)
    basis[:WORDS, :_POOLED_AXES] = axes * variances**-0.25 / np.sqrt(np.sqrt(variances).sum())
    groups = zip(np.split(others, [statistics]), (_STATISTICS_SPREAD, _PROFILE_SPREAD), strict=True)
    scales = [np.full(len(group), spread / np.sqrt(max(group.sum(), 1e-9))) for group, spread in groups]
    basis[WORDS:, _POOLED_AXES:] = np.diag(np.concatenate(scales))
    return basis


def _examples(
    snapshot: Snapshot, rows: np.ndarray, vectors: np.ndarray, count: int, rule: Rule
) -> tuple[np.ndarray, np.ndarray]:
    """For the first `count` of some rows: the places of neighbours among them, and the exact distances to those."""

    def some(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        faiss.omp_set_num_threads(1)
        near = faiss.knn(vectors[queries], vectors, min(_NEIGHBOURS, len(rows) // 6))[1][:, 1::3]
        signatures = snapshot.signatures(rows[queries], snapshot.profile.extras)
        scorers = (snapshot.profile.scorer(signatures.only(at), rule) for at in range(len(queries)))
        return near, np.array(
            [it.distances(snapshot.signatures(of, it.extras)) for it, of in zip(scorers, rows[near], strict=True)]
        )

    near, distances = zip(*across(cores(), some, np.array_split(np.arange(count), 8)), strict=True)
    return np.concatenate(near), np.concatenate(distances)


def _counted(distances: np.ndarray) -> np.ndarray:
    return (distances >= _COPY * np.median(distances, axis=1, keepdims=True)).astype(np.float32)


def _centred(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Each row less its mean, over the entries that count. Only the order within a query's list matters."""
    return counted * (
        values - (values * counted).sum(axis=1, keepdims=True) / counted.sum(axis=1, keepdims=True).clip(1)
    )


def _descend(points: np.ndarray, start: np.ndarray, near: np.ndarray, distances: np.ndarray, steps: int) -> np.ndarray:
    """Adam on Σ (‖(x − q) · projection‖² − IRM(q, x) − the query's own offset)², with IRM in the first term's units."""
    counted = _counted(distances)
    vectors = points @ start
    first = _centred(np.square(vectors[near[:256]] - vectors[: len(near[:256]), None]).sum(axis=2), counted[:256])
    targets = distances * np.float32(first.std() / max(_centred(distances, counted).std(), 1e-12))
    projection, mean, square = start.copy(), np.zeros_like(start), np.zeros_like(start)
    random = np.random.default_rng(0)
    for step in range(1, steps + 1):
        queries = random.choice(len(near), _BATCH[0], replace=False)
        chosen = np.ix_(queries, random.choice(near.shape[1], _BATCH[1], replace=False))
        apart = (points[near[chosen]] - points[queries, None]).reshape(-1, len(start))
        projected = apart @ projection
        errors = _centred(
            np.einsum("ij,ij->i", projected, projected).reshape(_BATCH) - targets[chosen], counted[chosen]
        )
        gradient = apart.T @ (errors.reshape(-1, 1) * projected)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        rate = _RATE * (1 - (step - 1) / steps) / (1 - 0.9**step)
        projection -= rate * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-12)
    return projection


def _meaning(units: np.ndarray) -> np.ndarray:
    """(width + 1, blocks · DIMENSIONS): PCA and its shift, turned so that each number has about the same spread."""
    centre, size = units.mean(axis=0), DIMENSIONS * min(_MEANING_BLOCKS, -(-units.shape[1] // DIMENSIONS))
    axes = _principal(units - centre, size)[1]
    matrix = axes @ qr(np.random.default_rng(0).normal(size=(size, size)))[0][: axes.shape[1]]
    return np.vstack([matrix, -centre @ matrix]).astype(np.float32)


def _balance(snapshot: Snapshot, rows: np.ndarray, colour: np.ndarray, meaning: np.ndarray) -> float:
    """The scale of the meaning part at which squared distances best follow the usual distance among neighbours."""
    even = np.sqrt(max(colour.var(axis=0).sum(), 1e-9) / max(meaning.var(axis=0).sum(), 1e-9))
    both = np.hstack([colour, meaning * np.float32(even)])
    near, distances = _examples(snapshot, rows, both, min(_BALANCE_QUERIES, len(rows) // 2), USUAL)
    counted = _counted(distances)
    squares = np.split(np.square(both[near] - both[: len(near), None]), [DIMENSIONS], axis=2)
    terms = np.column_stack([_centred(part.sum(axis=2), counted).ravel() for part in squares])
    slopes = lstsq(terms, _centred(distances, counted).ravel())[0].clip(1e-9)
    return float(even * np.sqrt(np.clip(slopes[1] / slopes[0], 1e-2, 1e2)))


def train_embedding(snapshot: Snapshot, rows: np.ndarray) -> Embedding:
    """Fit an embedding to some hundreds of rows or more, in random order. A small sample is given fewer steps."""
    signatures = snapshot.signatures(rows, snapshot.profile.extras)
    embedding = Embedding(*_words(points_of(snapshot.profile, signatures)), np.empty(0), np.empty(0))
    features = embedding.features(snapshot.profile, signatures)
    centre = features.mean(axis=0)
    features -= centre
    basis = _basis(features, 2 * len(embedding.words))
    points = features @ basis
    start = np.ascontiguousarray(_principal(points, DIMENSIONS)[1], np.float32)
    examples = _examples(snapshot, rows, points @ start, min(_QUERIES, len(rows) // 2), REGIONS_ALONE)
    projection = basis @ _descend(points, start, *examples, min(_STEPS, len(rows) // _IMAGES_PER_STEP))
    embedding = embedding._replace(projection=projection, shift=-centre @ projection)
    if snapshot.profile.colour_weight is None:
        return embedding
    meaning = _meaning(units := directions(signatures.extras[VECTOR]))
    meaning *= _balance(snapshot, rows, features @ projection, units @ meaning[:-1])
    return embedding._replace(meaning=np.stack(np.hsplit(meaning, meaning.shape[1] // DIMENSIONS)))
