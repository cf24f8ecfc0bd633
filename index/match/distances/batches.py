"""IRM under the saturating Euclidean cost on bytes, for many queries in one call.

A scorer takes a dozen calls from Python for each query, and threads then queue for the GIL between them.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from regionmatch.index.match.distances.euclidean import fill_euclidean, lay_out, layout_of
from regionmatch.index.match.irm import demand_of, match_block
from regionmatch.index.match.signatures import VALUES, Signatures
from regionmatch.index.runtime import aligned, kernel

_IMAGES = 32  # Their costs stay in the first-level cache.

Matcher = Callable[[Signatures, np.ndarray, Signatures, np.ndarray, np.ndarray], np.ndarray]
"""`matcher(queries, asking, block, spans, best)` gives (asking, images) float32, just as each query's scorer would.

`asking` has the numbers of some of the queries. The i-th of them meets the images of the block from `spans[i, 0]` up
to `spans[i, 1]`, which are equally many for all. `best` is (queries, k): each query's `best`, as a scorer takes it.
"""


@kernel
def _match_many(
    query_offsets: np.ndarray,
    query_regions: np.ndarray,
    asking: np.ndarray,
    offsets: np.ndarray,
    regions: np.ndarray,
    spans: np.ndarray,
    best: np.ndarray,
    column: int,
    knee: np.float32,
    values: np.ndarray,
    sample: np.ndarray,
    added: np.ndarray,
    weight: np.float32,
) -> np.ndarray:
    """`values` are the columns that count. `sample` has the dtype of a query's layout, and its shape for one region."""
    out, ends = np.empty((len(asking), spans[0, 1] - spans[0, 0]), np.float32), np.empty(_IMAGES + 1, np.int64)
    room, no_flows = aligned(0), np.empty((0, 0), np.float32)
    for at in range(len(asking)):
        query = query_regions[query_offsets[asking[at]] : query_offsets[asking[at] + 1]]
        demand = demand_of(query, column)
        across = np.empty((len(sample), sample.shape[1] * len(demand)), sample.dtype)
        columns = lay_out(query, values, across)
        for done in range(0, out.shape[1], _IMAGES):
            first, count = spans[at, 0] + done, min(_IMAGES, out.shape[1] - done)
            for image in range(count + 1):
                ends[image] = offsets[first + image] - offsets[first]
            some, size = regions[offsets[first] : offsets[first + count]], ends[count] * len(demand)
            if size > len(room):
                room = aligned(2 * size)
            costs = room[:size].reshape(-1, len(demand))
            fill_euclidean(across, columns, some, knee, costs)
            found, more = out[at, done : done + count], added[at, done : done + count]
            match_block(costs, ends, some, demand, column, 1.0, best[asking[at]], no_flows, found, more, weight)
    return out


def _match(
    knee: float,
    column: int,
    queries: Signatures,
    asking: np.ndarray,
    block: Signatures,
    spans: np.ndarray,
    best: np.ndarray,
    added: np.ndarray | None = None,
    weight: float = 1,
) -> np.ndarray:
    values, dtype, each = layout_of(block.regions.dtype, tuple(range(block.regions.shape[1] - VALUES)))
    sample: np.ndarray = np.empty((len(values) // each, each), dtype)
    added = np.empty((len(asking), 0), np.float32) if added is None else added
    pairs = queries.offsets, queries.regions, asking, block.offsets, block.regions, spans
    return _match_many(*pairs, best, column, np.float32(knee), values, sample, added, np.float32(weight))


def saturating_matcher(knee: float, column: int) -> Matcher:
    """The `Matcher` for `saturating(knee)` on all the values, with the weights in a column.

    It also takes `added` (asking, images) and `weight`, which mean what they do to `match_block`.
    """
    return partial(_match, knee, column)
