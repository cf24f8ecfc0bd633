"""Fitting the prefilter's embedding to a sample of a store.

k-means gives the words, and PCA a first projection. Gradient descent then bends it, in one way for stored images and in
another for queries, until squared Euclidean distance follows IRM among an image's neighbours.

A profile's own vector is shortened by PCA, and scaled so that the two parts together follow the joined distance.
"""

import faiss
import numpy as np
from numpy.linalg import eigh, lstsq, qr

from regionmatch.index.match import REGIONS_ALONE, USUAL, VECTOR, Rule, directions
from regionmatch.index.prefilter.embedding import DIMENSIONS, Embedding, features_of, points_of
from regionmatch.index.prefilter.nearest import nearest_in_order, one_list
from regionmatch.index.runtime import across, cores
from regionmatch.index.store import Snapshot

_WORDS, _WORDS_SAMPLE = 256, 4096
_SOFTNESS = 0.8  # Of the median distance from a region to its two nearest words.
_POOLED_AXES = 128
_STATISTICS_SPREAD, _PROFILE_SPREAD = 0.5, 0.15  # Of the pooled values' spread, before the descent.
_TRIAL = (2048, 64)  # The images and the queries on which a larger spread for the profile's features is tried.
_RAISE, _MOST_RAISES, _NEARER = 3, 4, 0.99

_IMAGES_PER_QUERY = 4
_NEIGHBOURS = 96  # A query is compared with a third of this many.
_COPY = 0.8  # A neighbour nearer than this share of the median is a near copy, which any projection finds.
_IMAGES_PER_STEP, _FEWEST_STEPS = 80, 30
_BATCH = (120, 16)  # Queries, and neighbours of each.
_RATES = np.array([0.01, 0.002], np.float32)  # For the projection, and for what queries add to it.
_STRETCH = 1.5  # The fitted squared distances spread this many times as much as those of PCA.
_PULL = 0.5  # A query's first number is this share of the distance between neighbours.

_MEANING_BLOCKS = 2
_BALANCE_QUERIES = 500


