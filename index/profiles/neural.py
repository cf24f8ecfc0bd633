"""The neural profile: the default's regions, and one vector for what the picture shows.

The vector comes from a network, or from a column of the user's table.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.images import Picture, decode
from regionmatch.index.match import (
    USUAL,
    VECTOR,
    JoinedScorer,
    Rule,
    Scorer,
    Signatures,
    VectorScorer,
    joined_matcher,
    quantised,
)
from regionmatch.index.match.distances import Matcher
from regionmatch.index.neural import Checkpoint, located, network_of, pinned
from regionmatch.index.profiles.default import DefaultProfile
from regionmatch.index.profiles.parameters import Parameter, Parameters
from regionmatch.index.profiles.profile import Extra

MODEL = "facebook/dinov2-small"
LONGEST_VECTOR = 4096

_REGIONS = DefaultProfile()


def _numbers(given: ArrayLike | None, width: int, name: str) -> np.ndarray:
    """One of a user's vectors, checked. A matrix of one row will do, since that is what a network gives."""
    if given is None:
        raise UsageError(f"{name} is missing; give {width} numbers")
    try:
        vector = np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise UsageError(f"{name} must be a list of {width} numbers") from None
    if vector.shape not in ((width,), (1, width)):
        has = f"{vector.size} numbers" if vector.ndim < 2 else f"shape {vector.shape}"
        raise UsageError(f"{name} has {has}, and the store's vectors have a length of {width}")
    if not np.isfinite(vector).all():
        raise UsageError(f"{name} holds NaN or infinity; give finite numbers")
    if not vector.any():
        raise UsageError(f"{name} is all zeros, and so has no direction to compare")
    return vector.reshape(width)


class NeuralProfile(DefaultProfile):
    """Users set `model`, `revision` and `size`, or else `vectors`. `settled` finds the other parameters.

    `size` is the side of the network's picture. The regions are always those of the default profile at its own size.
    """

    name = "neural"
    settings: ClassVar = {
        "model": Parameter(MODEL),
        "revision": Parameter(""),
        "size": Parameter(0, 0, 1024),
        "vectors": Parameter(""),
        "weights": Parameter(""),
        "scaling": Parameter(""),
        "dimensions": Parameter(0, 0, LONGEST_VECTOR),
    }
    colour_weight: float = 0.5

    def __init__(self, parameters: Parameters | None = None) -> None:
        super().__init__(parameters)
        self.extras = {**_REGIONS.extras, VECTOR: Extra("i1", self.parameters["dimensions"])}
        if column := self.parameters["vectors"]:
            if self.parameters["model"] not in (MODEL, ""):
                raise UsageError("vectors come from a model or from a column; set `model` or `vectors`, not both")
            self.given, self.parameters["model"] = {VECTOR: column}, ""
        elif not self.parameters["model"]:
            raise UsageError(f"model must be a folder, or a name on the Hugging Face hub such as {MODEL}")
        else:
            self.cost = 50.0
            if self.parameters["size"] >= 224:  # A larger picture gives a better vector, which earns more weight.
                self.colour_weight = 0.3

    @property
    def _model(self) -> Checkpoint:
        return Checkpoint(*(self.parameters[name] for name in ("model", "revision", "weights", "scaling", "size")))

    def settled(self, widths: Mapping[str, int] = {}) -> Self:
        width = self.parameters["dimensions"]
        if self.given:
            return type(self)(self.parameters | {"dimensions": width or widths.get(VECTOR, 0)})
        model = self._model._replace(name=located(self._model.name))
        if not (
            width and model.weights and model.scaling and model.side and re.fullmatch("([0-9a-f]{40})?", model.revision)
        ):
            model = pinned(model)
            width = network_of(model).vectors([decode(np.zeros((8, 8, 3), np.uint8), 8)]).shape[1]
        found = {"model": model.name, "revision": model.revision, "weights": model.weights, "scaling": model.scaling}
        return type(self)(self.parameters | found | {"size": model.side, "dimensions": width})

    @property
    def size(self) -> int:
        return _REGIONS.size

    @property
    def larger_size(self) -> int:
        """Enough for the network's crop of a picture that is 16 wide and 9 high."""
        return 0 if self.given else 2 * self._model.side

    def describe(self, pictures: Sequence[Picture]) -> dict[str, np.ndarray]:
        if self.given:
            return super().describe(pictures)
        return super().describe(pictures) | {VECTOR: quantised(network_of(self._model).vectors(pictures))}

    def accept(self, extra: str, values: Sequence[ArrayLike], name: Callable[[int], str]) -> np.ndarray:
        width = self.extras[extra].width
        rows = [_numbers(vector, width, name(at)) for at, vector in enumerate(values)]
        return quantised(np.reshape(rows, (len(rows), width)))

    def weight_of(self, rule: Rule) -> float:
        return self.colour_weight if rule.colour_weight is None else rule.colour_weight

    def encode(self, pictures: Sequence[Picture], rule: Rule = USUAL) -> tuple[Sequence[np.ndarray], Signatures]:
        return _REGIONS.encode(pictures) if self.weight_of(rule) == 1 else super().encode(pictures)

    def matcher(self, rule: Rule) -> Matcher | None:
        regions, weight = _REGIONS.matcher(rule._replace(colour_weight=None)), self.weight_of(rule)
        if regions is None or type(self) is not NeuralProfile:
            return None
        return regions if weight == 1 else joined_matcher(regions, weight)

    def scorer(self, query: Signatures, rule: Rule = USUAL) -> Scorer:
        if (weight := self.weight_of(rule)) == 1:
            return self.region_scorer(query, rule)
        if VECTOR not in query.extras:
            raise UsageError(
                f"the store's vectors came from the column {self.given.get(VECTOR)}, so give this image's with ",
                Keyword("vector"),
                ", or search by colour alone with ",
                Keyword("colour_weight", 1),
            )
        vector = VectorScorer(query)
        if weight == 0:
            self.distance_name(None if callable(rule.distance) else rule.distance)  # A wrong name is still a mistake.
            return vector
        return JoinedScorer(vector, self.region_scorer(query, rule), weight, rule.part)
