"""The kernel that finds a query's nearest vectors in some lists.

It reads faiss's lists where they lie. faiss's own search applies a filter only afterwards, copies a fast-scan index
when it loads it, and takes longer to set up and to keep its results in order than to scan.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from regionmatch.index.runtime import (
    LANES,
    WHOLES,
    aligned,
    bit_count,
    brief_kernel,
    floats,
    inline,
    kernel,
    lanes_below,
    multiply_add,
    prefetch,
    splat,
    store,
)

SPAN = 64
"""A vector's width is a multiple of this."""
PLACE_BYTES = 8
NIBBLE_UNITS = 16
NOTHING = 0x7F800000 << 32
"""The padding among `nearest`'s words: an infinite estimate."""

_FURTHEST = 5000  # Units. A query's numbers are clipped to this, so that a span's sum of squares fits in 31 bits.
_AHEAD = 5 * LANES  # Vectors requested from memory before their turn.


class Lists(NamedTuple):
    """Vectors by list. List i has the vectors `places[starts[i]:starts[i + 1]]`, which belong to the same `rows`.

    values:  flat int8, with a number in each; or uint8 with two, the first in the low half, in steps of `NIBBLE_UNITS`.
    origins: (lists, width) float32. A vector is its list's origin, plus its numbers times their span's unit.
    units:   (spans,) float32.
    places:  uint32: where each vector starts in `values`, in steps of `PLACE_BYTES`.
    """

    values: np.ndarray
    origins: np.ndarray
    units: np.ndarray
    starts: np.ndarray
    places: np.ndarray
    rows: np.ndarray


