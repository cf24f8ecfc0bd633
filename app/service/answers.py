"""From a request's parameters to the Python API, and from its results to answers. Worker threads run these.

Images arrive as bytes and names as `Verbatim`, so nothing that a client sends is taken for a path.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

from starlette.responses import Response

from regionmatch.index.errors import UsageError
from regionmatch.index.images import Picture, decode, require_memory
from regionmatch.index.io import json_attributes
from regionmatch.index.query import browse
from regionmatch.index.render import data_uri, jpeg, saved, stored_picture
from regionmatch.index.search import Collection, Explanation, Hit, Hits, edition_of
from regionmatch.index.store import Snapshot, attributes_of, original_of
from regionmatch.service import parameters as given
from regionmatch.service.bodies import Upload
from regionmatch.service.replies import Json, QuickJson

_HIT_BYTES = 800  # in memory, for each hit up to the end of a page


def served_version(collection: Collection) -> dict[str, Any]:
    """The fields by which every answer names its version."""
    return {"version": collection.version, "edition": collection.snapshot.once(edition_of)}


def _hit(hit: Hit) -> dict[str, Any]:
    """`Hit.json`, but for its dates, which `QuickJson` writes sooner."""
    key, distance, id = hit
    if id is None:
        return {"key": key, "distance": distance, "attributes": hit.attributes}
    return {"key": key, "distance": distance, "id": id, "attributes": hit.attributes}


def _page(
    collection: Collection, find: Callable[..., Hits], what: Any, asked: given.SearchParameters, **more: Any
) -> Response:
    """A page of hits. It is cut from the whole list up to there, so pages of one edition never repeat or skip."""
    depth = max(1, min(asked.depth, len(collection)))
    require_memory(depth * _HIT_BYTES)
    found = find(what, depth, **asked.options(), **more)
    hits = [_hit(hit) for hit in islice(found, min(asked.offset, depth), None)]
    query = what if isinstance(what, str) else None
    return QuickJson({"query": query, **served_version(collection), "offset": asked.offset, "hits": hits})


def search(collection: Collection, asked: given.SearchParameters, upload: Upload) -> Response:
    """The stored images most like an uploaded one, or that contain a part of it."""
    return _page(collection, collection.search, upload.image, asked, mask=upload.mask)


def similar(collection: Collection, asked: given.SimilarParameters) -> Response:
    """The images most like a stored one, without itself."""
    return _page(collection, collection.similar, asked.key, asked)


def palette(collection: Collection, asked: given.PaletteParameters) -> Response:
    """The images made of some colours."""
    return _page(collection, collection.search_palette, asked.palette, asked)


def _explained(collection: Collection, why: Explanation, query: str | None, asked: given.ExplainParameters) -> Response:
    answer = why.json() | {"query": query} | served_version(collection)
    if asked.picture:
        picture = why.picture(narrow=asked.narrow)
        answer |= {"picture": data_uri(saved(picture, "png")), "notes": picture.info["notes"]}
    return Json(answer)


def explain(collection: Collection, asked: given.ExplainParameters, upload: Upload) -> Response:
    """Why a stored image matches an uploaded one."""
    why = collection.explain(upload.image, asked.hit, **asked.options() | {"mask": upload.mask})
    return _explained(collection, why, None, asked)


def explain_stored(collection: Collection, asked: given.ExplainStoredParameters) -> Response:
    """Why a stored image matches another, or a palette."""
    if asked.palette and not asked.key:
        why = collection.explain_palette(asked.palette, asked.hit, **asked.options())
    elif asked.key and not asked.palette:
        why = collection.explain(asked.key, asked.hit, stored=True, **asked.options())
    else:
        raise UsageError("give either key or palette, or POST an image")
    return _explained(collection, why, asked.key or asked.palette, asked)


def _picture(picture: Picture, caching: str) -> Response:
    headers = {"X-Image-Size": "{}x{}".format(*picture.size), "Cache-Control": caching}
    return Response(jpeg(picture), 200, headers, "image/jpeg")


def thumbnail(collection: Collection, asked: given.ThumbnailParameters) -> Response:
    """A stored image, small, from its source. `X-Image-Size` gives the upright original's size."""
    original = original_of(collection.snapshot, collection.snapshot.find(asked.key))
    return _picture(stored_picture(original, asked.side), "private, max-age=300")


def preview(collection: Collection, asked: given.PreviewParameters, upload: Upload) -> Response:
    """An uploaded image as the search sees it, for formats that a browser cannot show."""
    return _picture(decode(upload.image, asked.side), "no-store")


def stored_image(snapshot: Snapshot, row: int) -> dict[str, Any]:
    attributes = json_attributes(attributes_of(snapshot).of(row))
    return {"key": snapshot.key(row), "id": snapshot.id(row), "attributes": attributes}


def images(collection: Collection, asked: given.BrowseParameters) -> Response:
    """A page of the stored images."""
    snapshot = collection.snapshot
    total, rows = browse(snapshot, asked.span, asked.seed, within=asked.within, where=asked.where)
    page = [stored_image(snapshot, row) for row in rows]
    return Json(
        {"within": asked.within, **served_version(collection), "offset": asked.offset, "total": total, "images": page}
    )
