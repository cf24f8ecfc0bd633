"""Finding how many candidates and lists the prefilter needs, so that users tune nothing."""

from typing import NamedTuple

import numpy as np

from regionmatch.index.prefilter.index import Prefilter, embed_rows
from regionmatch.index.store import Snapshot, scan

QUERIES = 400
RECALL = 0.995
"""What the sample must reach, so that other queries reach 0.99."""

_TOP = 10
_FEWEST = 300
_CODES_PER_RERANK = 150  # Scanning this many codes takes as long as reranking one candidate.


class Calibration(NamedTuple):
    candidates: int
    probes: int
    recall: float


def first_reach(images: int) -> int:
    """Among how many candidates, from every list, to seek a sample's true nearest."""
    return min(max(4000, images // 40), 25_000)


def unrelated_from(distances: np.ndarray, images: int) -> float:
    """The distance below which images are a query's near copies: its bursts, crops, edits and other views.

    Among unrelated images, distance grows with the logarithm of the rank. That line, taken deep in the ranking and
    followed back, tells where the tenth hit would lie if the query had no near copy in the store.
    """
    depth = min(max(4 * _TOP, images // 1000), 1000, len(distances) // 5)
    near, far = np.partition(distances, [depth, 4 * depth])[[depth, 4 * depth]]
    return float(near - (far - near) * np.log(max(depth / _TOP, 1)) / np.log(4))


def needs(snapshot: Snapshot, prefilter: Prefilter, reach: int, rows: np.ndarray) -> np.ndarray:
    """(rows · 10, 2): how many candidates, and how many lists, it takes to find each of an image's 10 nearest.

    The image and its near copies are left out: they would make any prefilter look perfect.
    """
    found = []
    for row, vector in zip(rows, embed_rows(prefilter.embedding, snapshot, rows)[:, None], strict=True):
        wide = prefilter.candidates(vector, reach, prefilter.lists)
        wide = wide[wide != row]
        distances = scan(snapshot, snapshot.profile.scorer(snapshot.signature(row)), wide)
        others = distances >= np.float32(unrelated_from(distances, snapshot.images))
        wide, distances = wide[others], distances[others]
        places = np.flatnonzero(distances <= np.partition(distances, _TOP - 1)[_TOP - 1])[:_TOP]
        found.append(
            np.column_stack(
                [places + 1, prefilter.probes_to(vector, embed_rows(prefilter.embedding, snapshot, wide[places]))]
            )
        )
    return np.concatenate(found)


def choose(needed: np.ndarray, images: int, lists: int) -> Calibration:
    """The cheapest candidate count and depth that hold `RECALL`."""
    counts, depths = needed.T
    choices = []
    for probes in np.unique(depths).tolist():
        reached = np.where(depths <= probes, counts, np.inf)
        if (count := max(_FEWEST, np.quantile(reached, RECALL, method="higher"))) < np.inf:
            cost = count + images * probes / lists / _CODES_PER_RERANK
            choices.append((cost, Calibration(int(count), probes, round(float(np.mean(reached <= count)), 4))))
    return min(choices)[1]
