"""The table of profiles."""

import importlib
from collections.abc import Mapping
from typing import Any

from regionmatch.index.errors import StoreError, UsageError
from regionmatch.index.profiles.profile import Parameters, Profile

# Each is imported when it is asked for, so that a query loads no other profile's kernels.
PROFILES = {
    "default": ("default", "DEFAULT"),
    "partition": ("gaussian", "PARTITION"),
    "mixture": ("gaussian", "MIXTURE"),
    "slic": ("gaussian", "SLIC"),
    "moments": ("moments", "MOMENTS"),
}


def get_profile(name: str = "default", parameters: Parameters | None = None) -> Profile:
    """The profile of that name, with any of its parameters set."""
    try:
        module, attribute = PROFILES[name.strip().lower()]
    except KeyError:
        raise UsageError(f"there is no profile {name!r}; choose from {', '.join(PROFILES)}") from None
    profile: Profile = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return profile.with_parameters(parameters or {})


def recorded_profile(record: Mapping[str, Any]) -> Profile:
    """The profile that a store was built with. Another revision would give signatures that cannot be compared."""
    name, revision = record["name"], record["revision"]
    if name not in PROFILES or get_profile(name).revision != revision:
        raise StoreError(
            f"the store has revision {revision} of profile {name}, which this regionmatch does not have; "
            "use the release that built it, or index into a new store"
        )
    return get_profile(name, record["parameters"])
