"""IRM under the saturating Euclidean cost on bytes, for many queries in one call.

A scorer takes a dozen calls from Python for each query, and threads then queue for the GIL between them.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from regionmatch.index.match.distances.euclidean import lay_out, layout_of
from regionmatch.index.match.distances.sieve import sift
from regionmatch.index.match.irm import demand_of
from regionmatch.index.match.signatures import VALUES, Block, Scattered, Signatures, scattered
from regionmatch.index.runtime import kernel

Matcher = Callable[..., np.ndarray]
"""`matcher(queries, asking, block, spans, best)` gives (asking, images) float32, just as each query's scorer would.

`asking` has the numbers of some of the queries. The i-th of them meets the images of the block from `spans[i, 0]` up
to `spans[i, 1]`, which are equally many for all. `best` is (queries, k): each query's `best`, as a scorer takes it.
The block may be `Scattered`.
"""


@kernel
def _match_many(
    query_offsets: np.ndarray,
    query_regions: np.ndarray,
    asking: np.ndarray,
    addresses: np.ndarray,
    counts: np.ndarray,
    spans: np.ndarray,
    best: np.ndarray,
    column: int,
    knee: np.float32,
    values: np.ndarray,
    sample: np.ndarray,
    added: np.ndarray,
    weight: np.float32,
) -> np.ndarray:
    """`values` and `sample` are from `layout_of`."""
    out, width = np.empty((len(asking), spans[0, 1] - spans[0, 0]), np.float32), query_regions.shape[1]
    for at in range(len(asking)):
        query = query_regions[query_offsets[asking[at]] : query_offsets[asking[at] + 1]]
        demand = demand_of(query, column)
        (across, columns), some = lay_out(query, values, sample), slice(spans[at, 0], spans[at, 1])
        rule = demand, column, 1.0, best[asking[at]], added[at], weight
        for image, distance in enumerate(sift(across, columns, knee, width, addresses[some], counts[some], *rule)):
            out[at, image] = distance
    return out


def _match(
    knee: float,
    column: int,
    queries: Signatures,
    asking: np.ndarray,
    block: Block,
    spans: np.ndarray,
    best: np.ndarray,
    added: np.ndarray | None = None,
    weight: float = 1,
) -> np.ndarray:
    values, sample = layout_of(queries.regions.dtype, tuple(range(queries.regions.shape[1] - VALUES)))
    added = np.empty((len(asking), 0), np.float32) if added is None else added
    addresses, counts, _ = block if isinstance(block, Scattered) else scattered(block)
    pairs = queries.offsets, queries.regions, asking, addresses, counts, spans
    return _match_many(*pairs, best, column, np.float32(knee), values, sample, added, np.float32(weight))


def saturating_matcher(knee: float, column: int) -> Matcher:
    """The `Matcher` for `saturating(knee)` on all the values, with the weights in a column.

    It also takes `added` (asking, images) and `weight`, which mean what they do to `match_block`.
    """
    return partial(_match, knee, column)
