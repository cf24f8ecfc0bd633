"""The rule by which a query is matched."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.match.costs import PairCosts
from regionmatch.index.match.scorer import UNIFORM
from regionmatch.index.match.signatures import AREA, WEIGHT

_WEIGHTS = {None: WEIGHT, "area": AREA, "uniform": UNIFORM}


def _no_collection() -> np.ndarray:
    raise UsageError("that distance depends on a collection; search a store with it")


class Rule(NamedTuple):
    """What a profile needs, beside the query, to make a scorer. The defaults are the profile's own way to match.

    distance:      the name of one of the profile's distances, or a function.
    weights:       "area" or "uniform", in place of the profile's own weights.
    spread:        gives each value's standard deviation over the collection.
    part:          the query is a part of a picture, to be found anywhere in an image and at any size.
    colour_weight: from 0, the profile's vector alone, to 1, the regions alone.
    """

    distance: str | PairCosts | None = None
    weights: str | None = None
    spread: Callable[[], np.ndarray] = _no_collection
    part: bool = False
    colour_weight: float | None = None

    @property
    def weight_column(self) -> int:
        """The column of the regions that IRM takes its weights from, or `UNIFORM`."""
        return _WEIGHTS[self.weights]


USUAL = Rule()
REGIONS_ALONE = Rule(colour_weight=1)
