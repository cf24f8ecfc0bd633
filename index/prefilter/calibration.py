"""Finding how many candidates and lists the prefilter needs, so that users tune nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.index.match import Rule
from regionmatch.index.prefilter.balance import MORE_CANDIDATES, is_reweighted, rules_of
from regionmatch.index.prefilter.index import prefilter_under
from regionmatch.index.prefilter.model import embed_rows
from regionmatch.index.prefilter.truth import true_neighbours
from regionmatch.index.prefilter.widening import TOP, is_crowded
from regionmatch.index.store import Snapshot

_CANDIDATES_AIM = 0.995  # What the sample must reach, so that other queries reach 0.99.
_LISTS_AIM = 0.998  # A search can tell that it has too few candidates, but not that it has visited too few lists.
_TIMES_ROOT = 2.6  # Where images have hundreds of near copies, stored ones need fewer candidates than other queries.
_FEWEST = 300
_CROWD_LISTS = 16  # A crowd is sought in at least so many of the nearest lists.


class Calibration(NamedTuple):
    candidates: int
    probes: int


def first_reach(images: int) -> int:
    """Among how many candidates, from every list, to seek a sample's true nearest."""
    return min(max(2500, round(4.5 * _TIMES_ROOT * images**0.5)), 25_000)


def _needs_under(snapshot: Snapshot, reach: int, rows: np.ndarray, rule: Rule) -> np.ndarray:
    prefilter, out = prefilter_under(snapshot, rule), np.zeros((len(rows), TOP, 2), np.int64)
    for row, vector, needed in zip(rows, embed_rows(prefilter.embedding, snapshot, rows)[:, None], out, strict=True):
        estimates = prefilter.candidates(vector, _FEWEST, max(_CROWD_LISTS, prefilter.lists // 16)).distances
        if len(estimates) == _FEWEST and is_crowded(estimates, len(estimates)):
            continue
        true = true_neighbours(snapshot, row, vector, reach, rows[:0], rule)
        counts, probes = needed[: len(true.rows)].T
        if is_reweighted(snapshot.profile, rule):
            counts[:], probes[:] = true.places // MORE_CANDIDATES + 1, 1
        else:
            stored = embed_rows(prefilter.model.embedding, snapshot, true.rows)
            counts[:], probes[:] = true.places + 1, prefilter.probes_to(vector, stored)
    return out


def needs(snapshot: Snapshot, reach: int, rows: np.ndarray) -> np.ndarray:
    """(rows, rules, 10, 2): the candidates and lists that find each of an image's 10 nearest.

    They are 0 for an image beside a crowd. A search for it takes more anyway, so it must not set the cost of others.
    """
    return np.stack([_needs_under(snapshot, reach, rows, rule) for rule in rules_of(snapshot.profile)], axis=1)


def choose(groups: Sequence[np.ndarray], images: int) -> Calibration:
    """The fewest candidates and lists that find nearly all the neighbours in `needs`.

    Each group of queries must reach that by itself, and under each rule. If no query counts, it visits every list.
    """
    pairs = [one[one[..., 0] > 0].T for group in groups for one in group.swapaxes(0, 1) if one.any()]
    counts = [np.quantile(counts, _CANDIDATES_AIM, method="higher") for counts, _ in pairs]
    probes = [np.quantile(probes, _LISTS_AIM, method="higher") for _, probes in pairs]
    return Calibration(int(max([_FEWEST, _TIMES_ROOT * images**0.5, *counts])), int(max(probes, default=images)))
