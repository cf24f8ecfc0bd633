"""Pairing the images that arrive with the rows that leave, by their hashes. Nothing here does I/O."""

from __future__ import annotations

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

PENDING, HANDED, GONE, DOUBLE = range(4)


class Traces(NamedTuple):
    """Images to write and rows to remove, from any sections. Each field is an array.

    places:   among a section's images to write, or among its gone rows.
    roles:    `PENDING`, `HANDED`, `GONE` or `DOUBLE`.
    hashes:   empty where unknown.
    own:      the hash of a pending image's old row, if that has its id too.
    donors:   a row that was made from the same bytes, or −1.
    unfilled: whether that row must be filled in from the file.
    origins:  its old row, or that of a file with its bytes that leaves, or −1.
    moved:    whether a gone image has only moved.
    """

    sections: np.ndarray
    places: np.ndarray
    roles: np.ndarray
    keys: np.ndarray
    hashes: np.ndarray
    own: np.ndarray
    donors: np.ndarray
    unfilled: np.ndarray
    origins: np.ndarray
    moved: np.ndarray

    @classmethod
    def of(cls, section: int, role: int, keys: list[str], rows: np.ndarray, first: int = 0) -> Traces:
        count = len(keys)
        known = (
            np.full(count, section),
            first + np.arange(count),
            np.full(count, role, np.uint8),
            np.array(keys, object),
        )
        hashes = np.zeros(count, "S16"), np.zeros(count, "S16")
        return cls(*known, *hashes, np.full(count, -1), np.zeros(count, bool), rows, np.zeros(count, bool))

    @classmethod
    def join(cls, parts: Sequence[Traces]) -> Traces:
        return cls._make(map(np.concatenate, zip(cls.of(0, 0, [], np.arange(0)), *parts, strict=True)))

    def take(self, which: np.ndarray) -> Traces:
        return Traces._make(column[which] for column in self)

    @property
    def touched(self) -> np.ndarray:
        """The pending images that still have the bytes and the id of their row."""
        return (self.donors >= 0) & (self.own == self.hashes)


def moves(gone: np.ndarray, arrived: np.ndarray) -> np.ndarray:
    """Which gone images have only moved, given their hashes and those of the new images. Each new one matches one."""
    left, moved = Counter(arrived.tolist()), np.zeros(len(gone), bool)
    for at, digest in enumerate(gone.tolist()):
        if left.get(digest):
            moved[at] = True
            left[digest] -= 1
    return moved


def paired(traces: Traces) -> Traces:
    """Fill in `moved` and `origins`. All the traces of a hash must be there. Files of one name pair first."""
    leaves = traces.roles >= GONE
    if leaves.all() or not leaves.any():
        return traces
    order = np.argsort(traces.keys, kind="stable")  # So that the pairs do not depend on how the run was cut.
    traces = traces.take(order[np.argsort(traces.roles[order], kind="stable")])
    gone, arrived = traces.roles == GONE, (traces.roles == PENDING) & (traces.donors >= 0) & ~traces.touched
    traces.moved[gone] = moves(traces.hashes[gone], traces.hashes[arrived])

    keys, hashes, origins = traces.keys.tolist(), traces.hashes.tolist(), traces.origins
    left = dict.fromkeys(np.flatnonzero(traces.roles >= GONE).tolist())
    for part in posixpath.basename, lambda _: "":
        waiting = defaultdict(list)
        for at in reversed(left):
            waiting[hashes[at], part(keys[at])].append(at)
        for at in np.flatnonzero(origins < 0).tolist():
            if found := waiting.get((hashes[at], part(keys[at]))):
                origins[at] = origins[found[-1]]
                del left[found.pop()]
    return traces
