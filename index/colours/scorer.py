"""The distance from a palette to stored images."""

from collections.abc import Sequence

import numpy as np

from regionmatch.index.colours.counted import Counted, counted, remembered
from regionmatch.index.colours.names import Range
from regionmatch.index.match import AREA, UNPRUNED, Flows, RegionScorer, Signatures
from regionmatch.index.runtime import LANES, kernel, load, splat, store
from regionmatch.index.store import ROWS, Snapshot

HALF_COST = 50.0  # The difference from a shade, as ΔE, that costs ½.
_FEW = 0.02  # A search among this share of the images works out their backdrops itself, and waits for no table.


@kernel
def _fill_shades(wanted: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
    """out[j, i] = d²/(d² + `HALF_COST`²), with d between means[:, j] and wanted[:, i], float32 (3, `LANES`)."""
    light, a, b = load(wanted, 0), load(wanted, LANES), load(wanted, 2 * LANES)
    for at in range(len(out)):
        dl, da, db = light - splat(means[0, at]), a - splat(means[1, at]), b - splat(means[2, at])
        square = dl * dl + da * da + db * db
        store(out, at * LANES, square / (square + splat(HALF_COST**2)))


@kernel
def _fill_name(costs: np.ndarray, cells: np.ndarray, lane: int, out: np.ndarray) -> None:
    """out[j, lane] = costs[cells[j]]."""
    for at in range(len(cells)):
        out[at, np.uint64(lane)] = costs[cells[at]]


def _costs(named: Range, colours: int) -> np.ndarray:
    """Beside other colours, a whole range costs little. Otherwise a typical navy would make up for a missing red."""
    return named.costs if colours == 1 else 0.1 * named.costs + 0.9 * np.maximum(2 * named.costs - 1, 0)


class PaletteScorer:
    """A `Scorer` by which each colour takes its share from the regions that cost least, each up to its amount.

    The distance is the mean cost of what is taken, so it runs from 0 to 1 however much is left free. The profile's own
    cost would not do: it rises fastest near 0, so a wide region a shade off would count for more than a wrong colour.

    lab:      (3, colours): the shades. One that has a range is matched by that instead.
    backdrop: take the regions' whole areas as their amounts.
    images:   how many will be scored.
    """

    width = LANES
    extras: tuple[str, ...] = (ROWS,)

    def __init__(
        self,
        snapshot: Snapshot,
        lab: np.ndarray,
        ranges: Sequence[Range | None],
        shares: np.ndarray,
        backdrop: bool,
        images: int,
    ) -> None:
        self._snapshot, self._backdrop = snapshot, backdrop
        self._wanted = np.zeros((3, LANES), np.float32)
        self._wanted[:, : len(shares)] = lab
        self._names = {lane: _costs(named, len(shares)) for lane, named in enumerate(ranges) if named}
        self._shares, self._capacity = np.tile(shares.astype(np.float32)[:, None], 2), max(1, float(1 / shares.sum()))
        self._count = remembered if images > _FEW * snapshot.images else counted

    def _match(self, block: Signatures, found: Counted | None) -> tuple[RegionScorer, Signatures]:
        """A scorer, and the block to give it, whose regions have only their amounts."""

        def fill(_: Signatures, out: np.ndarray) -> None:
            if len(self._names) < len(self._shares):
                _fill_shades(self._wanted, self._snapshot.profile.lab(block.regions), out)
            else:
                out.fill(0)
            if found:
                for lane, costs in self._names.items():
                    _fill_name(costs, found.cells, lane, out)

        if self._backdrop or not found:
            return RegionScorer(self._shares, fill, AREA, float(self._capacity)), block
        amounts = Signatures(block.offsets, found.amounts.reshape(-1, 1))
        return RegionScorer(self._shares, fill, 0, float(self._capacity)), amounts

    def distances(self, block: Signatures, best: np.ndarray = UNPRUNED) -> np.ndarray:
        needed = self._names or not self._backdrop
        scorer, given = self._match(block, self._count(self._snapshot, block.extras[ROWS], block) if needed else None)
        return scorer.distances(given, best)

    def flows(self, image: Signatures) -> Flows:
        scorer, given = self._match(image, counted(self._snapshot, image.extras[ROWS], image))
        return scorer.flows(given)
