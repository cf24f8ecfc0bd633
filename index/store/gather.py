"""Copying chosen signatures out of mapped shards, each one checked as it is read."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from regionmatch.index.runtime import inline, kernel

_SPAN = 512
_AHEAD = 8  # Signatures requested from memory before their turn.


def _multipliers() -> np.ndarray:
    """Odd 32-bit numbers with no pattern. They are part of the store's format."""
    state = np.arange(1, _SPAN + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return (state >> np.uint64(32)).astype(np.uint32) | np.uint32(1)


# Each multiplier is `_LOW` + 2¹⁶ · `_HIGH`, since processors multiply 16-bit numbers much faster than 32-bit ones.
_LOW = _multipliers().astype(np.int16)
_HIGH = ((_multipliers() - _LOW.astype(np.uint32)) >> 16).astype(np.uint16)


@intrinsic
def pointer(typing: Any, address: Any) -> Any:
    return types.voidptr(types.int64), lambda _, builder, __, values: builder.inttoptr(values[0], cgutils.voidptr_t)


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        flag = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(values[0], cgutils.voidptr_t), flag(0), flag(3), flag(1)])

    return types.void(types.int64), emit


@inline
def _copy_and_check(source: np.ndarray, target: np.ndarray, start: int, row: int) -> np.uint32:
    """Copy a signature's bytes to `target[start:]`, and give their checksum, which also depends on their row."""
    check = np.uint32((row + 1) * 0x9E3779B1 + len(source))
    for first in range(0, len(source), _SPAN):
        low, high = np.int32(0), np.uint16(0)
        for index in range(min(_SPAN, len(source) - first)):
            byte = source[np.uint64(first + index)]
            target[np.uint64(start + first + index)] = byte
            low, high = np.int32(low + byte * _LOW[index]), np.uint16(high + byte * _HIGH[index])
        check = np.uint32(check * np.uint32(0x85EBCA6B) + np.uint32(low) + (np.uint32(high) << 16))
    return check


@kernel
def row_checks(offsets: np.ndarray, data: np.ndarray, width: int) -> np.ndarray:
    """(images,) uint32: the checksum of each image's regions, given as flat bytes with `width` to a region."""
    checks, spare = np.empty(len(offsets) - 1, np.uint32), np.empty_like(data)
    for row in range(len(checks)):
        checks[row] = _copy_and_check(data[offsets[row] * width : offsets[row + 1] * width], spare, 0, row)
    return checks


@inline
def _shard_of(starts: np.ndarray, row: int) -> int:
    shard, size = 0, len(starts) - 1
    while size > 1:  # A binary search with no branch to mispredict.
        half = size // 2
        shard += half * (starts[shard + half] <= row)
        size -= half
    return shard


@kernel
def copy_values(addresses: np.ndarray, starts: np.ndarray, rows: np.ndarray, out: np.ndarray) -> bool:
    """Fill `out` (rows, bytes) uint8 from each shard's array of a column. Fails if one's address is still 0."""
    places, width = np.empty(len(rows), np.int64), out.shape[1]
    for index in range(len(rows)):
        shard = _shard_of(starts, rows[index])
        if not addresses[shard]:
            return False
        places[index] = addresses[shard] + (rows[index] - starts[shard]) * width
    for index in range(-_AHEAD, len(rows)):
        if index + _AHEAD < len(rows):
            for step in range(0, min(width, 1024) + 63, 64):
                prefetch(places[index + _AHEAD] + step)
        if index >= 0:
            source, target = carray(pointer(places[index]), width, np.uint8), out[index]
            for at in range(width):
                target[at] = source[at]
    return True


@kernel
def gather(table: np.ndarray, starts: np.ndarray, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The offsets and bytes of some rows' regions, and the first shard found damaged, or −1.

    table (shards, 4) int64 holds the addresses of a shard's offsets, checks and regions, and its number of regions.
    starts (shards + 1,) holds the shards' first rows. The caller keeps the arrays alive, and the rows within range.
    """
    count = len(rows)
    offsets = np.zeros(count + 1, np.int64)
    places = np.empty((count, 4), np.int64)
    shard = 0
    for index in range(count):
        if not starts[shard] <= rows[index] < starts[shard + 1]:
            shard = _shard_of(starts, rows[index])
        row = rows[index] - starts[shard]
        places[index, 0], places[index, 1] = shard, row
        prefetch(table[shard, 0] + 4 * row)
        prefetch(table[shard, 1] + 4 * row)
    for index in range(count):
        shard, row = places[index, 0], places[index, 1]
        ends = carray(pointer(table[shard, 0] + 4 * row), 2, np.uint32)
        if not ends[0] < ends[1] <= table[shard, 3]:
            return offsets, np.empty(0, np.uint8), shard
        places[index, 2], places[index, 3] = table[shard, 2] + ends[0] * width, (ends[1] - ends[0]) * width
        offsets[index + 1] = offsets[index] + (ends[1] - ends[0])
    data = np.empty(offsets[count] * width, np.uint8)
    for index in range(-_AHEAD, count):
        if index + _AHEAD < count:
            for step in range(0, min(places[index + _AHEAD, 3], 1024) + 63, 64):
                prefetch(places[index + _AHEAD, 2] + step)
        if index >= 0:
            shard, row = places[index, 0], places[index, 1]
            source = carray(pointer(places[index, 2]), places[index, 3], np.uint8)
            expected = carray(pointer(table[shard, 1] + 4 * row), 1, np.uint32)[0]
            if _copy_and_check(source, data, offsets[index] * width, row) != expected:
                return offsets, data, shard
    return offsets, data, -1
