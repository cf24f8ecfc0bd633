"""Sketches: a few bytes for each stored region, from which a search bounds or estimates its distance to every image.

They are no part of the store. Each shard's is made on first use, and kept in the local cache for other processes.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from regionmatch.index.errors import DamageError
from regionmatch.index.runtime import across, inline, pointer, prefetch
from regionmatch.index.store.backends import evict, is_kept, keep, kept
from regionmatch.index.store.checksums import checksum
from regionmatch.index.store.shard import Shard, map_arrays
from regionmatch.index.store.snapshot import Snapshot

_LINE = 64  # Each array starts on a cache line. The first line holds a checksum, and then the arrays' sizes.
_SEAL = 16
FEWEST_KEPT = 1024  # A smaller shard is sketched about as soon as a file is read.
_MANY_ROWS, _LEAST_SHARE = 20_000, 0.01  # Fewer rows than both of these are scanned, and not worth a whole sketch.
_ROWS_PER_THREAD = 50_000

AHEAD = 1024
"""How many items ahead a kernel that goes through a sketch should read."""

_making: dict[int, threading.Lock] = {}  # By process, since a fork may copy one that is held.


class Recipe(NamedTuple):
    """How to sketch a shard.

    kind:  a shard remembers one sketch of each kind.
    basis: all that the sketch depends on, beside the shard's arrays that `make` `reads`.
    make:  gives up to six arrays. It must not refer to a snapshot.
    """

    kind: str
    basis: str
    reads: tuple[str, ...]
    make: Callable[[Shard], Sequence[np.ndarray]]


def _packed(arrays: Sequence[np.ndarray]) -> bytes:
    pieces = [np.array([array.nbytes for array in arrays], "<i8").tobytes().ljust(_LINE - _SEAL, b"\xff")]
    for array in arrays:
        pieces += array.tobytes(), bytes(-array.nbytes % _LINE)
    body = b"".join(pieces)
    return checksum(body).encode() + body


def _check(data: np.ndarray) -> None:
    if len(data) < _LINE or data[:_SEAL].tobytes() != checksum(data[_SEAL:]).encode():
        raise DamageError("a cached sketch has a wrong checksum")


class _Sketch:
    """One shard's arrays as bytes, and their addresses."""

    def __init__(self, basis: str, data: np.ndarray) -> None:
        sizes = [size for size in data[_SEAL:_LINE].view("<i8").tolist() if size >= 0]
        starts = accumulate((size + -size % _LINE for size in sizes), initial=_LINE)
        self.basis, self.arrays = (
            basis,
            [data[start : start + size] for size, start in zip(sizes, starts, strict=False)],
        )
        self.addresses = [array.ctypes.data for array in self.arrays]


def _name(shard: Shard, recipe: Recipe) -> str:
    inputs = [recipe.basis, *(shard.chunk(name).checksum for name in recipe.reads)]
    return f"{checksum(' '.join(inputs).encode())}-{shard.entry.rows}.{recipe.kind}"


def _lacks(shard: Shard, recipe: Recipe) -> bool:
    return (held := shard.cache.get((_Sketch, recipe.kind))) is None or held.basis != recipe.basis


def _sketch(shards: Sequence[Shard], recipe: Recipe, threads: int) -> None:
    """Give each shard its sketch. Where the cache cannot be written, sketches stay in memory."""

    def load(shard: Shard) -> None:
        if shard.entry.rows >= FEWEST_KEPT and (data := kept(_name(shard, recipe), _check)) is not None:
            shard.cache[_Sketch, recipe.kind] = _Sketch(recipe.basis, data)

    def make(shard: Shard) -> None:
        data = np.frombuffer(packed := _packed(recipe.make(shard)), np.uint8)
        with suppress(OSError):
            data = keep(_name(shard, recipe), packed) if shard.entry.rows >= FEWEST_KEPT else data
        shard.cache[_Sketch, recipe.kind] = _Sketch(recipe.basis, data)

    across(threads, load, [shard for shard in shards if _lacks(shard, recipe)])
    absent = [shard for shard in shards if _lacks(shard, recipe)]
    map_arrays(absent, recipe.reads)
    across(threads, make, absent)
    if any(shard.entry.rows >= FEWEST_KEPT for shard in absent):
        with suppress(OSError):
            evict()


