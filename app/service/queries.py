"""The routes that use the collection: searches and previews. The event loop reads a request, and a thread answers."""

import ipaddress
import time
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from regionmatch.index.errors import UsageError
from regionmatch.index.search import Collection
from regionmatch.service import answers, attributes, copies, folders, parameters, shapes
from regionmatch.service.bodies import Upload, check_pixels, unpacked
from regionmatch.service.budgets import Ticket
from regionmatch.service.description import Operation
from regionmatch.service.metrics import Metrics
from regionmatch.service.replies import Json, refusal_for
from regionmatch.service.uploads import Receiver
from regionmatch.service.versions import Versions
from regionmatch.service.workers import Workers


class Handler(NamedTuple):
    """A function of `answers`, the model of its parameters, and its kind in the metrics. A preview has no kind."""

    answer: Callable[..., Response]
    model: type[parameters.UrlParameters]
    kind: str | None = None


class QueryRoute(NamedTuple):
    """A path. `stored` answers a GET, and a POST of JSON. `uploaded` answers a POST with an image."""

    path: str
    shape: type[BaseModel] | str
    stored: Handler
    uploaded: Handler | None = None


ROUTES = [
    QueryRoute(
        "/api/search",
        shapes.HitsJson,
        Handler(answers.palette, parameters.PaletteParameters, "palette"),
        Handler(answers.search, parameters.SearchParameters, "image"),
    ),
    QueryRoute("/api/similar", shapes.HitsJson, Handler(answers.similar, parameters.SimilarParameters, "similar")),
    QueryRoute(
        "/api/explain",
        shapes.ExplanationJson,
        Handler(answers.explain_stored, parameters.ExplainStoredParameters, "explain"),
        Handler(answers.explain, parameters.ExplainParameters, "explain"),
    ),
    QueryRoute(
        "/api/copies",
        copies.CopiesJson,
        Handler(copies.stored_copies, copies.StoredCopiesParameters, "copies"),
        Handler(copies.copies, copies.CopiesParameters, "copies"),
    ),
    QueryRoute(
        "/api/thumbnail",
        "image/jpeg",
        Handler(answers.thumbnail, parameters.ThumbnailParameters),
        Handler(answers.preview, parameters.PreviewParameters),
    ),
    QueryRoute("/api/images", shapes.ImagesJson, Handler(answers.images, parameters.BrowseParameters)),
    QueryRoute("/api/image", attributes.DescribedJson, Handler(attributes.image, attributes.ImageParameters)),
    QueryRoute(
        "/api/attributes", attributes.AttributesJson, Handler(attributes.attributes, attributes.AttributeParameters)
    ),
    QueryRoute("/api/folders", folders.FoldersJson, Handler(folders.folders, folders.FolderParameters)),
]


@lru_cache(maxsize=256)
def _may_be_proxy(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return not (getattr(parsed, "ipv4_mapped", None) or parsed).is_global


def client_of(request: Request) -> Hashable:
    """Whose turn a request uses: its address, and the one that a proxy on a private network added for it."""
    address = request.client.host if request.client else "::1"
    forwarded = request.headers.getlist("x-forwarded-for")
    return address, forwarded[-1].rpartition(",")[2].strip() if forwarded and _may_be_proxy(address) else None


def _answer(collection: Collection, handler: Handler, request: Request, upload: Upload) -> Response:
    asked = parameters.parse(handler.model, request, upload.options)
    if (wanted := getattr(asked, "edition", None)) and wanted != (now := answers.served_version(collection))["edition"]:
        return Json({"error": "the store has changed since that edition; start from the first page", **now}, 409)
    if not upload.image:
        return handler.answer(collection, asked)
    for file in filter(None, (upload.image, upload.mask)):
        check_pixels(file, whole=upload.mask is None and not getattr(asked, "box", None))
    return handler.answer(collection, asked, upload)


class Queries:
    """Makes the endpoints of `ROUTES`. `max_upload` and `memory`, which is for decoding, are in bytes."""

    def __init__(self, versions: Versions, max_upload: int, memory: int) -> None:
        self._versions, self.receiver, self.workers = versions, Receiver(max_upload), Workers(memory)
        self._in_progress = 0
        self.metrics = Metrics(versions, lambda: self._in_progress)

    def operations(self) -> list[Operation]:
        """Each route's GET, and its POST if it takes an image or a search's options."""
        found = []
        for route in ROUTES:
            found.append(self._operation("GET", route, route.stored))
            if route.uploaded or route.stored.kind:
                found.append(self._operation("POST", route, route.uploaded or route.stored))
        return found

    def _operation(self, method: str, route: QueryRoute, handler: Handler) -> Operation:
        async def endpoint(request: Request) -> Response:
            return await self._serve(route, request)

        as_json = method == "POST" and not route.uploaded
        endpoint.__name__, endpoint.__doc__ = handler.answer.__name__ + "_posted" * as_json, handler.answer.__doc__
        in_body = route.stored.model if method == "POST" else None
        return Operation(
            method, route.path, endpoint, route.shape, None if as_json else handler.model, in_body, not as_json
        )

    async def _serve(self, route: QueryRoute, request: Request) -> Response:
        started, posted, body = time.perf_counter(), request.method == "POST", b""
        handler = (posted and route.uploaded) or route.stored
        searching = handler.kind is not None

        def work() -> Response:
            nonlocal handler
            upload = unpacked(body, request.headers.get("content-type", "")) if body else Upload()
            if upload.image and not route.uploaded:
                raise UsageError(f"{route.path} takes no image; POST its options with `Content-Type: application/json`")
            if upload.options and not upload.image:
                handler = route.stored
            elif handler is route.uploaded and not upload.image:
                raise UsageError("send an image as the request's body")
            return _answer(self._versions.collection(), handler, request, upload)

        self._in_progress += searching
        ticket = Ticket(client_of(request))
        try:
            with ticket:
                body = await self.receiver.read(request, ticket) if posted else b""
                response = await self.workers.run(request, ticket, work, searching)
        except HTTPException as error:
            response = refusal_for(error)
        finally:
            body = b""
            self.receiver.release(ticket)
            self._in_progress -= searching
        if handler.kind:
            self.metrics.count(handler.kind, response.status_code, time.perf_counter() - started)
        return response
