"""What a distance between regions takes and returns.

A distance looks at a query once, and returns a function that fills blocks of cost matrices for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.match.signatures import Signatures

Fill = Callable[[np.ndarray, np.ndarray], None]
"""`fill(regions, out)` sets `out[j, i]` to the cost between stored region j and the query's region i.

`regions` is (stored regions, 2 + values) in the profile's dtype, and may be read-only. `out` is float32 and contiguous,
(stored regions, query regions padded to a multiple of `LANES`). Every entry, the padding too, must be left finite and
not negative.
"""

Sift = Callable[..., np.ndarray]
"""`sift(addresses, counts, demand, column, capacity, best, added, weight)` gives (images,) float32.

It is a fill and `match_block` in one step, for the images of a `Scattered`.
"""


@dataclass(frozen=True)
class SiftingFill:
    """A `Fill` that can also match images where they lie, and fills the costs of only those that may be near."""

    fill: Fill
    sift: Sift

    def __call__(self, regions: np.ndarray, out: np.ndarray) -> None:
        self.fill(regions, out)


class CostContext(NamedTuple):
    """What a distance may need besides the query.

    columns:  the indices, among the values, of those that count.
    argument: what follows the colon in a name such as `minkowski:3`, or "".
    spread:   gives each value's standard deviation over the collection, and raises where there is no collection.
    """

    columns: np.ndarray
    argument: str
    spread: Callable[[], np.ndarray]


Distance = Callable[[np.ndarray, CostContext], Fill]
"""`distance(query, context)`, where the query is (regions, 2 + values) in the profile's dtype."""

BlockFill = Callable[[Signatures, np.ndarray], None]
"""As `Fill`, given whole signatures."""

PairCosts = Callable[[np.ndarray, np.ndarray], Any]
"""A distance written in Python: from the regions of the query and of one image to their costs, (query's, image's)."""


def fill_by_pairs(query: np.ndarray, distance: PairCosts) -> BlockFill:
    """Fill blocks by calling a distance for each image. Its costs are checked, since the kernels trust them."""

    def fill(block: Signatures, out: np.ndarray) -> None:
        out[:] = 0
        for image in range(block.images):
            other = block.image(image)
            costs, shape = np.asarray(distance(query, other), np.float32), (len(query), len(other))
            if costs.shape != shape:
                raise UsageError(f"the distance function must give costs of shape {shape}, not {costs.shape}")
            out[block.offsets[image] : block.offsets[image + 1], : len(query)] = costs.T
        if not (out.min() >= 0 and out.max() < np.inf):
            raise UsageError("the distance function must give finite costs that are not negative")

    return fill
