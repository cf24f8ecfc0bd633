"""A request's parameters, from its URL or from JSON. Starlette's own parser would spoil keys that are not UTF-8."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast, get_args
from urllib.parse import parse_qs

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, create_model
from starlette.requests import Request

from regionmatch.index.errors import UsageError
from regionmatch.index.images import require_memory
from regionmatch.index.query import DEFAULT_HITS, FilterOptions, MatchOptions, SearchOptions, from_text
from regionmatch.index.runtime import declared
from regionmatch.index.sources import Verbatim

MOST_HITS = 10_000
_JSON_GROWTH = 48  # The most bytes in memory for each byte of JSON.

Key = Annotated[str, AfterValidator(Verbatim)]


class UrlParameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def _fields(options: type) -> dict[str, Any]:
    """A parameter for each declared option that HTTP offers. Its text is `Verbatim`, and so never read as a path."""
    kinds = {str: Key | None, list[str]: list[Key] | None, bool: bool}
    offered = ((name, option) for name, option in declared(options).items() if option.text and not option.local)
    return {
        name: (
            kinds.get(it.text, it.text | None),
            Field(it.default, description=it.help + (f" ({it.metavar})" if it.metavar else "")),
        )
        for name, it in offered
    }


class _OfEdition(UrlParameters):
    edition: str | None = Field(
        None, description="An earlier answer's edition. If another is served, the answer is 409."
    )


class _WithOptions(_OfEdition):
    def options(self) -> SearchOptions:
        """The keywords for `Collection` that the client gave."""
        return from_text({name: getattr(self, name) for name in self.model_fields_set & declared(SearchOptions).keys()})


if TYPE_CHECKING:
    FilterParameters = _WithOptions
    MatchParameters = _WithOptions
    _Searching = _WithOptions
else:
    FilterParameters = create_model("FilterParameters", __base__=_WithOptions, **_fields(FilterOptions))
    MatchParameters = create_model("MatchParameters", __base__=_WithOptions, **_fields(MatchOptions))
    _Searching = create_model("Searching", __base__=_WithOptions, **_fields(SearchOptions))


class SearchParameters(_Searching):
    k: int | None = Field(None, ge=1, le=MOST_HITS, description="The most hits: 10, or all within a threshold.")
    offset: int = Field(0, ge=0, description="How many of the best hits to skip.")

    def options(self) -> SearchOptions:
        options = super().options()
        if "threshold" in options and not (self.k or options.get("prefilter")):
            options["exhaustive"] = (
                True  # The Python API scans for a threshold without k, and `depth` would hide that from it.
            )
        return options

    @property
    def depth(self) -> int:
        """How many hits to ask the collection for: those of this page, and those before it."""
        return self.offset + (self.k or (MOST_HITS if "threshold" in self.model_fields_set else DEFAULT_HITS))


_PALETTE = "Colours by name or hex code, each with an optional share, as in `navy:0.6,#c0392b`."


class SimilarParameters(SearchParameters):
    key: Key = Field(description="A stored image's key or id.")


class PaletteParameters(SearchParameters):
    palette: str = Field(description=_PALETTE)


class ExplainParameters(MatchParameters):
    hit: Key = Field(description="The key or id of the stored image that matched.")
    picture: bool = Field(False, description="Also draw the matched regions, as a data: URL.")
    narrow: bool = Field(False, description="Lay the picture out for a phone.")


class ExplainStoredParameters(ExplainParameters):
    key: Key | None = Field(None, description="The key or id of the stored image that was searched for.")
    palette: str | None = Field(None, description=_PALETTE)


class PreviewParameters(UrlParameters):
    side: int = Field(256, ge=16, le=1024, description="The most pixels along the longer side.")


class ThumbnailParameters(PreviewParameters, _OfEdition):
    key: Key = Field(description="A stored image's key or id.")


class PageParameters(UrlParameters):
    limit: int = Field(100, ge=1, le=1000, description="The most entries.")
    offset: int = Field(0, ge=0, description="How many entries to skip.")

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class BrowseParameters(PageParameters, _OfEdition):
    within: Key | None = Field(None, description="A folder or prefix, as the keys spell it.")
    where: list[Key] | None = Field(None, description="A condition on an attribute, as in a search.")
    seed: int | None = Field(None, ge=0, lt=2**32, description="Shuffle the images, in the same way for each number.")


Chosen = TypeVar("Chosen", bound=UrlParameters)


def _repeatable(model: type[UrlParameters], name: str) -> bool:
    if name not in model.model_fields:
        raise UsageError(f"there is no parameter {name!r} here; there are {', '.join(model.model_fields)}")
    return list[Key] in get_args(model.model_fields[name].annotation)


def _from_url(model: type[UrlParameters], query: bytes) -> dict[str, Any]:
    try:
        given = parse_qs(query.decode(errors="surrogateescape"), errors="surrogateescape", max_num_fields=MOST_HITS)
    except ValueError:
        raise UsageError(f"a URL may have at most {MOST_HITS:,} parameters; POST more as JSON") from None
    for name, values in given.items():
        if not _repeatable(model, name) and len(values) > 1:
            raise UsageError(f"give {name} only once")
    return {name: values if _repeatable(model, name) else values[0] for name, values in given.items()}


def _from_json(model: type[UrlParameters], body: bytes) -> dict[str, Any]:
    """The parameters in a JSON object, as the text that a URL would give. A box may be a list of numbers."""
    require_memory(_JSON_GROWTH * len(body))
    try:
        given = json.loads(body, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise UsageError('the options must be a JSON object, such as {"within": ["a.jpg", "b.jpg"], "k": 5}')
    fields: dict[str, Any] = {}
    for name, value in given.items():
        repeatable, values = _repeatable(model, name), value if isinstance(value, list) else [value]
        if value is not None:
            if not all(isinstance(item, str | bool) for item in values):
                raise UsageError(f"{name} takes text, a number, a truth value, or a list of those")
            texts = [str(item).lower() if isinstance(item, bool) else item for item in values]
            fields[name] = texts if repeatable else ",".join(texts)
    return fields


def _validated(model: type[Chosen], fields: dict[str, Any]) -> Chosen:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = error.errors()[:10]
        raise UsageError("; ".join(f"{fault['loc'][0]}: {fault['msg'].lower()}" for fault in faults)) from None


@lru_cache(maxsize=16)  # A client that uploads images mostly sends one URL.
def _parse(model: type[Chosen], query: bytes) -> Chosen:
    return _validated(model, _from_url(model, query))


def parse(model: type[Chosen], request: Request, body: bytes | None = None) -> Chosen:
    """The parameters in a request's URL, together with any in a JSON object."""
    query = request.scope["query_string"]
    if body is None:
        return cast(Chosen, _parse(model, query))
    in_url, in_body = _from_url(model, query), _from_json(model, body)
    if twice := in_url.keys() & in_body.keys():
        raise UsageError(f"give {min(twice)} in the URL or in the body, not both")
    return _validated(model, in_url | in_body)


def described(model: type[UrlParameters]) -> list[dict[str, Any]]:
    """The parameters as OpenAPI has them."""
    whole, found = model.model_json_schema(), []
    for name, schema in whole["properties"].items():
        kind = schema.pop("anyOf", [{}])[0]  # A URL cannot say null.
        entry = {"name": name, "in": "query", "required": name in whole.get("required", ())}
        entry["description"] = schema.pop("description")
        found.append(entry | {"schema": kind | {word: value for word, value in schema.items() if value is not None}})
    return found
