"""The prefilter's vectors at a byte a number, so that a search can read those of the allowed rows and no others.

faiss scans whole lists, 32 vectors at a time, and applies a filter afterwards. Under a narrow filter it would have to
scan every list to find enough rows.
"""

from typing import Any, NamedTuple

import faiss
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from regionmatch.index.runtime import inline, kernel

_BLOCK = 32  # The vectors that faiss interleaves.
_SPAN = 64  # A vector's width is a multiple of this.
_BATCH = 256  # Estimates are made before any is tested, so that no load waits on a test.
_FURTHEST = 1000  # A query's numbers are clipped to this, so that sums of squares fit in 31 bits.
_NO_ESTIMATE = 2**31 - 1
NOTHING = _NO_ESTIMATE << 32
"""The padding among `nearest`'s words."""


class Codes(NamedTuple):
    """Vectors by their ids.

    values: (vectors, width) int8. Those of one list lie together.
    places: (ids,) int32: where each id's vector is in `values`.
    lists:  (ids,) int32: each id's list.
    """

    values: np.ndarray
    places: np.ndarray
    lists: np.ndarray


class Chosen(NamedTuple):
    """Some of the vectors in `values`, by list. List i has `places[starts[i]:starts[i + 1]]`, and the same `rows`."""

    values: np.ndarray
    starts: np.ndarray
    places: np.ndarray
    rows: np.ndarray


@kernel
def _unpack(blocks: np.ndarray, levels: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (vectors, width) int8 from one list of a fast-scan index. `levels` is (width, 16) int8.

    A block holds 16 bytes for each number in turn. Their low halves belong to the vectors 0, 8, 1, 9 … 7, 15, and their
    high halves to the vectors that are 16 further on.
    """
    width = out.shape[1]
    for vector in range(len(out)):
        block, place = divmod(vector, _BLOCK)
        first, shift = block * 16 * width + place % 8 * 2 + place % 16 // 8, place // 16 * 4
        for number in range(width):
            out[vector, number] = levels[number, blocks[np.uint64(first + 16 * number)] >> shift & 15]


@intrinsic
def _square(typing: Any, values: Any, first: Any, query: Any, second: Any) -> Any:
    """Σ (values[first + i] − query[second + i])² over `_SPAN` int8 and int16 numbers, in whole vectors."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow, middle, wide = (ir.VectorType(ir.IntType(bits), _SPAN) for bits in (8, 16, 32))

        def read(kind: Any, at: int, vector: Any) -> Any:
            data = context.make_array(kind)(context, builder, arguments[at]).data
            return builder.load(builder.bitcast(builder.gep(data, [arguments[at + 1]]), vector.as_pointer()), align=1)

        stored, wanted = read(values, 0, narrow), read(query, 2, middle)
        steps = builder.sext(builder.sub(builder.sext(stored, middle), wanted), wide)
        kind = ir.FunctionType(cgutils.int32_t, [wide])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.add.v{_SPAN}i32")
        return builder.call(add, [builder.mul(steps, steps)])

    return types.int32(values, types.intp, query, types.intp), emit


@inline
def _estimate(values: np.ndarray, places: np.ndarray, query: np.ndarray, out: np.ndarray) -> None:
    width = values.shape[1]
    for at in range(len(places)):
        out[at] = _square(values, np.intp(places[at]) * width, query, 0)
    for more in range(_SPAN, width, _SPAN):
        for at in range(len(places)):
            out[at] += _square(values, np.intp(places[at]) * width + more, query, more)


@inline
def _limit(estimates: np.ndarray, count: int) -> tuple[np.int32, np.int32]:
    """The count-th least of some estimates, and how many are less. Counting has no branch to mispredict."""
    limit, below = np.int32(0), np.int32(0)
    for bit in range(30, -1, -1):
        trial, inside = np.int32(limit | 1 << bit), np.int32(0)
        for at in range(len(estimates)):
            inside = np.int32(inside + np.int32(estimates[at] < trial))
        if inside < count:
            limit, below = trial, inside
    return limit, below


@inline
def _keep(
    estimates: np.ndarray, rows: np.ndarray, limit: np.int32, ties: Any, kept: np.ndarray, found: np.ndarray
) -> int:
    """Copy the estimates below `limit`, and the first `ties` that equal it, with their rows. Return how many."""
    held = np.uint64(0)
    for at in range(len(estimates)):
        if estimates[at] <= limit and (estimates[at] < limit or (ties := ties - 1) >= 0):
            kept[held], found[held] = estimates[at], rows[at]
            held += np.uint64(1)
    return int(np.intp(held))


@kernel
def _nearest(
    values: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    lists: np.ndarray,
    count: int,
) -> np.ndarray:
    room, out = 3 * count, np.full((len(queries), count), NOTHING)
    batch, kept, found = (
        np.empty(_BATCH, np.int32),
        np.empty(room + _BATCH, np.int32),
        np.empty(room + _BATCH, np.uint32),
    )
    for number in range(len(queries)):
        held, limit = 0, np.int32(_NO_ESTIMATE)
        for visited in lists[number]:
            if visited < 0:
                break
            for first in range(starts[visited], starts[visited + 1], _BATCH):
                stop = min(first + _BATCH, starts[visited + 1])
                _estimate(values, places[first:stop], queries[number], batch)
                held += _keep(batch[: stop - first], rows[first:stop], limit, 0, kept[held:], found[held:])
                if held >= room:
                    limit, below = _limit(kept[:held], count)
                    held = _keep(kept[:held], found, limit, count - below, kept, found)
        if held > count:
            limit, below = _limit(kept[:held], count)
            held = _keep(kept[:held], found, limit, count - below, kept, found)
        for at in range(held):
            out[number, at] = np.int64(kept[at]) << 32 | found[at]
    return out


def nearest(chosen: Chosen, queries: np.ndarray, lists: np.ndarray | None, count: int) -> np.ndarray:
    """(queries, count) int64: each query's nearest vectors in no order, as squared distance · 2³² + row.

    queries is (queries, width) int16. Each visits its row of `lists` up to the first −1, or else every list.
    """
    values, starts, places, rows = chosen
    if lists is None:
        starts, lists = np.array([0, len(rows)]), np.zeros((len(queries), 1), np.int64)
    return _nearest(values, starts, places, rows, queries, lists, count)


@kernel
def _by_list(codes: Codes, spans: np.ndarray, rows: np.ndarray, lists: int) -> Chosen:
    starts = np.zeros(lists + 2, np.int64)
    for first, stop, shift in spans:
        for at in range(first, stop):
            starts[np.uint64(codes.lists[np.uint64(rows[at] + shift)] + 2)] += 1
    for number in range(2, lists + 2):
        starts[number] += starts[number - 1]
    places, taken = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint32)
    for first, stop, shift in spans:
        for at in range(first, stop):
            own = np.uint64(rows[at] + shift)
            after = np.uint64(codes.lists[own] + 1)
            places[np.uint64(starts[after])], taken[np.uint64(starts[after])] = codes.places[own], rows[at]
            starts[after] += 1
    return Chosen(codes.values, starts[:-1], places, taken)


