"""An index file's vectors, as `nearest` reads them."""

from typing import Any, NamedTuple

import faiss
import numpy as np
from numba import carray

from regionmatch.index.prefilter.nearest import NIBBLE_UNITS, PLACE_BYTES, SPAN, Lists
from regionmatch.index.runtime import LANES, aligned, kernel, pointer

_BLOCK = 32  # The vectors that a fast-scan index interleaves.


class Codes(NamedTuple):
    """Vectors by their ids. The first three fields are those of `Lists`.

    places: (ids,) uint32: where each id's vector is in `values`.
    lists:  (ids,) int32: each id's list.
    """

    values: np.ndarray
    origins: np.ndarray
    units: np.ndarray
    places: np.ndarray
    lists: np.ndarray

    def of_rows(self, shards: np.ndarray, rows: np.ndarray) -> Lists:
        """Those of some ascending rows. `shards` is (shards, 3): first row, end row and first id."""
        spans = np.column_stack([np.searchsorted(rows, shards[:, :2]), shards[:, 2] - shards[:, 0]])
        return Lists(*self[:3], *_by_list(self.places, self.lists, spans, rows, len(self.origins)))


@kernel
def _by_list(
    places: np.ndarray, lists: np.ndarray, spans: np.ndarray, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(count + 2, np.int64)
    for first, stop, shift in spans:
        for at in range(first, stop):
            starts[np.uint64(lists[np.uint64(rows[at] + shift)] + 2)] += 1
    for number in range(2, count + 2):
        starts[number] += starts[number - 1]
    chosen, taken = np.zeros(starts[-1] + LANES, np.uint32), np.empty(starts[-1], np.uint32)
    for first, stop, shift in spans:
        for at in range(first, stop):
            own = np.uint64(rows[at] + shift)
            after = np.uint64(lists[own] + 1)
            chosen[np.uint64(starts[after])], taken[np.uint64(starts[after])] = places[own], rows[at]
            starts[after] += 1
    return starts[:-1], chosen, taken


@kernel
def _by_id(table: np.ndarray, step: int, ids: int) -> tuple[np.ndarray, np.ndarray]:
    """`places` and `lists`. `table` has a row for each list: its number, size, first place, and its ids' address."""
    places, lists = np.zeros(ids, np.uint32), np.zeros(ids, np.int32)
    for number, size, first, address in table:
        own = carray(pointer(address), size, np.uint64)
        for at in range(size):
            places[own[at]], lists[own[at]] = first + at * step, number
    return places, lists


@kernel
def _unpack(table: np.ndarray, levels: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (vectors, width) int8 from a fast-scan index. `table` has each list's size and its blocks' address.

    `levels` is (width, 16) int8. A block holds 16 bytes for each number in turn. Their low halves belong to the
    vectors 0, 8, 1, 9 … 7, 15, and their high halves to the vectors that are 16 further on.
    """
    width, done = out.shape[1], 0
    for size, address in table:
        blocks = carray(pointer(address), 1, np.uint8)
        for vector in range(size):
            block, place = divmod(vector, _BLOCK)
            first, shift = block * 16 * width + place % 8 * 2 + place % 16 // 8, place // 16 * 4
            for number in range(width):
                out[done + vector, number] = levels[number, blocks[np.uint64(first + 16 * number)] >> shift & 15]
        done += size


def codes_of(index: Any, data: np.ndarray, ids: int) -> Codes:
    """The vectors of an index that was read from `data` without a copy. Its ids are below `ids`."""
    held = index.invlists
    filled = ((at, size) for at in range(index.nlist) if (size := held.list_size(at)))
    table = np.array([(at, size, int(held.get_codes(at)), int(held.get_ids(at))) for at, size in filled], np.int64)
    sizes, addresses = (table := table.reshape(-1, 4))[:, 1:3].T
    if isinstance(index, faiss.IndexIVFScalarQuantizer):
        lows, ranges = faiss.vector_to_array(index.sq.trained).reshape(2, -1)
        origins = index.quantizer.reconstruct_n(0, index.nlist) + lows + ranges / 30  # Code c stands for (c + ½)/15.
        first = addresses[0] if len(table) else data.ctypes.data
        assert np.all((data.ctypes.data <= addresses) & (addresses < data.ctypes.data + len(data)))
        values, units = data[first - data.ctypes.data :], ranges[::SPAN] / (15 * NIBBLE_UNITS)
        starts, size = addresses - first, index.code_size
    else:  # Revisions 1 and 2 have fast-scan indexes.
        levels = faiss.vector_to_array(index.pq.centroids).reshape(-1, SPAN * 16)
        units, origins = np.abs(levels).max(axis=1).clip(1e-9) / 127, np.zeros((index.nlist, index.d), np.float32)
        values, size = aligned((index.ntotal + 1) * index.d // 4).view(np.int8), index.d
        rounded = np.rint(levels / units[:, None]).astype(np.int8).reshape(-1, 16)
        _unpack(table[:, 1:3], rounded, values.reshape(-1, size))
        starts = (sizes.cumsum() - sizes) * size
    table[:, 2] = starts // PLACE_BYTES
    return Codes(values, origins, units, *_by_id(table, size // PLACE_BYTES, ids))
