"""`/api/copies`: the stored images that are copies or edits of an image."""

from typing import cast

from pydantic import Field
from starlette.responses import Response

from regionmatch.index.errors import UsageError
from regionmatch.index.query import FilterOptions
from regionmatch.index.search import MOST_COPIES, Collection, Copies
from regionmatch.index.store import original_of
from regionmatch.service.answers import served_version
from regionmatch.service.bodies import Upload
from regionmatch.service.parameters import FilterParameters, Key
from regionmatch.service.replies import Json
from regionmatch.service.shapes import ImageJson, VersionJson


class CopiesParameters(FilterParameters):
    k: int = Field(MOST_COPIES, ge=1, le=MOST_COPIES, description="The most hits.")


class StoredCopiesParameters(CopiesParameters):
    key: Key = Field(description="A stored image's key or id.")


class CopyJson(ImageJson):
    changes: list[str] = Field(description="Words such as `cropped` and `mirrored`. A copy has none.")
    outline: list[list[float]] = Field(
        description="Where the query lies: its corners, clockwise from its top left, as [x, y] shares of this image."
    )


class CopiesJson(VersionJson):
    query: str | None = Field(description="The key that was given, or null for an upload.")
    hits: list[CopyJson]
    unchecked: int = Field(description="How many candidates could not be read, and so might be hits too.")


def _find(collection: Collection, image: bytes, k: int, asked: CopiesParameters) -> Copies:
    return collection.copies(image, k, **cast(FilterOptions, asked.options()))


def copies(collection: Collection, asked: CopiesParameters, upload: Upload) -> Response:
    """The copies and edits of an uploaded image, each confirmed on its pixels."""
    if upload.mask:
        raise UsageError("copies are found for a whole image; leave out the mask")
    return Json(_find(collection, upload.image, asked.k, asked).json() | served_version(collection))


def stored_copies(collection: Collection, asked: StoredCopiesParameters) -> Response:
    """The copies and edits of a stored image, without itself."""
    original = original_of(collection.snapshot, collection.snapshot.find(asked.key))
    found = _find(collection, original.read(), asked.k + 1, asked)
    found[:] = [hit for hit in found if hit.key != original.key][: asked.k]
    return Json(found.json() | {"query": asked.key} | served_version(collection))
