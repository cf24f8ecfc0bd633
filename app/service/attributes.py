"""The routes that describe images: the store's attributes, and one image's attributes and colours."""

from itertools import islice
from typing import Any

from pydantic import BaseModel, Field
from starlette.responses import Response

from regionmatch.index.io import Kind, json_value
from regionmatch.index.search import Collection
from regionmatch.index.store import Attributes, attributes_of
from regionmatch.service.answers import served_version, stored_image
from regionmatch.service.parameters import Key, UrlParameters
from regionmatch.service.replies import Json
from regionmatch.service.shapes import ImageJson, ValueJson, VersionJson

_SEARCHED = 100_000  # `match` looks among this many of a column's commonest values.


class AttributeParameters(UrlParameters):
    column: Key | None = Field(None, description="Describe only this attribute.")
    match: Key = Field("", description="Give only values that hold this text, in any case.")
    limit: int = Field(
        20, ge=0, le=1000, description="The most values of each attribute. 0 gives names and kinds alone."
    )


class ImageParameters(UrlParameters):
    key: Key = Field(description="A stored image's key or id.")


class CountJson(BaseModel):
    value: ValueJson
    images: int


class AttributeJson(BaseModel):
    name: str
    kind: Kind
    values: list[CountJson] = Field([], description="The commonest first.")
    least: ValueJson | None = Field(None, description="Of a number or a date that some image has.")
    greatest: ValueJson | None = None


class AttributesJson(VersionJson):
    attributes: list[AttributeJson]


class ColourJson(BaseModel):
    name: str
    hex: str
    share: float


class DescribedJson(ImageJson, VersionJson):
    colours: list[ColourJson] = Field(description="The largest first. Empty under a profile with no regions.")


def _values(collection: Collection, held: Attributes, name: str, asked: AttributeParameters) -> dict[str, Any]:
    counted = (
        (json_value(it), images) for it, images in held.commonest(name, _SEARCHED if asked.match else asked.limit)
    )
    wanted = asked.match.casefold()
    matching = ({"value": it, "images": images} for it, images in counted if wanted in str(it).casefold())
    found: dict[str, Any] = {"values": list(islice(matching, asked.limit))}
    column = held.column(name)
    if column.kind in ("number", "date") and len(values := column.values[column.present & collection.snapshot.live]):
        found |= {"least": json_value(values.min().item()), "greatest": json_value(values.max().item())}
    return found


def attributes(collection: Collection, asked: AttributeParameters) -> Response:
    """The attributes that `where` can use, and their commonest values."""
    held = attributes_of(collection.snapshot)
    names = held.kinds if asked.column is None else [held.named(asked.column)]
    listed = [
        {"name": name, "kind": held.kinds[name]} | (_values(collection, held, name, asked) if asked.limit else {})
        for name in names
    ]
    return Json(served_version(collection) | {"attributes": listed})


def image(collection: Collection, asked: ImageParameters) -> Response:
    """A stored image's id, attributes and colours."""
    snapshot = collection.snapshot
    colours = [colour.json() for colour in collection.colours(asked.key)] if snapshot.profile.has_regions else []
    return Json(served_version(collection) | stored_image(snapshot, snapshot.find(asked.key)) | {"colours": colours})
