"""Splitting a version's images into tasks of equal size, each with a shelf of only its own shards."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from regionmatch.index.store import Snapshot
from regionmatch.jobs.core.shelves import Shelf


@dataclass(frozen=True)
class Piece:
    """The images `snapshot.rows[span]` of some snapshot. The shelf has them, and `skip` images before them."""

    shelf: Shelf
    span: range
    skip: int

    def __len__(self) -> int:
        return len(self.span)

    def open(self) -> tuple[Snapshot, np.ndarray]:
        """The shelf's snapshot, and the images' rows in it."""
        snapshot = self.shelf.open()
        return snapshot, snapshot.rows[self.skip : self.skip + len(self)]


def spans(count: int, most: int) -> list[range]:
    """The fewest ranges of up to `most` that cover `range(count)`. Their lengths differ by at most one."""
    number = -(-count // most)
    return [range(count * at // number, count * (at + 1) // number) for at in range(number)]


def pieces(snapshot: Snapshot, most: int) -> Iterator[Piece]:
    """All the images in the order of their rows, up to `most` at a time. No shard is read."""
    shelf = Shelf.of(snapshot.store, snapshot.manifest)
    shelf = shelf.only([at for at, shard in enumerate(shelf.shards) if shard.images])
    before = [0, *accumulate(shard.images for shard in shelf.shards)]
    for span in spans(snapshot.images, most):
        low, high = bisect_right(before, span.start) - 1, bisect_left(before, span.stop)
        yield Piece(shelf.only(range(low, high)), span, span.start - before[low])