class Sketches:
    """One kind of sketch of all a version's shards.

    table:  int64 (shards, arrays): the arrays' addresses, for `array_of`.
    starts: (shards + 1,): the shards' first rows.
    """

    def __init__(self, snapshot: Snapshot, kind: str) -> None:
        self._each: list[_Sketch] = [shard.cache[_Sketch, kind] for shard in snapshot.shards]
        self.table, self.starts = np.array([it.addresses for it in self._each], np.int64, ndmin=2), snapshot.starts
        self.cache: dict[Any, Any] = {}

    def arrays(self, number: int) -> list[np.ndarray]:
        """The bytes of one array of each shard."""
        return [sketch.arrays[number] for sketch in self._each]

    def each_row(
        self, fill: Callable[[np.ndarray, np.ndarray, np.ndarray], None], rows: np.ndarray, threads: int
    ) -> Any:
        """float32 (rows,), which `fill(rows, edges, out)` sets, on several threads if there are many rows.

        The rows ascend, and those of shard s are `rows[edges[s]:edges[s + 1]]`.
        """
        out, edges = np.empty(len(rows), np.float32), rows.searchsorted(self.starts)
        step = max(_ROWS_PER_THREAD, -(-len(rows) // threads))
        across(threads, lambda at: fill(rows, edges.clip(at, at + step), out), range(0, len(rows), step))
        return out


@inline
def array_of(table: np.ndarray, shard: int, number: int, dtype: Any) -> np.ndarray:
    """One array of a shard's sketch, in a kernel. Its length is not known."""
    return carray(pointer(table[shard, number]), 1, dtype)


@inline
def read_ahead(array: np.ndarray, index: Any) -> None:
    """Ask memory for an item that will be needed soon. A processor does not read ahead across pages by itself."""
    prefetch(np.int64(array.ctypes.data) + np.int64(index) * array.itemsize)


@inline
def shift_of(rows: np.ndarray, edges: np.ndarray, shard: int) -> tuple[bool, int]:
    """Whether a shard's share of `rows` has no gap, and if so what to add to a place in `rows` to get its row."""
    start, stop = edges[shard], edges[shard + 1]
    return (False, 0) if start == stop else (rows[stop - 1] - rows[start] == stop - 1 - start, rows[start] - start)


def _opened(_: Snapshot) -> dict[str, Sketches]:
    return {}


def open_sketches(snapshot: Snapshot, kind: str) -> Sketches | None:
    """A version's sketches, if they have been asked for already."""
    return snapshot.once(_opened).get(kind)


def sketches_of(snapshot: Snapshot, recipe: Recipe, threads: int = 1) -> Sketches:
    """A version's sketches. One thread makes those that are absent, and only searches that need some wait for it."""
    opened = snapshot.once(_opened)
    if recipe.kind not in opened:
        with _making.setdefault(os.getpid(), threading.Lock()):
            if recipe.kind not in opened:
                _sketch(snapshot.shards, recipe, threads)
                opened[recipe.kind] = Sketches(snapshot, recipe.kind)
    return opened[recipe.kind]


def keep_sketches(shards: Sequence[Shard], recipe: Recipe) -> None:
    """Put the sketches of some shards in the local cache, unless they are there. None of them stays open."""
    for shard in shards:
        if shard.entry.rows >= FEWEST_KEPT and not is_kept(name := _name(shard, recipe)):
            try:
                keep(name, _packed(recipe.make(shard)))
            except OSError:
                return
    with suppress(OSError):
        evict()


def is_worth_sketching(snapshot: Snapshot, rows: int) -> bool:
    """Whether a search among so many of a version's images should have sketches made."""
    return rows > 0 and rows >= min(_MANY_ROWS, _LEAST_SHARE * snapshot.images)
