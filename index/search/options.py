"""The options of a search, checked once."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from regionmatch.index.arguments import whole_number
from regionmatch.index.errors import UsageError
from regionmatch.index.match.matcher import UNIFORM
from regionmatch.index.signatures import AREA, WEIGHT, Signature

OwnDistance = Callable[[Signature, Signature], Any]
"""A user's function from the query's signature and another to their costs, (query's regions, other's regions)."""

DEFAULT_HITS = 10
_WEIGHTS = {None: WEIGHT, "area": AREA, "uniform": UNIFORM}


def weight_column(weights: str | None) -> int:
    """Where IRM's weights come from. None stands for the profile's own."""
    try:
        return _WEIGHTS[None if weights is None else str(weights).strip().lower()]
    except KeyError:
        raise UsageError(f"weights must be area or uniform, not {weights!r}") from None


def parse_threshold(given: float | str | None) -> float | str | None:
    """None, "dynamic", or a number."""
    if given is None:
        return None
    if str(given).strip().lower() == "dynamic":
        return "dynamic"
    try:
        number = float(given)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise UsageError(f"the threshold must be `dynamic` or a number from 0 up, not {given!r}")
    return number


@dataclass
class Options:
    """How to search.

    k:          the most hits to give: 10 unless there is a threshold, and then all within it.
    distance:   one of the profile's distances, or a function of your own.
    weights:    "area" or "uniform", in place of the profile's own.
    threshold:  the greatest distance of a hit, or "dynamic": midway between the query's least and greatest.
    exhaustive: scan every image.
    prefilter:  use the prefilter even where a scan would be as quick.
    expand:     reorder the hits by diffusion over their neighbour graph.
    within:     a folder or prefix, or some keys or ids: only those images can be hits.
    box:        (left, top, right, bottom) in the upright image's pixels: find images that contain that part.
    mask:       as `box`, for the pixels that are not zero in an array or image.
    explain:    give the hits `explanations`.
    out:        also write the hits to this file: a contact sheet (.html), .csv, .json or .jsonl.
    """

    k: int | None = None
    distance: str | OwnDistance | None = None
    weights: str | None = None
    threshold: float | str | None = None
    exhaustive: bool = False
    prefilter: bool = False
    expand: bool = False
    within: str | os.PathLike[str] | Iterable[str] | None = None
    box: Sequence[float] | str | None = None
    mask: Any = None
    explain: bool = False
    out: str | os.PathLike[str] | None = None

    @property
    def is_part(self) -> bool:
        return self.box is not None or self.mask is not None

    def __post_init__(self) -> None:
        self.threshold = parse_threshold(self.threshold)
        if self.k is not None:
            self.k = whole_number("k", self.k)
        elif self.threshold is None:
            self.k = DEFAULT_HITS
        if self.exhaustive and self.prefilter:
            raise UsageError("give --exhaustive or --prefilter, not both")
        if self.box is not None and self.mask is not None:
            raise UsageError("give --box or --mask, not both")
        if self.expand and self.is_part:
            raise UsageError("expansion compares whole images, so it cannot go with a box or mask; leave one out")
        weight_column(self.weights)
