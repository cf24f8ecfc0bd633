"""Finding a profile by its name."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from regionmatch.index.errors import StoreError, UsageError
from regionmatch.index.profiles.parameters import AnyParameters, parse_parameters
from regionmatch.index.profiles.profile import Profile

ENTRY_POINTS = "regionmatch.profiles"
"""The group in which other packages register their profiles."""

# Each is imported when it is asked for, so that a query loads no other profile's kernels.
PROFILES = {
    "default": "regionmatch.index.profiles.default:DefaultProfile",
    "partition": "regionmatch.index.profiles.partition:PartitionProfile",
    "mixture": "regionmatch.index.profiles.mixture:MixtureProfile",
    "slic": "regionmatch.index.profiles.slic:SlicProfile",
    "moments": "regionmatch.index.profiles.moments:MomentsProfile",
    "neural": "regionmatch.index.profiles.neural:NeuralProfile",
}


def _installed() -> dict[str, str]:
    """Every profile's class, by name. Another package cannot replace a built-in one."""
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS)} | PROFILES


def _named(given: str) -> type[Profile]:
    name = str(given).strip().lower()
    if not (path := PROFILES.get(name) or _installed().get(name)):
        raise UsageError(f"there is no profile {given!r}; choose from {', '.join(PROFILES | _installed())}")
    kind = pkgutil.resolve_name(path)
    if not (isinstance(kind, type) and issubclass(kind, Profile) and kind.name == name):
        raise UsageError(f"the entry point {name} = {path} must name a subclass of Profile whose `name` is {name!r}")
    return kind


def get_profile(
    name: str | Profile | None = None, parameters: AnyParameters = None, held: Profile | None = None
) -> Profile:
    """The profile given or named, with any of its parameters set.

    `held` is the profile already in use, such as a store's. Its parameters are kept, unless another profile is named.
    """
    profile = name or held or "default"
    if not isinstance(profile, Profile):
        kind = _named(profile)
        profile = held if held and held.name == kind.name else kind()
    return type(profile)({**profile.parameters, **parse_parameters(parameters)}).settled()


def recorded_profile(record: Mapping[str, Any]) -> Profile:
    """The profile that a store was built with."""
    try:
        return _named(record["name"])(record["parameters"])
    except UsageError as error:
        raise StoreError(
            f"the store needs profile {record['name']}, which this installation cannot give (",
            error,
            "); upgrade regionmatch, or install the package that has it",
        ) from None
