"""A stored image's true nearest neighbours, against which the prefilter is calibrated and checked."""

from typing import NamedTuple

import numpy as np

from regionmatch.index.match import USUAL, Rule, Scorer
from regionmatch.index.prefilter.index import Prefilter, prefilter_under
from regionmatch.index.prefilter.widening import TOP, stalled
from regionmatch.index.store import Snapshot, scan

MOST_CANDIDATES = 1_000_000
"""The most that are scored to find one image's neighbours."""


class Neighbours(NamedTuple):
    """An image's `TOP` nearest others, the nearest first, without its near copies.

    places: how many candidates come before each, not counting crowds; or infinity for one that was no candidate.
    floor:  the distance below which an image is a near copy.
    """

    rows: np.ndarray
    distances: np.ndarray
    places: np.ndarray
    floor: np.float32


def _depth(images: int, scored: int) -> int:
    return min(max(4 * TOP, images // 1000), 1000, scored // 5)


def unrelated_from(distances: np.ndarray, images: int) -> float:
    """The distance below which images are a query's near copies: its bursts, crops, edits and other views.

    Among unrelated images, distance grows with the logarithm of the rank. That line, taken deep in the ranking and
    followed back, tells where the tenth hit would lie if the query had no near copy in the store.
    """
    depth = _depth(images, len(distances))
    near, far = np.partition(distances, [depth, 4 * depth])[[depth, 4 * depth]]
    return float(near - (far - near) * np.log(max(depth / TOP, 1)) / np.log(4))


def _offered(prefilter: Prefilter, vector: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """At least `reach` candidates from every list, and more while they end in a crowd; and their places."""
    while True:
        rows, estimates = prefilter.candidates(vector, min(reach, MOST_CANDIDATES), prefilter.lists)
        counted = ~stalled(estimates)
        if counted[-1] or len(rows) < reach:
            return rows, np.cumsum(counted) - 1
        reach *= 4


def true_neighbours(
    snapshot: Snapshot, row: int, vector: np.ndarray, reach: int, sample: np.ndarray, rule: Rule = USUAL
) -> Neighbours:
    """`neighbours_among` the first `reach` candidates for a row's vector."""
    scorer = snapshot.profile.scorer(snapshot.signature(row), rule)
    return neighbours_among(snapshot, row, scorer, *_offered(prefilter_under(snapshot, rule), vector, reach), sample)


def neighbours_among(
    snapshot: Snapshot, row: int, scorer: Scorer, offered: np.ndarray, places: np.ndarray, sample: np.ndarray
) -> Neighbours:
    """Score some candidates, which have those `places`, and a random sample of the store's rows.

    If the sample is the whole store, the result is exact. If it is one row in n, then a neighbour that only the sample
    holds stands for n, and is listed that often. Near copies are left out: they would make any prefilter look perfect.
    """
    rows = np.append(offered, sample[~np.isin(sample, offered, assume_unique=True)]) if len(sample) else offered
    places = np.append(places, np.full(len(rows) - len(offered), np.inf))
    rows, places = rows[rows != row], places[rows != row]
    distances = scan(snapshot, scorer, rows, 4 * _depth(snapshot.images, len(rows)) + 1)
    floor = np.float32(unrelated_from(distances, snapshot.images))
    others = np.flatnonzero((distances >= floor) & (distances < np.inf))
    nearest = others[np.argsort(distances[others], kind="stable")[:TOP]]
    stands_for = min(TOP, round(snapshot.images / max(1, len(sample))))
    nearest = np.repeat(nearest, np.where(places[nearest] < np.inf, 1, stands_for))[:TOP]
    return Neighbours(rows[nearest], distances[nearest], places[nearest], floor)
