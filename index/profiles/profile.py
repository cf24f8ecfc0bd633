"""What a profile is: a named way to turn pictures into signatures, and to score those against a query."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from regionmatch.index.encode import colour_moments
from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.images import Decodable, Header, Picture, decode, decode_file
from regionmatch.index.match import (
    USUAL,
    CostContext,
    Distance,
    RegionScorer,
    Rule,
    Scorer,
    SiftingFill,
    Signatures,
    fill_by_pairs,
)
from regionmatch.index.match.distances import Matcher
from regionmatch.index.profiles.parameters import Parameter, Parameters

UNLIMITED = 1e6  # A capacity at which no region runs out.


class Extra(NamedTuple):
    """A part of a signature that describes the whole image: `width` numbers of one `dtype`."""

    dtype: str
    width: int


@cache
def _counted(columns: tuple[str, ...], ignored: tuple[str, ...]) -> np.ndarray:
    return np.array([at for at, column in enumerate(columns) if column not in ignored])


class Profile(ABC):
    """The base of every profile. Two with the same name and parameters are equal.

    A released profile always gives the same signature for the same pixels. A better recipe gets a new name.
    """

    name: ClassVar[str]
    settings: ClassVar[Mapping[str, Parameter]]
    """The parameters that users may set, with their defaults and ranges. Every profile has `size`."""
    dtype: ClassVar[str] = "float32"
    """The NumPy dtype in which regions are stored."""
    columns: tuple[str, ...]
    """The names of a region's values. The first three are its mean colour, in a space of the profile's choice."""
    placed: ClassVar[tuple[str, ...]] = ()
    """The values that depend on a region's place or size in the frame. A search for a part ignores them."""
    extras: Mapping[str, Extra] = {"moments": Extra("<f2", 6)}
    """The vectors that `describe` gives. Each is stored as a column, so no other column may have its name."""
    given: Mapping[str, str] = {}
    """The extras that users give, each with its column in their table. `describe` leaves these out."""
    colour_weight: float | None = None
    """The default for `Rule.colour_weight`, or None if there is no vector to weigh the regions against."""
    distances: ClassVar[Mapping[str, Distance]]
    """The distances between regions, by name. The first is the default."""
    with_argument: ClassVar[tuple[str, ...]] = ()
    """The distances whose name may be followed by a colon and an argument."""
    has_regions: ClassVar[bool] = True
    """False if a whole image is one region, so that there is nothing in which to find a part or a palette."""
    knee: ClassVar[float] = 24.0
    """For the prefilter: two regions whose `points` are this far apart count as half alike."""
    batch: int = 16
    """How many pictures `encode` or `describe` should be given at a time."""
    cost: float = 1.0
    """About how many times as long as the default profile it takes to encode an image. Tasks are sized by that."""

    def __init__(self, parameters: Parameters | None = None) -> None:
        self.parameters: dict[str, Any] = {name: setting.default for name, setting in self.settings.items()}
        for name, value in (parameters or {}).items():
            key = name.strip().lower().replace("-", "_")
            if key not in self.settings:
                raise UsageError(f"profile {self.name} has no parameter {name!r}; it has {', '.join(self.settings)}")
            self.parameters[key] = self.settings[key].parse(key, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and self.name == other.name and self.parameters == other.parameters

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Profile(name={self.name!r}, parameters={self.parameters})"

    def record(self) -> dict[str, Any]:
        """All that a store keeps of its profile."""
        return {"name": self.name, "parameters": dict(self.parameters)}

    def settled(self, widths: Mapping[str, int] = {}) -> Self:
        """This profile with the parameters that are found and not chosen, such as the hash of a model's weights.

        `widths` has the length of each `given` extra, once a table has been read. What is settled already stays.
        """
        return self

    def told_from(self, other: "Profile") -> str:
        """This profile's name, for an error. If the other has the same name, add the parameters that differ."""
        differing = [f"{key}={value}" for key, value in self.parameters.items() if other.parameters.get(key) != value]
        return f"{self.name} with {', '.join(differing)}" if self.name == other.name else self.name

    # Encoding

    @property
    def size(self) -> int:
        """The longest side, in pixels, to which an image is decoded."""
        return int(self.parameters["size"])

    @property
    def larger_size(self) -> int:
        """The longest side of the `larger` picture that `describe` needs, or 0 if it needs none."""
        return 0

    def _with_larger(self, picture: Picture, image: Decodable) -> Picture:
        is_whole = max(picture.size) <= self.size
        return picture if is_whole or not self.larger_size else picture._replace(larger=decode(image, self.larger_size))

    def decode(self, image: Decodable) -> Picture:
        """The picture to give to `encode`. Raises `ImageError`."""
        return self._with_larger(decode(image, self.size), image)

    def decode_file(self, data: bytes) -> tuple[Picture, Header]:
        """That picture, and the file's header."""
        picture, header = decode_file(data, self.size)
        return self._with_larger(picture, data), header

    @abstractmethod
    def segment(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        """int32 labels (height, width), −1 where masked; and the regions, whose row i describes label i."""

    def describe(self, pictures: Sequence[Picture]) -> dict[str, np.ndarray]:
        """Each extra, (pictures, width). A picture's row must not depend on the other pictures."""
        return {"moments": np.array([colour_moments(picture) for picture in pictures])}

    def accept(self, extra: str, values: Sequence[ArrayLike], name: Callable[[int], str]) -> np.ndarray:
        """(values, width): users' values of an extra, as they are stored. An error calls a bad one `name(place)`."""
        raise UsageError(f"profile {self.name} takes no {extra}; index with ", Keyword("profile", "neural"))

    def encode(self, pictures: Sequence[Picture], rule: Rule = USUAL) -> tuple[Sequence[np.ndarray], Signatures]:
        """Each picture's labels, and all their signatures. These are rounded just as a store keeps them.

        They lack the `given` extras. Those for a query may also lack what its `rule` does not need.
        """
        labels, regions = zip(*map(self.segment, pictures), strict=True)
        return labels, Signatures.of(regions, self.extras_of(pictures))

    def extras_of(self, pictures: Sequence[Picture]) -> dict[str, np.ndarray]:
        """What `describe` gives, checked, and rounded as a store keeps it."""
        described = self.describe(pictures)
        shapes = {name: (len(pictures), extra.width) for name, extra in self.extras.items() if name not in self.given}
        if (found := {name: np.shape(rows) for name, rows in described.items()}) != shapes:
            raise UsageError(f"profile {self.name} declares extras of shapes {shapes}, but `describe` gives {found}")
        return {name: np.asarray(rows, self.extras[name].dtype) for name, rows in described.items()}

    # Scoring

    def distance_name(self, distance: str | None) -> str:
        """A distance's name as this profile spells it. None stands for the default."""
        name = next(iter(self.distances)) if distance is None else str(distance).strip().lower().replace("_", "-")
        family, colon, _ = name.partition(":")
        if family not in (self.with_argument if colon else self.distances):
            raise UsageError(f"profile {self.name} has no distance {distance!r}; it has {', '.join(self.distances)}")
        return name

    def weight_of(self, rule: Rule) -> float:
        """The colour weight that a rule stands for. It is 1 where there are only regions."""
        return 1.0

    def scorer(self, query: Signatures, rule: Rule = USUAL) -> Scorer:
        """The scorer for one query's signature."""
        if self.colour_weight is None and rule.colour_weight not in (None, 1):
            remedy = "; leave it out, or index with ", Keyword("profile", "neural")
            raise UsageError(f"profile {self.name} has no vector for ", Keyword("colour_weight"), " to weigh", *remedy)
        return self.region_scorer(query, rule)

    def region_scorer(self, query: Signatures, rule: Rule) -> RegionScorer:
        """The scorer for its regions alone."""
        regions, capacity = query.regions, UNLIMITED if rule.part else 1.0
        if callable(rule.distance):
            return RegionScorer(regions, fill_by_pairs(regions, rule.distance), rule.weight_column, capacity=capacity)
        name, _, argument = self.distance_name(rule.distance).partition(":")
        counted = _counted(tuple(self.columns), tuple(self.placed) if rule.part else ())
        stored = regions.astype(self.dtype, copy=False)  # A box's regions are float32, for the sake of their weights.
        fill = self.distances[name](stored, CostContext(counted, argument, rule.spread))
        sift = fill.sift if isinstance(fill, SiftingFill) else None
        return RegionScorer(regions, lambda block, out: fill(block.regions, out), rule.weight_column, capacity, sift)

    def matcher(self, rule: Rule) -> Matcher | None:
        """A quicker way to the distances of `scorer` for many queries at once, if the profile has one."""
        return None

    # The prefilter

    def is_usual(self, rule: Rule) -> bool:
        """Whether a rule is the default one. The prefilter is trained and calibrated only for that rule."""
        if callable(rule.distance) or rule.weights or rule.part:
            return False
        return rule.distance is None or self.distance_name(rule.distance) == self.distance_name(None)

    def points(self, values: np.ndarray) -> np.ndarray:
        """Regions' values as float32 points, whose Euclidean distances follow the default distance."""
        return values.astype(np.float32)

    def features(self, signatures: Signatures) -> np.ndarray:
        """(images, any width): a vector for each whole image. The prefilter uses it beside the regions' `points`."""
        return signatures.extras["moments"]

    # Colours

    @abstractmethod
    def gaussians(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """float64 values → means (regions, 3) and covariances (regions, 3, 3), in the profile's colour space."""

    @abstractmethod
    def lab(self, regions: np.ndarray) -> np.ndarray:
        """float32 (3, regions): the regions' true mean colours, in CIE Lab."""

    @abstractmethod
    def flat_colours(self, colours: np.ndarray) -> np.ndarray:
        """uint8 sRGB (n, 3) → (n, 3): the first three values of flat regions in those colours."""
