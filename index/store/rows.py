"""What a store keeps of each image, in memory and by column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.index.match import Signatures
from regionmatch.index.sources import Entries


class Rows(NamedTuple):
    """Some images.

    sources:    the source through which each one came.
    hashes:     (images, 16) uint8, XXH3-128 of the file's bytes.
    thumbnails: (images, 64) uint8, the picture at 8×8 in grey.
    moments:    (images, 6) float16, the means and standard deviations of H, S and V.
    """

    entries: Entries
    sources: list[str]
    hashes: np.ndarray
    thumbnails: np.ndarray
    moments: np.ndarray
    signatures: Signatures

    def take(self, rows: np.ndarray) -> Rows:
        offsets, regions, _ = self.signatures
        counts = (offsets[rows + 1] - offsets[rows]).astype(np.int64)
        taken = np.concatenate([[0], np.cumsum(counts)])
        picked = np.repeat(offsets[rows] - taken[:-1], counts) + np.arange(taken[-1])
        return Rows(
            self.entries.take(rows),
            [self.sources[row] for row in rows.tolist()],
            self.hashes[rows],
            self.thumbnails[rows],
            self.moments[rows],
            Signatures(taken, regions.take(picked, axis=0)),
        )

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        counts = np.concatenate([[0], *(np.diff(part.signatures.offsets) for part in parts)])
        return cls(
            Entries.join([part.entries for part in parts]),
            [source for part in parts for source in part.sources],
            np.concatenate([part.hashes for part in parts]),
            np.concatenate([part.thumbnails for part in parts]),
            np.concatenate([part.moments for part in parts]),
            Signatures(np.cumsum(counts), np.concatenate([part.signatures.regions for part in parts])),
        )
