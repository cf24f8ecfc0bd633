"""IRM under the saturating Euclidean cost on bytes, for many queries in one call.

A scorer takes a dozen calls from Python for each query, and threads then queue for the GIL between them.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from regionmatch.index.match.distances.euclidean import fill_euclidean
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
) -> np.ndarray:
    out = np.empty((len(asking), spans[0, 1] - spans[0, 0]), np.float32)
    columns, ends = np.arange(VALUES, regions.shape[1], 2), np.empty(_IMAGES + 1, np.int64)
    room, no_flows = aligned(0), np.empty((0, 0), np.float32)
    for at in range(len(asking)):
        query = query_regions[query_offsets[asking[at]] : query_offsets[asking[at] + 1]]
        demand = demand_of(query, column)
        pairs = np.zeros((len(columns), 2 * len(demand)), np.int16)
        for index in range(len(columns)):
            for place in range(2 * len(query)):
                pairs[index, place] = query[place // 2, columns[index] + place % 2]
        for done in range(0, out.shape[1], _IMAGES):
            first, count = spans[at, 0] + done, min(_IMAGES, out.shape[1] - done)
            for image in range(count + 1):
                ends[image] = offsets[first + image] - offsets[first]
            some, size = regions[offsets[first] : offsets[first + count]], ends[count] * len(demand)
            if size > len(room):
                room = aligned(2 * size)
            costs = room[:size].reshape(-1, len(demand))
            fill_euclidean(pairs, columns, some, knee, costs)
            match_block(
                costs, ends, some, demand, column, 1.0, best[asking[at]], no_flows, out[at, done : done + count]
            )
    return out


def _match(
    knee: float,
    column: int,
    queries: Signatures,
    asking: np.ndarray,
    block: Signatures,
    spans: np.ndarray,
    best: np.ndarray,
) -> np.ndarray:
    return _match_many(*queries[:2], asking, *block[:2], spans, best, column, np.float32(knee))


def saturating_matcher(knee: float, column: int) -> Matcher:
    """The `Matcher` for `saturating(knee)` on an even number of bytes, with the weights in a column."""
    return partial(_match, knee, column)
