"""Finding chosen signatures in mapped shards, checking each one, and copying them out."""

import numpy as np
from numba import carray

from regionmatch.index.runtime import (
    inline,
    kernel,
    load,
    load_bytes,
    multiply_add,
    pointer,
    prefetch,
    prefetch_bytes,
    total,
    widened,
    zero_sums,
)

_SPAN = 512
_AHEAD = 8  # Signatures requested from memory before their turn.
_MANY_REGIONS = 512


def _multipliers() -> np.ndarray:
    """Odd 32-bit numbers with no pattern. They are part of the store's format."""
    state = np.arange(1, _SPAN + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return (state >> np.uint64(32)).astype(np.uint32) | np.uint32(1)


# Each multiplier is `_LOW` + 2¹⁶ · `_HIGH`, since processors multiply 16-bit numbers much faster than 32-bit ones.
_LOW = _multipliers().astype(np.int16)
_HIGH = ((_multipliers() - _LOW.astype(np.uint32)) >> 16).astype(np.int16)
_ZEROS = np.zeros(32, np.int16)


@inline
def _check_of(source: np.ndarray, row: int) -> np.uint32:
    """The checksum of a signature's bytes, which also depends on their row."""
    check = np.uint32((row + 1) * 0x9E3779B1 + len(source))
    for first in range(0, len(source), _SPAN):
        size, lows, highs = min(_SPAN, len(source) - first), zero_sums(_LOW), load(_ZEROS, 0)
        for index in range(0, size - 31, 32):
            pairs = widened(load_bytes(source, first + index))
            lows, highs = multiply_add(pairs, load(_LOW, index), lows), highs + pairs * load(_HIGH, index)
        low, high = total(lows), np.int32(total(highs))
        for index in range(size & -32, size):
            byte = source[np.uint64(first + index)]
            low, high = np.int32(low + byte * _LOW[index]), np.int32(high + byte * _HIGH[index])
        check = np.uint32(check * np.uint32(0x85EBCA6B) + np.uint32(low) + (np.uint32(high) << 16))
    return check


@kernel
def row_checks(offsets: np.ndarray, data: np.ndarray, width: int) -> np.ndarray:
    """(images,) uint32: the checksum of each image's regions, given as flat bytes with `width` to a region."""
    checks = np.empty(len(offsets) - 1, np.uint32)
    for row in range(len(checks)):
        checks[row] = _check_of(data[offsets[row] * width : offsets[row + 1] * width], row)
    return checks


@inline
def _shard_of(starts: np.ndarray, row: int) -> int:
    shard, size = 0, len(starts) - 1
    while size > 1:  # A binary search with no branch to mispredict.
        half = size // 2
        shard += half * (starts[shard + half] <= row)
        size -= half
    return shard


@inline
def _copy(addresses: np.ndarray, index: int, size: int, target: np.ndarray, start: int) -> None:
    """Copy `size` bytes from one of the addresses to `target[start:]`, and ask for as many from a later one."""
    prefetch_bytes(addresses[min(index + _AHEAD, len(addresses) - 1)], size)
    source = carray(pointer(addresses[index]), size, np.uint8)
    for at in range(size):
        target[np.uint64(start + at)] = source[at]


@kernel
def copy_values(
    addresses: np.ndarray, widths: np.ndarray, starts: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> bool:
    """Fill `out` (rows, bytes) uint8 with some columns side by side. Fails if an address that it needs is still 0.

    `addresses` (shards, columns) says where each shard's arrays are, and `widths` how many bytes a row has in each.
    """
    places = np.empty((len(widths), len(rows)), np.int64)
    for index in range(len(rows)):
        shard = _shard_of(starts, rows[index])
        for column in range(len(widths)):
            if not addresses[shard, column]:
                return False
            places[column, index] = addresses[shard, column] + (rows[index] - starts[shard]) * widths[column]
            if index < _AHEAD:
                prefetch(places[column, index])
    flat, skip = out.reshape(-1), 0
    for column in range(len(widths)):
        own = places[column]
        for index in range(len(rows)):
            _copy(own, index, widths[column], flat, index * out.shape[1] + skip)
        skip += widths[column]
    return True


@kernel
def locate(table: np.ndarray, starts: np.ndarray, rows: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    """The places of some rows' signatures, and the first shard whose offsets are damaged, or −1.

    The places are (4, rows) int64: each signature's address, number of regions, shard and row in that shard.
    table (shards, 4) int64 holds the addresses of a shard's offsets, checks and regions, and its number of regions.
    starts (shards + 1,) holds the shards' first rows. The caller keeps the arrays alive, and the rows within range.

    A damaged offset can give an image most of its shard, and matching that takes minutes. So if any has over
    `_MANY_REGIONS`, the checksums are checked at once.
    """
    places, shard, most = np.empty((4, len(rows)), np.int64), 0, 0
    addresses, counts, shards, within = places[0], places[1], places[2], places[3]
    for index in range(len(rows)):
        if not starts[shard] <= rows[index] < starts[shard + 1]:
            shard = _shard_of(starts, rows[index])
        shards[index], within[index] = shard, rows[index] - starts[shard]
        prefetch(table[shard, 0] + 4 * within[index])
        prefetch(table[shard, 1] + 4 * within[index])
    for index in range(len(rows)):
        shard = shards[index]
        ends = carray(pointer(table[shard, 0] + 4 * within[index]), 2, np.uint32)
        if not ends[0] < ends[1] <= table[shard, 3]:
            return places, shard
        addresses[index], counts[index] = table[shard, 2] + ends[0] * width, ends[1] - ends[0]
        most = max(most, counts[index])
    return places, first_damaged(table, places, width) if most > _MANY_REGIONS else -1


@kernel
def first_damaged(table: np.ndarray, places: np.ndarray, width: int) -> int:
    """The first shard in which a located signature has a wrong checksum, or −1. It is quickest on those just read."""
    addresses, counts, shards, within = places[0], places[1], places[2], places[3]
    for index in range(len(addresses)):
        later = np.uint64(min(index + _AHEAD, len(addresses) - 1))
        prefetch(table[np.uint64(shards[later]), 1] + 4 * within[later])
        prefetch_bytes(addresses[later], counts[later] * width)
        expected = carray(pointer(table[shards[index], 1] + 4 * within[index]), 1, np.uint32)[0]
        if _check_of(carray(pointer(addresses[index]), counts[index] * width, np.uint8), within[index]) != expected:
            return int(shards[index])
    return -1


@kernel
def gather(addresses: np.ndarray, counts: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes of some located signatures."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    for index in range(len(counts)):
        offsets[index + 1] = offsets[index] + counts[index]
    data = np.empty(offsets[-1] * width, np.uint8)
    for index in range(len(counts)):
        _copy(addresses, index, counts[index] * width, data, offsets[index] * width)
    return offsets, data
