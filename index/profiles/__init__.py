"""The table of profiles."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

from regionmatch.index.errors import StoreError, UsageError
from regionmatch.index.profiles.profile import Parameters, Profile

Settings = Parameters | str | Sequence[str] | None

# Each is imported when it is asked for, so that a query loads no other profile's kernels.
PROFILES = {
    "default": ("default", "DEFAULT"),
    "partition": ("gaussian", "PARTITION"),
    "mixture": ("gaussian", "MIXTURE"),
    "slic": ("gaussian", "SLIC"),
    "moments": ("moments", "MOMENTS"),
}


def get_profile(name: str | Profile | None = None, parameters: Settings = None, held: Profile | None = None) -> Profile:
    """The profile given or named, with any of its parameters set.

    `held` is one already in use. It stands, with its parameters, unless another is named.
    """
    profile = name or held or "default"
    if not isinstance(profile, Profile):
        named = _named(profile)
        profile = held if held and held.name == named.name else named
    return profile.with_parameters(_parsed(parameters))


def described(profile: Profile, other: Profile) -> str:
    """A profile in words that tell it from another."""
    differing = [f"{key}={value}" for key, value in profile.parameters.items() if other.parameters.get(key) != value]
    return f"{profile.name} with {', '.join(differing)}" if profile.name == other.name else profile.name


def _named(name: str) -> Profile:
    try:
        module, attribute = PROFILES[str(name).strip().lower()]
    except KeyError:
        raise UsageError(f"there is no profile {name!r}; choose from {', '.join(PROFILES)}") from None
    profile: Profile = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return profile


def _parsed(given: Settings) -> Parameters:
    """Parameters from a mapping, or from one or several texts such as `scale=100`."""
    if isinstance(given, Mapping):
        return given
    parameters = {}
    for text in [given] if isinstance(given, str) else given or ():
        name, equals, value = str(text).partition("=")
        if not equals:
            raise UsageError(f"--set takes NAME=VALUE, not {text!r}")
        parameters[name] = value
    return parameters


def recorded_profile(record: Mapping[str, Any]) -> Profile:
    """The profile that a store was built with. Another revision would give signatures that cannot be compared."""
    name, revision = record["name"], record["revision"]
    if name not in PROFILES or _named(name).revision != revision:
        raise StoreError(
            f"the store has revision {revision} of profile {name}, which this regionmatch does not have; "
            "use the release that built it, or index into a new store"
        )
    return get_profile(name, record["parameters"])
