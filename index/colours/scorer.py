"""The distance from a palette to stored images."""

from collections.abc import Sequence

import numpy as np

from regionmatch.index.colours.bound import palette_bounds
from regionmatch.index.colours.cells import BLOCK, lab_limits
from regionmatch.index.colours.counted import USED, colour_recipe, copied, counted
from regionmatch.index.colours.names import Range
from regionmatch.index.match import AREA, UNPRUNED, Flows, RegionScorer, Signatures
from regionmatch.index.runtime import LANES, kernel, splat, store
from regionmatch.index.store import ROWS, Sketches, Snapshot, sketches_of

HALF_COST = 50.0  # The difference from a shade, as ΔE, that costs ½.


@kernel
def _shade_costs(shade: np.ndarray, means: np.ndarray) -> np.ndarray:
    """(regions,): d²/(d² + `HALF_COST`²), with d between a shade (3,) and means (3, regions). All are float32."""
    costs, light, a, b = np.empty(means.shape[1], np.float32), means[0], means[1], means[2]
    wanted_light, wanted_a, wanted_b = shade[0], shade[1], shade[2]
    for at in range(len(costs)):
        dl, da, db = wanted_light - light[at], wanted_a - a[at], wanted_b - b[at]
        square = dl * dl + da * da + db * db
        costs[at] = square / (square + np.float32(HALF_COST**2))
    return costs


@kernel
def _fill_lane(costs: np.ndarray, lane: int, out: np.ndarray) -> None:
    """out[:, lane] = costs. Lane 0 comes first, and fills the padding too."""
    for at in range(len(costs)):
        if lane == 0:
            store(out, at * LANES, splat(costs[at]))
        else:
            out[at, np.uint64(lane)] = costs[at]


def _used(sketches: Sketches, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The groups of `size` cells in which a version has a region, and their limits."""
    if size not in sketches.cache:
        cells = np.unpackbits(np.bitwise_or.reduce(sketches.arrays(USED)))
        groups = np.flatnonzero(cells.reshape(-1, size).any(axis=1))
        sketches.cache[size] = groups, *lab_limits(groups, size)
    return sketches.cache[size]


class PaletteScorer:
    """A `Scorer` by which each colour takes its share from the regions that cost least, each up to its amount.

    The distance is the mean cost of what is taken, so it runs from 0 to 1 however much is left free. The profile's own
    cost would not do: it rises fastest near 0, so a wide region a shade off would count for more than a wrong colour.

    lab:      (3, colours): the shades. One that has a range is matched by that instead.
    backdrop: take the regions' whole areas as their amounts.
    many:     it will score so many images that the store's sketches should be made, if they have not been.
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
        many: bool,
    ) -> None:
        self._snapshot, self._backdrop, self.many, self._ranges = snapshot, backdrop, many, ranges
        self._recipe = colour_recipe(snapshot.profile, backdrop)
        self._shades = {lane: lab[:, lane].astype(np.float32) for lane, it in enumerate(ranges) if not it}
        self._names = {lane: it.loose if len(ranges) > 1 else it.costs for lane, it in enumerate(ranges) if it}
        self._shares = np.tile(shares.astype(np.float32)[:, None], 2)
        self._capacity = max(1.0, float(1 / shares.sum()))

    def bounds(self, rows: np.ndarray, threads: int = 1, fine: bool = False, near: float = 1.0) -> np.ndarray:
        """float32: for each of some ascending rows, a value that its distance cannot be under.

        `fine` bounds go by cells and not by blocks. They are tighter, and take longer to set up. Any bound is
        tightest for distances of about `near`.
        """
        sketches, size = sketches_of(self._snapshot, self._recipe, threads), 1 if fine else BLOCK
        groups, least, greatest = _used(sketches, size)
        costs = [
            (self._names[lane] if fine else named.least[int(len(self._ranges) > 1)]).take(groups)
            if named
            else _shade_costs(self._shades[lane], np.minimum(np.maximum(self._shades[lane][:, None], least), greatest))
            for lane, named in enumerate(self._ranges)
        ]
        return palette_bounds(sketches, size, groups, costs, self._shares[:, 0], rows, threads, near)

    def _match(self, block: Signatures, many: bool) -> tuple[RegionScorer, Signatures]:
        """A scorer for this block alone, and what to give it."""
        snapshot, rows = self._snapshot, block.extras[ROWS]
        found = copied(sketches_of(snapshot, self._recipe), rows, block) if many else counted(snapshot, rows, block)

        def fill(_: Signatures, out: np.ndarray) -> None:
            means = snapshot.profile.lab(block.regions) if self._shades else np.empty(0)
            for lane in range(len(self._shares)):
                if lane in self._shades:
                    _fill_lane(_shade_costs(self._shades[lane], means), lane, out)
                else:
                    _fill_lane(self._names[lane].take(found.cells), lane, out)

        if self._backdrop:
            return RegionScorer(self._shares, fill, AREA, self._capacity), block
        return RegionScorer(self._shares, fill, 0, self._capacity), Signatures(
            block.offsets, found.amounts.reshape(-1, 1)
        )

    def distances(self, block: Signatures, best: np.ndarray = UNPRUNED) -> np.ndarray:
        scorer, given = self._match(block, self.many)
        return scorer.distances(given, best)

    def flows(self, image: Signatures) -> Flows:
        scorer, given = self._match(image, False)
        return scorer.flows(given)
