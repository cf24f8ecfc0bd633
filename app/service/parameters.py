"""The parameters in a URL. Starlette's own parser would spoil the bytes of a key that are not UTF-8."""

from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar, cast
from urllib.parse import parse_qs

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import Request

from regionmatch.index.errors import UsageError
from regionmatch.index.search.options import DEFAULT_HITS
from regionmatch.index.sources.locations import Verbatim

MOST_HITS = 10_000

Key = Annotated[str, AfterValidator(Verbatim)]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Matching(Parameters):
    distance: str | None = Field(None, description="One of the profile's distances.")
    weights: Literal["area", "uniform"] | None = Field(None, description="Region weights, in place of the profile's.")
    box: str | None = Field(None, description="L,T,R,B in the upright image's pixels: find what contains that part.")

    def options(self) -> dict[str, Any]:
        """The keywords for `Collection` that the client gave."""
        return {name: value for name in _OPTIONS if (value := vars(self).get(name))}


class Search(Matching):
    k: int | None = Field(None, ge=1, le=MOST_HITS, description="The most hits: 10, or all within a threshold.")
    offset: int = Field(0, ge=0, le=MOST_HITS, description="How many of the best hits to skip.")
    within: list[Key] = Field([], description="A folder or prefix as the keys spell it; or, repeated, keys and ids.")
    threshold: str | None = Field(None, description="The greatest distance of a hit, or `dynamic`.")
    exhaustive: bool = Field(False, description="Scan every image.")
    prefilter: bool = Field(False, description="Use the prefilter even where a scan would be as quick.")
    expand: bool = Field(False, description="Reorder the hits by diffusion over their neighbour graph.")

    def options(self) -> dict[str, Any]:
        options = super().options() | {"k": self.offset + (self.k or (MOST_HITS if self.threshold else DEFAULT_HITS))}
        if self.threshold and not (self.k or self.prefilter):
            options["exhaustive"] = True  # as without any k
        if self.within:
            options["within"] = self.within if len(self.within) > 1 else self.within[0]
        return options


_OPTIONS = ("distance", "weights", "box", "threshold", "exhaustive", "prefilter", "expand")
_PALETTE = "Colours by hex or CSS name, each with an optional share, as in `#c0392b:0.6,gold`."


class Similar(Search):
    key: Key = Field(description="A stored image's key or id.")


class Palette(Search):
    palette: str = Field(description=_PALETTE)


class Explain(Matching):
    hit: Key = Field(description="The key or id of the stored image that matched.")
    picture: bool = Field(False, description="Also draw the matched regions, as a data: URL.")


class ExplainStored(Explain):
    key: Key | None = Field(None, description="The key or id of the stored image that was searched for.")
    palette: str | None = Field(None, description=_PALETTE)


class Preview(Parameters):
    side: int = Field(256, ge=16, le=1024, description="The most pixels along the longer side.")


class Thumbnail(Preview):
    key: Key = Field(description="A stored image's key or id.")


class Page(Parameters):
    limit: int = Field(100, ge=1, le=1000, description="The most entries.")
    offset: int = Field(0, ge=0, description="How many entries to skip.")

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class Browse(Page):
    within: Key | None = Field(None, description="A folder or prefix, as the keys spell it.")
    seed: int | None = Field(None, ge=0, lt=2**32, description="Shuffle the images, in the same way for each number.")


Chosen = TypeVar("Chosen", bound=Parameters)


@lru_cache(maxsize=64)  # A client that uploads images mostly sends one URL.
def _parse(model: type[Chosen], query: bytes) -> Chosen:
    try:
        given = parse_qs(query.decode(errors="surrogateescape"), errors="surrogateescape", max_num_fields=MOST_HITS)
    except ValueError:
        raise UsageError(f"a URL may have at most {MOST_HITS:,} parameters") from None
    fields: dict[str, Any] = {}
    for name, values in given.items():
        if name not in model.model_fields:
            raise UsageError(f"there is no parameter {name!r} here; there are {', '.join(model.model_fields)}")
        several = model.model_fields[name].default == []
        if len(values) > 1 and not several:
            raise UsageError(f"give {name} only once")
        fields[name] = values if several else values[0]
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise UsageError("; ".join(f"{fault['loc'][0]}: {fault['msg'].lower()}" for fault in error.errors())) from None


def parse(model: type[Chosen], request: Request) -> Chosen:
    return cast(Chosen, _parse(model, request.scope["query_string"]))


def described(model: type[Parameters]) -> list[dict[str, Any]]:
    """The parameters as OpenAPI has them."""
    whole, found = model.model_json_schema(), []
    for name, schema in whole["properties"].items():
        kind = schema.pop("anyOf", [{}])[0]  # A URL cannot say null.
        entry = {"name": name, "in": "query", "required": name in whole.get("required", ())}
        entry["description"] = schema.pop("description")
        found.append(entry | {"schema": kind | {word: value for word, value in schema.items() if value is not None}})
    return found
