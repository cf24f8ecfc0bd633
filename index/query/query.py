"""The two things that a search is made of: its terms, and a query."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.match import USUAL, Rule, Scorer, Signatures
from regionmatch.index.profiles import Profile, Signature
from regionmatch.index.query.box import chosen_part
from regionmatch.index.query.filters import selection_of
from regionmatch.index.query.options import DEFAULT_HITS, OwnDistance, RuleOptions, SearchOptions, search_options
from regionmatch.index.render import View
from regionmatch.index.runtime import whole_number
from regionmatch.index.store import Snapshot


class Query(NamedTuple):
    """What is looked for.

    signature:   the query's own, as arrays.
    scorer:      gives its distance to stored images.
    view:        gives its picture, which only explanations and contact sheets need.
    name:        the path, key or palette that the user gave, if any.
    prefiltered: whether the prefilter can pick candidates for it.
    row:         the stored image that is the query, and so is no hit; or −1.
    colours:     a palette's colours in hex, one for each region. An explanation draws the regions in them.
    scales:      a part's scorer at each scale, with its factor, if the store's words can pick candidates for it.
    """

    signature: Signatures
    scorer: Scorer
    view: Callable[[], View]
    name: str | None = None
    prefiltered: bool = False
    row: int = -1
    colours: tuple[str, ...] = ()
    scales: Sequence[tuple[Scorer, np.float32]] = ()


def _between_signatures(profile: Profile, distance: OwnDistance, query: np.ndarray, other: np.ndarray) -> Any:
    return distance(Signature(profile, query), Signature(profile, other))


def make_rule(profile: Profile, options: RuleOptions, spread: Callable[[], np.ndarray] = USUAL.spread) -> Rule:
    """The rule that some options ask for. A user's own distance is called with `Signature` objects."""
    given = options.get("distance")
    distance = partial(_between_signatures, profile, given) if callable(given) else given
    return Rule(distance, options.get("weights"), spread, False, options.get("colour_weight"))


class Terms:
    """One version of a store under one set of checked options. Several queries, and threads, may share it.

    k:       the most hits, or None for all within the threshold.
    allowed: the images that may be hits, or None for every image.
    part:    the part of each query's picture to search for, or None for the whole.
    """

    def __init__(self, snapshot: Snapshot, k: int | None = None, **options: Unpack[SearchOptions]) -> None:
        self.snapshot, self.profile, self.options = snapshot, snapshot.profile, search_options(options)
        self.k = whole_number("k", k) if k is not None else None if "threshold" in self.options else DEFAULT_HITS
        self.allowed = selection_of(snapshot, self.options)
        self.part = chosen_part(self.options, snapshot.roots)
        self.rule = make_rule(self.profile, self.options, lambda: snapshot.spread)
        if self.part:
            self.require_regions("a box or mask")

    @property
    def rows(self) -> np.ndarray:
        """The rows that may be hits."""
        return self.snapshot.rows if self.allowed is None else self.allowed.rows

    def require_regions(self, what: str) -> None:
        if not self.profile.has_regions:
            name = self.profile.name
            raise UsageError(f"profile {name} has no regions to find {what} by; index with the default profile")