class Quantiser:
    """The scale of a model's bytes, and its lists' centres."""

    def __init__(self, index: Any) -> None:
        """`index` is the model's trained IVF index."""
        levels = faiss.vector_to_array(index.pq.centroids).reshape(index.d, 16)
        centres = index.quantizer.reconstruct_n(0, index.nlist)
        self.step = np.float32(np.abs(levels).max() / 127 or 1)
        self.lists = int(index.nlist)
        self._levels = self._values(levels)
        numbers = np.arange(self.lists, dtype=np.uint32)
        self._centres = Chosen(self._values(centres), np.array([0, self.lists]), numbers, numbers)

    def queries(self, vectors: np.ndarray) -> np.ndarray:
        return np.rint(vectors / self.step).clip(-_FURTHEST, _FURTHEST).astype(np.int16)

    def _values(self, vectors: np.ndarray) -> np.ndarray:
        return self.queries(vectors).clip(-127, 127).astype(np.int8)

    def order(self, queries: np.ndarray) -> np.ndarray:
        """(queries, lists): the lists for each query, the nearest first."""
        return np.sort(nearest(self._centres, queries, None, self.lists)) & 0xFFFFFFFF

    def unpacked(self, index: Any, ids: int) -> Codes:
        """The codes in a fast-scan index, whose ids are below `ids`."""
        codes = Codes(np.empty((index.ntotal, index.d), np.int8), np.zeros(ids, np.int32), np.zeros(ids, np.int32))
        held, first = index.invlists, 0
        for number in range(self.lists):
            if size := held.list_size(number):
                blocks = faiss.rev_swig_ptr(held.get_codes(number), -(-size // _BLOCK) * 16 * index.d)
                _unpack(blocks, self._levels, codes.values[first : first + size])
                own = faiss.rev_swig_ptr(held.get_ids(number), size)
                codes.places[own], codes.lists[own] = np.arange(first, first + size), number
                first += size
        return codes

    def chosen(self, codes: Codes, shards: np.ndarray, rows: np.ndarray) -> Chosen:
        """The codes that belong to some ascending rows. `shards` is (shards, 3): first row, end row and first id."""
        spans = np.column_stack([np.searchsorted(rows, shards[:, :2]), shards[:, 2] - shards[:, 0]])
        return _by_list(codes, spans, rows, self.lists)
