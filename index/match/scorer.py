"""Scorers. Each is made for one query, and gives its distance to blocks of signatures."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from regionmatch.index.match.costs import BlockFill, Sift
from regionmatch.index.match.irm import ALONE, demand_of, match_block
from regionmatch.index.match.signatures import Block, Scattered, Signatures, scattered
from regionmatch.index.runtime import aligned

UNIFORM = -1
"""In place of a column of weights: every region counts alike."""

UNPRUNED = np.empty(0, np.float32)
_NO_FLOWS = np.empty((0, 0), np.float32)


class Flows(NamedTuple):
    """One match in full: its distance, and each pair's weight and cost, both (query regions, stored regions).

    `extras` gives, by name, what each extra adds. The distance is Σ weights · costs, plus those.
    """

    distance: float
    weights: np.ndarray
    costs: np.ndarray
    extras: Mapping[str, float] = {}


class Scorer(Protocol):
    """Threads share a scorer, so it must not change once it is made.

    width:  how many costs it computes for each stored region. Blocks are sized by that.
    extras: the extras that it reads. A block carries only those.
    """

    width: int
    extras: tuple[str, ...]

    def distances(self, block: Signatures, best: np.ndarray = UNPRUNED) -> np.ndarray:
        """(images,) float32, not negative.

        `best` is for pruning, and may be ignored. It holds the k smallest distances so far, ascending. A scorer that
        keeps it up to date may give infinity for an image that is surely beyond them all.

        A scorer that adds to another's distances must not pass `best` on. The other would fill it with its own,
        smaller distances, and prune images that are true hits.
        """

    def flows(self, image: Signatures) -> Flows:
        """The match with one image, pair by pair."""


def works_in_place(scorer: Scorer) -> bool:
    """Whether a scorer says, by `in_place`, that its `distances` also takes `Scattered` images. That saves a copy."""
    return getattr(scorer, "in_place", False)


class RegionScorer:
    """A `Scorer` by IRM.

    query:    (regions, 2 + values).
    fill:     writes a block's costs.
    column:   where both sides' weights come from: `WEIGHT`, `AREA` or `UNIFORM`.
    capacity: what a stored image's weights sum to. The query's sum to 1, so above 1 the match is one-way. If it is so
              large that no region runs out, each query region goes to its nearest partner.
    sift:     a quicker way to the same distances.
    """

    extras: tuple[str, ...] = ()

    def __init__(
        self, query: np.ndarray, fill: BlockFill, column: int, capacity: float = 1.0, sift: Sift | None = None
    ) -> None:
        self._fill = fill
        self._sift, self.in_place = sift, sift is not None
        self._regions = len(query)
        self._rule = (demand_of(query, column), column, capacity)
        self.width = len(self._rule[0])

    @property
    def demand(self) -> np.ndarray:
        """float32 (`width`,): the query's weights, and then zeros."""
        return self._rule[0]

    def costs(self, block: Signatures) -> np.ndarray:
        """float32 (stored regions, `width`)."""
        costs = aligned(len(block.regions) * self.width).reshape(-1, self.width)
        self._fill(block, costs)
        return costs

    def distances(
        self, block: Block, best: np.ndarray = UNPRUNED, joining: tuple[np.ndarray, np.float32] = ALONE
    ) -> np.ndarray:
        """`joining` has the `added` and `weight` of `match_block`."""
        if isinstance(block, Scattered):
            assert self._sift
            return self._sift(block.addresses, block.counts, *self._rule, best, *joining)
        if self._sift:
            block = block._replace(regions=np.ascontiguousarray(block.regions))
            return self.distances(scattered(block), best, joining)
        out = np.empty(block.images, np.float32)
        match_block(self.costs(block), block.offsets, block.regions, *self._rule, best, _NO_FLOWS, out, *joining)
        return out

    def flows(self, image: Signatures) -> Flows:
        costs = self.costs(image)
        flows, out = np.zeros_like(costs), np.empty(1, np.float32)
        match_block(costs.copy(), image.offsets, image.regions, *self._rule, UNPRUNED, flows, out, *ALONE)
        return Flows(float(out[0]), flows.T[: self._regions], costs.T[: self._regions])
