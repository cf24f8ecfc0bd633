"""A query: regions, and the rule by which they are matched."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.match.costs import Setting
from regionmatch.index.match.matcher import Matcher
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.search.options import OwnDistance, weight_column
from regionmatch.index.signatures import Signature, Signatures

BlockFill = Callable[[Signatures, np.ndarray], None]


class Query(NamedTuple):
    """What a search looks for.

    moments: the picture's colour moments if the prefilter serves this query, and otherwise None.
    row:     the stored image that asks, and is not its own hit, or −1.
    """

    regions: np.ndarray
    matcher: Matcher
    moments: np.ndarray | None = None
    row: int = -1


def _no_collection() -> np.ndarray:
    raise UsageError("that distance depends on a collection; search a store with it")


def distance_name(profile: Profile, distance: str | None) -> str:
    """A distance's name as the profile spells it, with any argument after a colon."""
    name = next(iter(profile.distances)) if distance is None else str(distance).strip().lower().replace("_", "-")
    family, colon, _ = name.partition(":")
    if family not in profile.distances or (colon and family != "minkowski"):
        raise UsageError(f"profile {profile.name} has no distance {distance!r}; it has {', '.join(profile.distances)}")
    return name


def is_usual(profile: Profile, distance: str | OwnDistance | None, weights: str | None) -> bool:
    """Whether this is the profile's default way to match, for which the prefilter is calibrated."""
    return not callable(distance) and distance_name(profile, distance) == distance_name(profile, None) and not weights


def _own_fill(profile: Profile, regions: np.ndarray, distance: OwnDistance) -> BlockFill:
    query = Signature(profile, regions)

    def fill(block: Signatures, out: np.ndarray) -> None:
        out[:] = 0
        for image in range(block.images):
            other = Signature(profile, block.image(image))
            costs, shape = np.asarray(distance(query, other), np.float32), (len(query), len(other))
            if costs.shape != shape:
                raise UsageError(f"the distance function must give costs of shape {shape}, not {costs.shape}")
            out[block.offsets[image] : block.offsets[image + 1], : len(query)] = costs.T
        if not (out.min() >= 0 and out.max() < np.inf):
            raise UsageError("the distance function must give finite costs that are not negative")

    return fill


def cost_fill(
    profile: Profile,
    regions: np.ndarray,
    distance: str | OwnDistance | None = None,
    spread: Callable[[], np.ndarray] = _no_collection,
    columns: np.ndarray | None = None,
) -> BlockFill:
    """What fills cost matrices between some regions and any block of signatures, on all values or on `columns`."""
    if callable(distance):
        return _own_fill(profile, regions, distance)
    name, _, argument = distance_name(profile, distance).partition(":")
    columns = np.arange(len(profile.columns)) if columns is None else columns
    fill = profile.distances[name](regions, Setting(columns, argument, spread))
    return lambda block, out: fill(block.regions, out)


def whole_matcher(
    profile: Profile,
    regions: np.ndarray,
    distance: str | OwnDistance | None = None,
    weights: str | None = None,
    spread: Callable[[], np.ndarray] = _no_collection,
) -> Matcher:
    """IRM between a whole image and others."""
    return Matcher(regions, cost_fill(profile, regions, distance, spread), weight_column(weights))
