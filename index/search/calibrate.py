"""Finding how many candidates and lists the prefilter needs, so that users tune nothing."""

from typing import NamedTuple

import numpy as np

from regionmatch.index.search.prefilter import Prefilter
from regionmatch.index.search.query import whole_matcher
from regionmatch.index.search.rerank import scan
from regionmatch.index.store.snapshot import Snapshot

QUERIES = 400
RECALL = 0.995
"""What the sample must reach, so that other queries reach 0.99."""

_TOP = 10
_FEWEST = 200
_REFERENCE = 32768  # The true nearest are sought among this many candidates from every list.
_KIN = 0.001  # The share of the store, nearest to an image, that may be its bursts, crops and edits.
_MOST_KIN = 1000
_COPY = 0.8  # So is any image nearer than this share of the distance at which those end, or of the twentieth.
_CODES_PER_RERANK = 150  # Scanning this many codes takes as long as reranking one candidate.


class Calibration(NamedTuple):
    candidates: int
    probes: int
    recall: float


def _depths(lists: int) -> list[int]:
    return sorted({max(1, round(lists / 1.5**step)) for step in range(10)})


def needed_counts(snapshot: Snapshot, prefilter: Prefilter, rows: np.ndarray) -> np.ndarray:
    """(rows, depths, 10): how many candidates it takes to find 1 to 10 of a stored image's 10 nearest, or infinity.

    The image and its near copies are left out: they would make any prefilter look perfect.
    """
    depths = _depths(prefilter.lists)
    needed = np.full((len(rows), len(depths), _TOP), np.inf)
    kin = min(int(snapshot.images * _KIN), _MOST_KIN)
    crowd = max(2 * _TOP, kin)
    kinds = np.zeros(len(snapshot.live), np.int8)
    for counts, row, moments in zip(needed, rows, snapshot.column("moments", rows), strict=True):
        regions = snapshot.regions(row)
        vector = prefilter.vector(regions, moments)
        wide = prefilter.candidates(vector, _REFERENCE, prefilter.lists)
        distances = scan(snapshot, whole_matcher(snapshot.profile, regions), wide, crowd + _TOP + 1)
        ordered = np.partition(distances, [kin, crowd])
        copies = (distances < max(ordered[kin], _COPY * ordered[crowd])) | (wide == row)
        tenth = np.partition(distances[~copies], _TOP - 1)[_TOP - 1]
        kinds[wide] = np.where(copies, -1, distances <= tenth)
        for at_depth, probes in zip(counts, depths, strict=True):
            found = kinds[wide if probes == prefilter.lists else prefilter.candidates(vector, _REFERENCE, probes)]
            places = np.flatnonzero(found[found >= 0])[:_TOP]
            at_depth[: len(places)] = places + 1
        kinds[wide] = 0
    return needed


def choose(needed: np.ndarray, images: int, lists: int) -> Calibration:
    """The cheapest candidate count and depth that hold `RECALL`. Where none does, every image is a candidate."""
    choices = [(float(images), Calibration(images, lists, 1.0))]
    for counts, probes in zip(needed.transpose(1, 0, 2), _depths(lists), strict=True):
        count = max(_FEWEST, np.quantile(counts, RECALL, method="higher"))
        if count < _REFERENCE / 2 or (count < np.inf and images <= _REFERENCE):
            cost = count + images * probes / lists / _CODES_PER_RERANK
            choices.append((cost, Calibration(int(count), probes, round(float(np.mean(counts <= count)), 4))))
    return min(choices)[1]
