"""The prefilter's vectors at a byte a number, for the searches that faiss's fast scan is too slow for.

faiss scans whole lists, 32 vectors at a time, and applies a filter afterwards. Under a narrow filter it would have to
scan every list to find enough rows. In a small index, its setting up and its sorting take longer than the scan.
"""

from typing import Any, NamedTuple

import faiss
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from regionmatch.index.runtime import absolute, aligned, first_equal, inline, kernel, load, lowest, splat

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


@kernel
def _pack(vectors: np.ndarray, levels: np.ndarray, lists: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (vectors, bytes) uint8 with each vector's list, and then the nearest of its `levels` for each number.

    `levels` is (width, 16) float32. The list's low byte comes first, and so does the low half of each later byte.
    """
    head = out.shape[1] - len(levels) // 2
    for vector in range(len(out)):
        for at in range(out.shape[1]):
            out[vector, at] = lists[vector] >> 8 * at & 255 if at < head else 0
        for number in range(len(levels)):
            gaps = absolute(load(levels, 16 * number) - splat(vectors[vector, number]))
            out[vector, head + number // 2] |= (first_equal(gaps, splat(lowest(gaps))) & 15) << number % 2 * 4


@kernel
def _decode(codes: np.ndarray, levels: np.ndarray, values: np.ndarray, lists: np.ndarray) -> None:
    """Fill `values` and `lists` from the codes that `_pack` gave. `levels` is (width, 16) int8."""
    head = codes.shape[1] - len(levels) // 2
    for vector in range(len(codes)):
        lists[vector] = 0
        for at in range(head):
            lists[vector] |= np.int64(codes[vector, at]) << 8 * at
        for number in range(len(levels)):
            values[vector, number] = levels[number, codes[vector, head + number // 2] >> number % 2 * 4 & 15]


def encoded(index: Any, vectors: np.ndarray) -> np.ndarray:
    """What `index.sa_encode(vectors)` gives. faiss is slow where each code stands for a single number."""
    out = np.empty((len(vectors), index.sa_code_size()), np.uint8)
    levels = faiss.vector_to_array(index.pq.centroids).reshape(index.d, 16)
    _pack(vectors, levels, index.quantizer.assign(vectors, 1).ravel(), out)
    return out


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
        estimate = estimates[at]
        kept[held], found[held] = estimate, rows[at]  # Always written: no processor could predict which are kept.
        held += np.uint64(estimate < limit)
        if ties and estimate == limit:
            held, ties = held + np.uint64(1), ties - 1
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
        starts, lists = np.array((0, len(rows))), np.zeros((len(queries), 1), np.int64)
    return _nearest(values, starts, places, rows, queries, lists, count)


@kernel
def _rounded(vectors: np.ndarray, step: np.float32) -> np.ndarray:
    out = np.empty(vectors.shape, np.int16)
    for row in range(len(vectors)):
        for at in range(vectors.shape[1]):
            out[row, at] = np.rint(min(max(vectors[row, at] / step, -_FURTHEST), _FURTHEST))
    return out


@kernel
def words_of(estimates: np.ndarray, ids: np.ndarray, rows: np.ndarray, step: np.float32) -> np.ndarray:
    """What faiss has found for a query, as `nearest` gives it. `rows` has each id's row, and the id −1 is padding."""
    out = np.empty(len(ids), np.int64)
    for at in range(len(ids)):
        square = np.int64(min(max(estimates[at] / (step * step), 0), _NO_ESTIMATE - 1))
        out[at] = square << 32 | rows[ids[at]] if ids[at] >= 0 else NOTHING
    return out


@kernel
def split(words: np.ndarray, count: int, step: np.float32) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the float32 estimates in the first `count` columns of some words. The padding's row is −1."""
    shape = len(words), min(count, words.shape[1])
    rows, estimates = np.empty(shape, np.int64), np.empty(shape, np.float32)
    for query in range(len(words)):
        for at in range(shape[1]):
            word = words[query, at]
            rows[query, at] = word & 0xFFFFFFFF if word < NOTHING else -1
            estimates[query, at] = np.float32(np.int32(word >> 32)) * (step * step)
    return rows, estimates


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


def every(values: np.ndarray) -> Chosen:
    """Some int8 vectors as one list, with their places as their rows."""
    numbers = np.arange(len(values), dtype=np.uint32)
    return Chosen(values, np.array([0, len(values)]), numbers, numbers)


def neighbours_among(vectors: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """(queries, count): the nearest of some int8 vectors to those at the places `queries`, the nearest first."""
    return np.sort(nearest(every(vectors), vectors[queries].astype(np.int16), None, count)) & 0xFFFFFFFF


class Quantiser:
    """The scale of a model's bytes, and its lists' centres."""

    def __init__(self, index: Any) -> None:
        """`index` is the model's trained IVF index."""
        levels = faiss.vector_to_array(index.pq.centroids).reshape(index.d, 16)
        centres = index.quantizer.reconstruct_n(0, index.nlist)
        self.step = np.float32(np.abs(levels).max() / 127 or 1)
        self.lists = int(index.nlist)
        self._levels = self._values(levels)
        self._centres = every(self._values(centres))

    def queries(self, vectors: np.ndarray) -> np.ndarray:
        return _rounded(vectors, self.step)

    def _values(self, vectors: np.ndarray) -> np.ndarray:
        return self.queries(vectors).clip(-127, 127).astype(np.int8)

    def by_list(self, codes: np.ndarray) -> Chosen:
        """The vectors that some `encoded` codes stand for. Their rows mean nothing."""
        values, lists = np.empty((len(codes), len(self._levels)), np.int8), np.empty(len(codes), np.int64)
        _decode(codes, self._levels, values, lists)
        order = np.argsort(lists, kind="stable")
        return every(values[order])._replace(starts=np.searchsorted(lists[order], np.arange(self.lists + 1)))

    def order(self, queries: np.ndarray, count: int) -> np.ndarray:
        """(queries, up to `count`): the lists for each query, the nearest first."""
        words = nearest(self._centres, queries, None, min(count, self.lists))
        words.sort()
        return split(words, count, self.step)[0]

    def unpacked(self, index: Any, ids: int) -> Codes:
        """The codes in a fast-scan index, whose ids are below `ids`."""
        values = aligned(index.ntotal * index.d // 4).view(np.int8).reshape(-1, index.d)
        codes = Codes(values, np.zeros(ids, np.int32), np.zeros(ids, np.int32))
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
