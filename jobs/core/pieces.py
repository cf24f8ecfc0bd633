"""Splitting a version's images into tasks. A task names only its own shards, so it does not grow with the store."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from regionmatch.index.sources import Roots
from regionmatch.index.store import Manifest, Snapshot, Store


@dataclass(frozen=True)
class Piece:
    """The images `snapshot.rows[span]` of some snapshot. `manifest` has their shards, and `skip` images before them."""

    store: Store
    manifest: Manifest
    roots: Roots
    span: range
    skip: int

    def __len__(self) -> int:
        return len(self.span)

    def open(self) -> tuple[Snapshot, np.ndarray]:
        """A snapshot of only these shards, and the images' rows in it."""
        snapshot = Snapshot(self.store, self.manifest, self.roots)
        return snapshot, snapshot.rows[self.skip : self.skip + len(self)]


def spans(count: int, most: int) -> list[range]:
    """The fewest ranges of up to `most` that cover `range(count)`. Their lengths differ by at most one."""
    number = -(-count // most)
    return [range(count * at // number, count * (at + 1) // number) for at in range(number)]


def pieces(snapshot: Snapshot, most: int) -> Iterator[Piece]:
    """All the images in the order of their rows, up to `most` at a time. No shard is read."""
    shards = [shard for shard in snapshot.manifest.shards if shard.images]
    firsts = [0, *accumulate(shard.images for shard in shards)]
    for span in spans(snapshot.images, most):
        low, high = bisect_right(firsts, span.start) - 1, bisect_left(firsts, span.stop)
        manifest = Manifest(snapshot.manifest.profile, shards=shards[low:high])
        yield Piece(snapshot.store, manifest, snapshot.roots, span, span.start - firsts[low])
