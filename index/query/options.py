"""The options of a search. Python's keywords, the command's flags, HTTP and OpenAPI all come from these fields.

The command imports this file for `--help`, so it must not import NumPy.
"""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, cast

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.runtime import Option, checked

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from regionmatch.index.profiles import Signature
    from regionmatch.index.sources import AnyImage

OwnDistance = Callable[["Signature", "Signature"], Any]
"""A user's function from the query's signature and another to their costs, (query's regions, other's regions)."""

Where = Mapping[str, object] | Iterable[str] | str | None
"""Conditions on attributes: `{"gender": "Men", "season": ["Fall", "Winter"]}`, or `["gender=Men", "year>=2012"]`."""

DEFAULT_HITS = 10


def _weights(given: str) -> str:
    if (name := str(given).strip().lower()) not in ("area", "uniform"):
        raise UsageError(Keyword("weights"), f" must be area or uniform, not {given!r}")
    return name


def _number(given: float | str) -> float:
    try:
        return float(given)
    except (TypeError, ValueError):
        return math.nan


def _threshold(given: float | str) -> float | str:
    if str(given).strip().lower() == "dynamic":
        return "dynamic"
    if not 0 <= (number := _number(given)) < math.inf:
        raise UsageError(f"the threshold must be `dynamic` or a number from 0 up, not {given!r}")
    return number


def _colour_weight(given: float | str) -> float:
    if not 0 <= (number := _number(given)) <= 1:
        raise UsageError(
            Keyword("colour_weight"), f" is a share from 0, the vector alone, to 1, the regions alone, not {given!r}"
        )
    return number


def flag(help: str, local: bool = False) -> Option:
    return Option(help, bool, check=bool, local=local, default=False)


class RuleOptions(TypedDict, total=False):
    """The options that change the distance between two whole images."""

    distance: Annotated[str | OwnDistance | None, Option("One of the profile's distances.", metavar="NAME")]
    weights: Annotated[
        str | None, Option("Region weights, in place of the profile's own.", metavar="area|uniform", check=_weights)
    ]
    colour_weight: Annotated[
        float | None,
        Option("From 0, the neural vector alone, to 1, the colour regions alone.", float, "SHARE", _colour_weight),
    ]


class MatchOptions(RuleOptions, total=False):
    """The options that change the distance between a query and an image."""

    vector: Annotated[
        "ArrayLike | None",
        Option("The image's own vector, for a store whose vectors came from a column.", metavar="N,N,..."),
    ]
    box: Annotated[
        Sequence[float] | str | None,
        Option("Find images that contain this part, in the upright image's pixels.", metavar="L,T,R,B"),
    ]
    mask: Annotated[
        "AnyImage | None", Option("As a box, for the part that is white in this picture.", metavar="FILE", local=True)
    ]
    backdrop: Annotated[bool, flag("Count a plain backdrop among an image's colours, in a palette search.")]


class FilterOptions(TypedDict, total=False):
    """The options that choose which images may be hits."""

    within: Annotated[
        str | os.PathLike[str] | Iterable[Any] | None,
        Option("Search only this folder or prefix; or, repeated, these keys and ids.", list[str], "PLACE"),
    ]
    where: Annotated[
        Where,
        Option("Only images whose attribute has this value; or !=, <, <=, >, >=. Repeatable.", list[str], "NAME=VALUE"),
    ]


class _ListOptions(TypedDict, total=False):
    """The options that say how the hits are found and given."""

    threshold: Annotated[
        float | str | None, Option("The greatest distance of a hit.", metavar="dynamic|NUMBER", check=_threshold)
    ]
    exhaustive: Annotated[bool, flag("Scan every image.")]
    prefilter: Annotated[bool, flag("Use the prefilter even where a scan would be as quick.")]
    expand: Annotated[bool, flag("Reorder the hits by diffusion over their neighbour graph.")]
    explain: Annotated[bool, flag("Give each hit's matched regions and their shares.", local=True)]
    out: Annotated[
        str | os.PathLike[str] | None,
        Option("Also write a contact sheet (.html), or .csv, .json or .jsonl.", metavar="FILE", local=True),
    ]


class SearchOptions(MatchOptions, FilterOptions, _ListOptions, total=False):
    """The keywords of a search, beside `k`."""


class VectorSearchOptions(RuleOptions, FilterOptions, _ListOptions, total=False):
    """The keywords of a search by a vector alone."""


_EXCLUSIVE = (("exhaustive", "prefilter"), ("box", "mask"))


def search_options(given: Mapping[str, Any]) -> SearchOptions:
    """The options after each one's check, and the checks that they go together."""
    if not given:
        return {}
    options = checked(SearchOptions, given)
    for first, second in _EXCLUSIVE:
        if all(name in options and (options[name] is not False) for name in (first, second)):
            raise UsageError("give ", Keyword(first), " or ", Keyword(second), ", not both")
    if options.get("expand") and options.keys() & {"box", "mask"}:
        raise UsageError("expansion compares whole images, so it cannot go with a box or mask; leave one out")
    return options


def from_text(parsed: Mapping[str, Any]) -> SearchOptions:
    """The keywords meant by flags or URL parameters. A repeatable one that is given once stands for its one value."""
    return cast(
        SearchOptions,
        {name: value[0] if isinstance(value, list) and len(value) == 1 else value for name, value in parsed.items()},
    )
