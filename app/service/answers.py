"""From a request's parameters to the Python API, and from its results to answers. Worker threads run these.

Images arrive as bytes and names as `Verbatim`, so nothing that a client sends is taken for a path.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from starlette.responses import Response

from regionmatch.index.errors import UsageError
from regionmatch.index.images import Picture, decode
from regionmatch.index.query import rows_within
from regionmatch.index.render import data_uri, jpeg, saved
from regionmatch.index.search import Collection, Explanation, Hits
from regionmatch.index.sources import load_picture
from regionmatch.service import parameters as given
from regionmatch.service.replies import Json
from regionmatch.service.uploads import Upload, large_turn


def _hits(hits: Hits, query: str | None, asked: given.SearchParameters) -> Response:
    return Json({"query": query, "version": hits.version, "hits": [hit.json() for hit in hits][asked.offset :]})


def _source_turn(asked: given.MatchParameters) -> AbstractContextManager[Any]:
    """A box is cut from a stored image's source, whose size is unknown until it is read."""
    return large_turn if "box" in asked.model_fields_set else nullcontext()


def search(collection: Collection, asked: given.SearchParameters, upload: Upload) -> Response:
    """The stored images most like an uploaded one, or that contain a part of it."""
    return _hits(collection.search(upload.image, asked.depth, **asked.options() | {"mask": upload.mask}), None, asked)


def similar(collection: Collection, asked: given.SimilarParameters) -> Response:
    """The images most like a stored one, without itself."""
    with _source_turn(asked):
        return _hits(collection.similar(asked.key, asked.depth, **asked.options()), asked.key, asked)


def palette(collection: Collection, asked: given.PaletteParameters) -> Response:
    """The images made of some colours."""
    return _hits(collection.search_palette(asked.palette, asked.depth, **asked.options()), asked.palette, asked)


def _explained(explanation: Explanation, asked: given.ExplainParameters) -> Response:
    if not asked.picture:
        return Json(explanation.json())
    picture = explanation.picture()
    return Json(explanation.json() | {"picture": data_uri(saved(picture, "png")), "notes": picture.info["notes"]})


def explain(collection: Collection, asked: given.ExplainParameters, upload: Upload) -> Response:
    """Why a stored image matches an uploaded one."""
    return _explained(collection.explain(upload.image, asked.hit, **asked.options() | {"mask": upload.mask}), asked)


def explain_stored(collection: Collection, asked: given.ExplainStoredParameters) -> Response:
    """Why a stored image matches another, or a palette."""
    if asked.palette and not asked.key:
        return _explained(collection.explain_palette(asked.palette, asked.hit, **asked.options()), asked)
    if asked.key and not asked.palette:
        with _source_turn(asked):
            return _explained(collection.explain(asked.key, asked.hit, stored=True, **asked.options()), asked)
    raise UsageError("give either key or palette, or POST an image")


def _picture(picture: Picture, caching: str) -> Response:
    headers = {"X-Image-Size": "{}x{}".format(*picture.size), "Cache-Control": caching}
    return Response(jpeg(picture), 200, headers, "image/jpeg")


def thumbnail(collection: Collection, asked: given.ThumbnailParameters) -> Response:
    """A stored image, small, from its source. `X-Image-Size` gives the upright original's size."""
    snapshot = collection.snapshot
    key = snapshot.key(snapshot.find(asked.key))
    return _picture(load_picture(key, asked.side, snapshot.roots), "private, max-age=300")


def preview(collection: Collection, asked: given.PreviewParameters, upload: Upload) -> Response:
    """An uploaded image as the search sees it, for formats that a browser cannot show."""
    return _picture(decode(upload.image, asked.side), "no-store")


def images(collection: Collection, asked: given.BrowseParameters) -> Response:
    """A page of the stored images."""
    snapshot, rows = collection.snapshot, rows_within(collection.snapshot, asked.within)
    rows = snapshot.rows if rows is None else rows
    order = rows if asked.seed is None else np.random.default_rng(asked.seed).permutation(rows)
    page = [{"key": snapshot.key(row), "id": snapshot.id(row)} for row in order[asked.span].tolist()]
    return Json({"version": collection.version, "total": len(rows), "images": page})