def _picked(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _folded(builder: Any, a: Any, b: Any, run: int) -> Any:
    """Two vectors end to end, in runs of so many lanes, with each run added to the next."""
    firsts = np.flatnonzero(np.arange(2 * a.type.count if b is not a else a.type.count) // run % 2 == 0)
    return builder.add(_picked(builder, a, b, firsts.tolist()), _picked(builder, a, b, (firsts + run).tolist()))


@intrinsic
def _squares(typing: Any, values: Any, places: Any, first: Any, query: Any, span: Any) -> Any:
    """In each int32 lane i: Σ (number − query)² over a span of the vector at `places[first + i]`. `query` is int16.

    The sixteen sums are folded together, which takes a third of the work of folding each alone.
    """
    packed, half = values.dtype == types.uint8, SPAN // 2
    small, middle, wide = (ir.VectorType(ir.IntType(bits), half) for bits in (8, 16, 32))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = arguments[2].type

        def read(number: int, at: Any, more: int, kind: Any) -> Any:
            data = context.make_array(signature.args[number])(context, builder, arguments[number]).data
            address = builder.gep(data, [builder.add(at, whole(more))])
            return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)

        wanted = [read(3, builder.mul(arguments[4], whole(SPAN)), more, middle) for more in (0, half)]
        wanted = [_picked(builder, wanted[0], wanted[1], range(odd, SPAN, 2)) for odd in (0, 1)] if packed else wanted
        skip = builder.mul(arguments[4], whole(half if packed else SPAN))

        def partial_sums(lane: int) -> Any:
            place = builder.zext(read(1, arguments[2], lane, ir.IntType(32)), whole)
            at = builder.add(builder.mul(place, whole(PLACE_BYTES)), skip)
            if packed:
                both = builder.zext(read(0, at, 0, small), middle)
                numbers = [builder.and_(it, middle(0xF0)) for it in (builder.shl(both, middle(4)), both)]
            else:
                numbers = [builder.sext(read(0, at, more, small), middle) for more in (0, half)]
            gaps = [builder.sext(builder.sub(*pair), wide) for pair in zip(numbers, wanted, strict=True)]
            squares = [builder.mul(gap, gap) for gap in gaps]
            return builder.add(*(_folded(builder, it, it, 1) for it in squares))  # LLVM knows this as x86's pmaddwd.

        def sums(lane: int, count: int) -> Any:
            if count == 1:
                return partial_sums(lane)
            return _folded(builder, sums(lane, count // 2), sums(lane + count // 2, count // 2), LANES // count)

        return sums(0, LANES)

    return WHOLES(values, places, types.intp, query, types.intp), emit


@inline
def _limit(estimates: np.ndarray, count: int, spare: int) -> tuple[np.int32, int]:
    """A limit on some estimates' bits, and how many that equal it must join those below it to make at least `count`.

    That makes at most `spare` more. Counting has no branch to mispredict.
    """
    low, high, below = np.int32(2**31 - 1), np.int32(0), 0
    for at in range(len(estimates)):
        low, high = min(low, estimates[at]), max(high, estimates[at])
    while low < high:
        middle, inside = np.int32(high - (high - low) // 2), np.int32(0)
        for at in range(len(estimates)):
            inside = np.int32(inside + np.int32(estimates[at] < middle))
        if inside > count + spare:
            high = np.int32(middle - 1)
        elif inside < count:
            low, below = middle, int(inside)
        else:
            return middle, 0
    return low, count - below


@inline
def _thin(kept: np.ndarray, found: np.ndarray, held: int, count: int, spare: int) -> tuple[int, np.float32]:
    """Keep the `count` least of the first `held` estimates, and up to `spare` more, with what was `found` beside them.

    Return how many are left, and a limit that no later estimate needs to reach.
    """
    (limit, ties), left = _limit(kept[:held], count, spare), np.uint64(0)
    for at in range(held):
        estimate = kept[at]
        kept[left], found[left] = estimate, found[at]  # Always written: no processor could predict which are kept.
        left += np.uint64(estimate < limit)
        if ties and estimate == limit:
            left, ties = left + np.uint64(1), ties - 1
    return int(np.intp(left)), np.int32(limit).view(np.float32)


@inline
def _read_ahead(values: np.ndarray, places: np.ndarray, first: int, count: int, spans: int) -> None:
    for step in range(0, spans * SPAN // 2, 64):
        for at in range(first, first + count):
            prefetch(np.int64(values.ctypes.data) + PLACE_BYTES * np.int64(places[np.uint64(at)]) + step)


@kernel
def _nearest(
    values: np.ndarray,
    origins: np.ndarray,
    units: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    scales: np.ndarray,
    visits: np.ndarray,
    count: int,
) -> np.ndarray:
    room, spans, out = count * 3 // 2 + 256, len(units), np.empty((len(queries), count), np.int64)
    kept, found = np.empty(room + LANES, np.int32), np.empty(room + LANES, np.uint32)
    group, query = aligned(LANES), aligned(spans * SPAN // 2).view(np.int16)
    bits = group.view(np.int32)
    for number in range(len(queries)):
        held, limit = 0, np.float32(np.inf)
        for turn in range(visits.shape[1]):
            visited = visits[number, turn]
            if visited < 0:
                break
            start, stop = starts[visited], starts[visited + 1]
            following = max(visits[number, min(turn + 1, visits.shape[1] - 1)], 0)
            later = max(visits[number, min(turn + 2, visits.shape[1] - 1)], 0)
            for step in range(0, 4 * SPAN, 64):
                prefetch(np.int64(places.ctypes.data) + 4 * starts[later] + step)
                prefetch(np.int64(origins.ctypes.data) + 4 * later * spans * SPAN + step)
            _read_ahead(
                values, places, starts[following], min(_AHEAD, starts[following + 1] - starts[following]), spans
            )
            for span in range(spans if start < stop else 0):
                gain = np.float32(1) / units[span]
                for step in range(SPAN):
                    at = np.uint64(span * SPAN + step)
                    gap = (queries[number, at] - origins[visited, at]) * gain
                    query[at] = np.int32(np.rint(min(max(gap, np.float32(-_FURTHEST)), np.float32(_FURTHEST))))
            for first in range(start, stop, LANES):
                if first + _AHEAD < stop:
                    _read_ahead(values, places, first + _AHEAD, LANES, spans)
                estimates = splat(0.0)
                for span in range(spans):
                    gain = units[span] * scales[span]
                    if gain:
                        squares = floats(_squares(values, places, first, query, span))
                        estimates = multiply_add(squares, splat(gain * gain), estimates)
                near = lanes_below(estimates, splat(limit)) & (1 << min(stop - first, LANES)) - 1
                store(group, 0, estimates)
                while near:
                    lane = np.uint64(bit_count(np.uint64(near - 1 & ~near)))
                    kept[np.uint64(held)], found[np.uint64(held)] = bits[lane], first + np.intp(lane)
                    held, near = held + 1, near & near - 1
                if held >= room:
                    held, limit = _thin(kept, found, held, count, count // 16)
        if held > count:
            held, limit = _thin(kept, found, held, count, 0)
        for place in range(count):
            out[number, place] = np.int64(kept[place]) << 32 | rows[found[place]] if place < held else NOTHING
    return out


def nearest(lists: Lists, queries: np.ndarray, scales: np.ndarray, visits: np.ndarray, count: int) -> np.ndarray:
    """(queries, count) int64: each query's nearest vectors in no order, as its estimate's bits · 2³² + its row.

    queries is (queries, width) float32. Each visits its row of `visits`, up to the first −1. An estimate is the float32
    sum of each span's squared distance, times the square of its value in `scales`.
    `lists.places` must go on for `LANES` more places than it has rows, since sixteen are read at a time.
    """
    return _nearest(*lists, queries, scales, visits, count)


@brief_kernel
def split(words: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the estimates in the first `count` columns of some words. The padding's row is −1."""
    shape = len(words), min(count, words.shape[1])
    rows, estimates = np.empty(shape, np.int64), np.empty(shape, np.int32)
    for query in range(len(words)):
        for at in range(shape[1]):
            word = words[query, at]
            rows[query, at], estimates[query, at] = word & 0xFFFFFFFF if word < NOTHING else -1, word >> 32
    return rows, estimates.view(np.float32)


def one_list(vectors: np.ndarray) -> Lists:
    """Some float vectors at a byte a number, with their places as their rows."""
    (count, width), centre = vectors.shape, vectors.mean(axis=0, dtype=np.float32)
    spans = (vectors - centre).reshape(count, -1, SPAN)
    units = (np.abs(spans).max(axis=(0, 2)).clip(1e-9) / 127).astype(np.float32)
    rows = np.arange(count, dtype=np.uint32)
    places = np.append(rows * np.uint32(width // PLACE_BYTES), np.zeros(LANES, np.uint32))
    values = np.rint(spans / units[:, None]).astype(np.int8).ravel()
    return Lists(values, centre[None], units, np.array([0, count]), places, rows)


def nearest_in_order(single: Lists, queries: np.ndarray, scales: np.ndarray, count: int) -> np.ndarray:
    """(queries, count): the nearest rows of `one_list`, the nearest first."""
    words = nearest(single, queries, scales, np.zeros((len(queries), 1), np.int64), count)
    words.sort()
    words &= 0xFFFFFFFF
    return words
