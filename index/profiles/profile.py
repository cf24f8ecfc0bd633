"""What a profile is: a named way to turn a picture into regions, with the distances that compare them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.encode.moments import colour_moments
from regionmatch.index.errors import UsageError
from regionmatch.index.images import Picture
from regionmatch.index.match.costs import Distance
from regionmatch.index.signatures import Segmentation, Signature

Parameters = Mapping[str, Any]


class Parameter(NamedTuple):
    """A setting's default, which also gives its type, and the range or the choices that it must keep to."""

    default: int | float | str
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[int | str, ...] = ()

    def parse(self, name: str, given: object) -> int | float | str:
        """The value that a user means by `given`, which may be text."""
        text = str(given).strip().lower()
        if self.choices:
            for choice in self.choices:
                if str(choice) == text:
                    return choice
            raise UsageError(f"{name} must be one of {', '.join(map(str, self.choices))}, not {given!r}")
        whole = isinstance(self.default, int)
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not (math.isfinite(number) and self.low <= number <= self.high) or (whole and not number.is_integer()):
            kind = "a whole number" if whole else "a number"
            raise UsageError(f"{name} must be {kind} from {self.low:g} to {self.high:g}, not {given!r}")
        return int(number) if whole else number


@dataclass(frozen=True)
class Profile:
    """Two profiles are equal when their name, revision and parameters are: they then give the same signatures.

    revision:  rises whenever the same picture and parameters would give other regions.
    settings:  what users may set. Every profile has `size`, the longest side of its working picture.
    columns:   the names of the values. The first three are the mean colour.
    segment:   (picture, parameters) → int32 labels (height, width), −1 where masked, and the regions, whose row i
               describes label i. It depends on nothing else.
    distances: by name, the default first.
    gaussians: float64 values → means (regions, 3) and covariances (regions, 3, 3).
    points:    values → float32 points whose Euclidean distances follow the default distance; the prefilter pools them.
    colours:   (uint8 sRGB (n, 3), parameters) → the first three values of flat regions in those colours, as float32.
    placed:    the values that tell where a region lies in the frame, or how much of it it fills. A box ignores them.
    """

    name: str
    revision: int
    settings: Mapping[str, Parameter] = field(compare=False, repr=False)
    columns: tuple[str, ...] = field(compare=False, repr=False)
    dtype: str = field(compare=False, repr=False)
    segment: Callable[[Picture, Parameters], tuple[np.ndarray, np.ndarray]] = field(compare=False, repr=False)
    distances: Mapping[str, Distance] = field(compare=False, repr=False)
    gaussians: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] = field(compare=False, repr=False)
    points: Callable[[np.ndarray], np.ndarray] = field(compare=False, repr=False)
    colours: Callable[[np.ndarray, Parameters], np.ndarray] = field(compare=False, repr=False)
    placed: tuple[str, ...] = field(default=(), compare=False, repr=False)
    parameters: Parameters = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        defaults = {name: setting.default for name, setting in self.settings.items()}
        object.__setattr__(self, "parameters", defaults | dict(self.parameters))

    def __reduce__(self) -> tuple[Any, ...]:
        from regionmatch.index.profiles import recorded_profile

        return recorded_profile, (self.record(),)

    @property
    def size(self) -> int:
        return int(self.parameters["size"])

    def encode(self, picture: Picture) -> Segmentation:
        """A picture's labels and signature, rounded just as a store keeps them."""
        labels, regions = self.segment(picture, self.parameters)
        return Segmentation(labels, Signature(self, regions, colour_moments(picture).astype(np.float16)))

    def record(self) -> dict[str, Any]:
        """All that a store keeps of its profile."""
        return {"name": self.name, "revision": self.revision, "parameters": dict(self.parameters)}

    def with_parameters(self, given: Parameters) -> Profile:
        """This profile with some of its parameters changed."""
        parameters = dict(self.parameters)
        for name, value in given.items():
            key = name.strip().lower().replace("-", "_")
            if key not in self.settings:
                raise UsageError(f"profile {self.name} has no parameter {name!r}; it has {', '.join(self.settings)}")
            parameters[key] = self.settings[key].parse(key, value)
        return replace(self, parameters=parameters)