def _words(points: np.ndarray) -> tuple[np.ndarray, float]:
    points = np.resize(points, (max(len(points), _WORDS), points.shape[1]))  # k-means needs a point for each word.
    kmeans = faiss.Kmeans(points.shape[1], _WORDS, niter=8, min_points_per_centroid=1, max_points_per_centroid=48)
    kmeans.train(points)
    squares = kmeans.index.search(points[:: len(points) // 2048 + 1], 2)[0]
    return np.ascontiguousarray(kmeans.centroids.T), _SOFTNESS * float(np.sqrt(np.median(squares.clip(0)))) or 1.0


def _principal(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The greatest variances, and their axes as columns."""
    variances, axes = eigh(centred.T @ centred / len(centred))
    return variances[-count:].clip(1e-9), axes[:, -count:]


def _basis(centred: np.ndarray, statistics: int) -> np.ndarray:
    """(features, fewer): half-whitened PCA of the pooled values, beside the other features at their set spreads."""
    variances, axes = _principal(centred[:, :_WORDS], _POOLED_AXES)
    others = centred[:, _WORDS:].var(axis=0)
    basis = np.zeros((centred.shape[1], _POOLED_AXES + len(others)), np.float32)
    basis[:_WORDS, :_POOLED_AXES] = axes * variances**-0.25 / np.sqrt(np.sqrt(variances).sum())
    groups = zip(np.split(others, [statistics]), (_STATISTICS_SPREAD, _PROFILE_SPREAD), strict=True)
    scales = [np.full(len(group), spread / np.sqrt(max(group.sum(), 1e-9))) for group, spread in groups]
    basis[_WORDS:, _POOLED_AXES:] = np.diag(np.concatenate(scales))
    return basis


def _examples(
    snapshot: Snapshot, rows: np.ndarray, vectors: np.ndarray, count: int, rule: Rule
) -> tuple[np.ndarray, np.ndarray]:
    """For the first `count` of some rows: the places of neighbours among them, and the exact distances to those."""
    among = one_list(vectors)

    def some(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        near = nearest_in_order(among, vectors[queries], np.ones_like(among.units), _NEIGHBOURS)[:, 1::3]
        signatures = snapshot.signatures(rows[queries], snapshot.profile.extras)
        if matcher := snapshot.profile.matcher(rule):
            asking, unpruned = np.arange(len(near)), np.empty((len(near), 0), np.float32)
            spans = (asking[:, None] + [0, 1]) * near.shape[1]
            block = snapshot.signatures(rows[near.ravel()], snapshot.profile.scorer(signatures.only(0), rule).extras)
            return near, matcher(signatures, asking, block, spans, unpruned)
        scorers = (snapshot.profile.scorer(signatures.only(at), rule) for at in range(len(queries)))
        return near, np.array(
            [it.distances(snapshot.signatures(of, it.extras)) for it, of in zip(scorers, rows[near], strict=True)]
        )

    near, distances = zip(*across(cores(), some, np.array_split(np.arange(count), -(-count // 512))), strict=True)
    return np.concatenate(near), np.concatenate(distances)


def _emphasis(snapshot: Snapshot, rows: np.ndarray, points: np.ndarray, first: int) -> np.ndarray:
    """A factor for each column of the first rows' `points`. Those from `first` on are the profile's own features.

    They may decide its distance, and the descent would not learn that from neighbours that were chosen without them.
    So their factor is raised for as long as that brings the neighbours nearer.
    """
    own = np.arange(points.shape[1]) >= first

    def apart(factors: np.ndarray) -> float:
        scaled = points * factors
        return _examples(snapshot, rows, scaled @ _principal(scaled, DIMENSIONS)[1], _TRIAL[1], REGIONS_ALONE)[1].mean()

    least = apart(best := np.ones(len(own), np.float32))
    for _ in range(_MOST_RAISES):
        if not (distance := apart(raised := np.where(own, best * _RAISE, best))) < _NEARER * least:
            break
        best, least = raised, distance
    return best


def _counted(distances: np.ndarray) -> np.ndarray:
    return (distances >= _COPY * np.median(distances, axis=1, keepdims=True)).astype(np.float32)


def _centred(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Each row less its mean, over the entries that count. Only the order within a query's list matters."""
    return counted * (
        values - (values * counted).sum(axis=1, keepdims=True) / counted.sum(axis=1, keepdims=True).clip(1)
    )


def _descend(
    points: np.ndarray, start: np.ndarray, near: np.ndarray, distances: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stored images' projection P, the queries' projection Q, and the queries' shift s.

    Adam minimises Σ (‖x·P − q·Q − s‖² − IRM(q, x) − the query's own offset)², with IRM in the first term's units. The
    first number is the same for every query, so a stored image's first number adds to its distance from all of them.
    """
    counted, vectors, random = _counted(distances), points @ start, np.random.default_rng(0)
    squares = np.square(vectors[near[:256]] - vectors[: len(near[:256]), None]).sum(axis=2)
    scale = _STRETCH * _centred(squares, counted[:256]).std() / max(_centred(distances, counted).std(), 1e-12)
    targets, varies = distances * np.float32(scale), (np.arange(DIMENSIONS) > 0).astype(np.float32)
    shift = (varies - 1) * np.float32(_PULL * np.sqrt(np.median(squares)))
    maps = np.stack([start * varies, np.zeros_like(start)])  # P, and Q − P. PCA's weakest axis makes room.
    mean, square = np.zeros_like(maps), np.zeros_like(maps)
    for step in range(1, steps + 1):
        queries = random.choice(len(near), _BATCH[0], replace=False)
        chosen = np.ix_(queries, random.choice(near.shape[1], _BATCH[1], replace=False))
        asking, stored = points[queries], points[near[chosen].ravel()]
        apart = (stored @ maps[0]).reshape(*_BATCH, -1) - (asking @ maps.sum(axis=0) * varies + shift)[:, None]
        apart *= _centred(np.einsum("ijk,ijk->ij", apart, apart) - targets[chosen], counted[chosen])[..., None]
        by_queries = asking.T @ apart.sum(axis=1) * -varies
        gradient = np.stack([stored.T @ apart.reshape(len(stored), -1) + by_queries, by_queries])
        mean, square = 0.9 * mean + 0.1 * gradient, 0.9 * square + 0.1 * gradient**2
        rates = _RATES[:, None, None] * ((1 - (step - 1) / steps) / (1 - 0.9**step) ** 0.5)
        maps -= rates * mean / (np.sqrt(square) + 1e-12)
    return maps[0], maps.sum(axis=0) * varies, shift


def _meaning(units: np.ndarray) -> np.ndarray:
    """(width + 1, blocks · DIMENSIONS): PCA and its shift, turned so that each number has about the same spread."""
    centre, size = units.mean(axis=0), DIMENSIONS * min(_MEANING_BLOCKS, -(-units.shape[1] // DIMENSIONS))
    axes = _principal(units - centre, size)[1]
    matrix = axes @ qr(np.random.default_rng(0).normal(size=(size, size)))[0][: axes.shape[1]]
    return np.vstack([matrix, -centre @ matrix]).astype(np.float32)


def _balance(snapshot: Snapshot, rows: np.ndarray, colour: np.ndarray, asked: np.ndarray, meaning: np.ndarray) -> float:
    """The scale of the meaning part at which squared distances best follow the usual distance among neighbours.

    `colour` has the rows' colour parts, and `asked` those that they have as queries.
    """
    even = np.sqrt(max(colour.var(axis=0).sum(), 1e-9) / max(meaning.var(axis=0).sum(), 1e-9))
    both = np.hstack([colour, meaning * np.float32(even)])
    near, distances = _examples(snapshot, rows, both, min(_BALANCE_QUERIES, len(rows) // 2), USUAL)
    counted = _counted(distances)
    queries = np.hstack([asked, both[:, DIMENSIONS:]])[: len(near), None]
    squares = np.split(np.square(both[near] - queries), [DIMENSIONS], axis=2)
    terms = np.column_stack([_centred(part.sum(axis=2), counted).ravel() for part in squares])
    slopes = lstsq(terms, _centred(distances, counted).ravel())[0].clip(1e-9)
    return float(even * np.sqrt(np.clip(slopes[1] / slopes[0], 1e-2, 1e2)))


def train_embedding(snapshot: Snapshot, rows: np.ndarray) -> Embedding:
    """Fit an embedding to some hundreds of rows or more, in random order. A larger sample is given more steps."""
    profile = snapshot.profile
    words, softness = _words(points_of(profile, snapshot.signatures(rows[:_WORDS_SAMPLE])))

    def features_for(some: np.ndarray) -> np.ndarray:
        return features_of(profile, snapshot.signatures(some, profile.extras), words, softness)

    features = np.concatenate(across(cores(), features_for, np.array_split(rows, -(-len(rows) // 1024))))
    centre = features.mean(axis=0)
    features -= centre
    basis = _basis(features, 2 * len(words))
    basis *= _emphasis(snapshot, rows, features[: _TRIAL[0]] @ basis, _POOLED_AXES + 2 * len(words))
    points = features @ basis
    start = np.ascontiguousarray(_principal(points, DIMENSIONS)[1], np.float32)
    examples = _examples(snapshot, rows, points @ start, len(rows) // _IMAGES_PER_QUERY, REGIONS_ALONE)
    stored, asked, shift = _descend(points, start, *examples, max(_FEWEST_STEPS, len(rows) // _IMAGES_PER_STEP))
    maps = basis @ stored, -centre @ basis @ stored, basis @ asked, shift - centre @ basis @ asked
    embedding = Embedding(words, softness, *maps)
    if profile.colour_weight is None:
        return embedding
    meaning = _meaning(units := directions(snapshot.column(VECTOR, rows)))
    meaning *= _balance(snapshot, rows, points @ stored, points @ asked + shift, units @ meaning[:-1])
    return embedding._replace(meaning=np.stack(np.hsplit(meaning, meaning.shape[1] // DIMENSIONS)))
