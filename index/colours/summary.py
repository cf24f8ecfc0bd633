"""An image's colours, by name."""

from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.colours.counted import counted
from regionmatch.index.colours.names import NAMES, chances
from regionmatch.index.encode import srgb
from regionmatch.index.errors import UsageError
from regionmatch.index.match import AREA
from regionmatch.index.store import Snapshot

LEAST_SHARE = 0.03
_BLOCK_REGIONS = 16384
_PLAUSIBLE = 0.5  # A region may take the image's main name if that has this much of the chance of its own.


class Colour(NamedTuple):
    """One of an image's colours: one of fifteen names, its mean shade in this image, and its share, from 0 to 1."""

    name: str
    hex: str
    share: float

    def json(self) -> dict[str, Any]:
        return self._asdict()


def names_of(offsets: np.ndarray, amounts: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """Each region's place in `NAMES`, from its chances (`NAMES`, regions).

    The image's likeliest name takes every region that it could describe, so a navy shirt's folds are not black.
    """
    main = np.add.reduceat(odds * amounts, offsets[:-1], axis=1).argmax(axis=0).repeat(np.diff(offsets))
    return np.where(odds[main, np.arange(len(main))] >= _PLAUSIBLE * odds.max(axis=0), main, odds.argmax(axis=0))


def _block_colours(snapshot: Snapshot, rows: np.ndarray, backdrop: bool) -> list[list[Colour]]:
    block = snapshot.signatures(rows)
    lab, regions = snapshot.profile.lab(block.regions), counted(snapshot, rows, block)
    amounts = block.regions[:, AREA] if backdrop else regions.amounts
    names = names_of(block.offsets, amounts, chances()[:, regions.cells])
    bins = np.arange(len(rows)).repeat(np.diff(block.offsets)) * len(NAMES) + names
    sums = [np.bincount(bins, amounts * values, len(rows) * len(NAMES)) for values in (1.0, *lab)]
    totals = sums[0].reshape(len(rows), -1)
    shares = np.where(totals >= LEAST_SHARE * totals.sum(axis=1, keepdims=True), totals, 0)
    shares /= shares.sum(axis=1, keepdims=True)
    kept = np.flatnonzero(shares)
    kept = kept[np.lexsort((-shares.flat[kept], kept // len(NAMES)))]
    shades = srgb(np.column_stack(sums[1:])[kept] / sums[0][kept, None]).tobytes().hex(" ", 3).split()
    found: list[list[Colour]] = [[] for _ in rows]
    for place, shade, share in zip(kept.tolist(), shades, shares.flat[kept].tolist(), strict=True):
        found[place // len(NAMES)].append(Colour(NAMES[place % len(NAMES)], f"#{shade}", share))
    return found


def colours_of(snapshot: Snapshot, rows: np.ndarray, backdrop: bool = False) -> list[list[Colour]]:
    """Each row's colours, largest first. Those under `LEAST_SHARE` are left out, and the others' shares sum to 1."""
    if not snapshot.profile.has_regions:
        name = snapshot.profile.name
        raise UsageError(f"profile {name} has no regions to find colours by; index with the default profile")
    step = max(1, int(_BLOCK_REGIONS / snapshot.mean_regions))
    blocks = (_block_colours(snapshot, rows[start : start + step], backdrop) for start in range(0, len(rows), step))
    return [colours for block in blocks for colours in block]
