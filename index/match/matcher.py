"""One query, ready to be matched against blocks of signatures."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regionmatch.index.match.irm import aligned, demand_of, match_block
from regionmatch.index.signatures import Signatures

UNIFORM = -1
"""In place of a column of weights: every region counts alike."""

_UNPRUNED = np.empty(0, np.float32)
_NO_FLOWS = np.empty((0, 0), np.float32)


class Flows(NamedTuple):
    """One match in full: its distance, and each pair's weight and cost, both (query regions, stored regions)."""

    distance: float
    weights: np.ndarray
    costs: np.ndarray


class Matcher:
    """IRM between one query and any signatures. It holds no buffers, so threads may share it.

    query:    (regions, 2 + values).
    fill:     writes a block's costs, as `costs.Fill` does, but from whole signatures.
    column:   where both sides' weights come from: `WEIGHT`, `AREA` or `UNIFORM`.
    share:    what the query's weights sum to.
    capacity: what a stored image's weights sum to. Above `share` the match is one-way; when it is so large that no
              region runs out, each query region goes to its nearest partner.
    """

    def __init__(
        self,
        query: np.ndarray,
        fill: Callable[[Signatures, np.ndarray], None],
        column: int,
        share: float = 1.0,
        capacity: float = 1.0,
    ) -> None:
        self._fill = fill
        self._regions = len(query)
        self._rule = (demand_of(query, column, share), column, capacity, capacity > share)
        self.width = len(self._rule[0])

    def _costs(self, block: Signatures) -> np.ndarray:
        costs = aligned(len(block.regions) * self.width).reshape(-1, self.width)
        self._fill(block, costs)
        return costs

    def distances(self, block: Signatures, best: np.ndarray = _UNPRUNED) -> np.ndarray:
        """(images,) float32. With `best`, as in `irm.match_block`, those surely beyond it are infinite."""
        out = np.empty(block.images, np.float32)
        match_block(self._costs(block), block.offsets, block.regions, *self._rule, best, _NO_FLOWS, out)
        return out

    def flows(self, regions: np.ndarray) -> Flows:
        """The match with one image's regions, pair by pair."""
        block = Signatures.of([regions])
        costs = self._costs(block)
        flows, out = np.zeros_like(costs), np.empty(1, np.float32)
        match_block(costs.copy(), block.offsets, block.regions, *self._rule, _UNPRUNED, flows, out)
        return Flows(float(out[0]), flows.T[: self._regions], costs.T[: self._regions])
