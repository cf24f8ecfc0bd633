"""Finding how many candidates and lists the prefilter needs, so that users tune nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.index.match import Rule
from regionmatch.index.prefilter.balance import MORE_CANDIDATES, is_reweighted, rules_of
from regionmatch.index.prefilter.index import prefilter_under
from regionmatch.index.prefilter.model import embed_rows
from regionmatch.index.prefilter.truth import true_neighbours
from regionmatch.index.store import Snapshot

_AIM = 0.995  # What the sample must reach, so that other queries reach 0.99.
_FEWEST = 300
_CODES_PER_RERANK = 150  # Scanning this many codes takes as long as reranking one candidate.


class Calibration(NamedTuple):
    candidates: int
    probes: int


def first_reach(images: int) -> int:
    """Among how many candidates, from every list, to seek a sample's true nearest."""
    return min(max(4000, images // 40), 25_000)


def _needs_under(snapshot: Snapshot, reach: int, rows: np.ndarray, rule: Rule) -> np.ndarray:
    prefilter, found = prefilter_under(snapshot, rule), []
    for row, vector in zip(rows, embed_rows(prefilter.embedding, snapshot, rows)[:, None], strict=True):
        true = true_neighbours(snapshot, row, vector, reach, rows[:0], rule)
        if is_reweighted(snapshot.profile, rule):
            counts, probes = true.places // MORE_CANDIDATES + 1, np.ones(len(true.rows))
        else:
            counts = true.places + 1
            probes = prefilter.probes_to(vector, embed_rows(prefilter.embedding, snapshot, true.rows))
        found.append(np.column_stack([counts, probes, np.full(len(probes), prefilter.lists)]))
    return np.array(found, np.int64)


def needs(snapshot: Snapshot, reach: int, rows: np.ndarray) -> np.ndarray:
    """(rows, rules, 10, 3): the candidates and lists that find each of an image's 10 nearest, and all the lists."""
    return np.stack([_needs_under(snapshot, reach, rows, rule) for rule in rules_of(snapshot.profile)], axis=1)


def choose(groups: Sequence[np.ndarray], images: int) -> Calibration:
    """The cheapest number of candidates and of lists that find nearly all the neighbours in `needs`.

    Each group of queries must reach that by itself, and under each rule.
    """
    pairs = [one.reshape(-1, 3).T for group in groups for one in group.swapaxes(0, 1)]
    lists, choices = pairs[0][2, 0], []
    for probes in np.unique(np.concatenate(pairs, axis=1)[1]).tolist():
        reached = (np.where(depths <= probes, counts, np.inf) for counts, depths, _ in pairs)
        count = max(_FEWEST, *(np.quantile(counts, _AIM, method="higher") for counts in reached))
        choices.append((count + images * probes / lists / _CODES_PER_RERANK, count, probes))
    _, count, probes = min(choices)
    return Calibration(int(count), probes)
