"""The service's routes. The event loop reads and checks requests, and all other work goes to a lane's threads."""

import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from regionmatch.index.errors import Error
from regionmatch.index.runtime import cores
from regionmatch.index.version import __version__
from regionmatch.service import answers, parameters, shapes
from regionmatch.service.access import STATIC, Access, Guard
from regionmatch.service.lanes import Lane
from regionmatch.service.metrics import Metrics
from regionmatch.service.monitor import Monitor
from regionmatch.service.replies import on_error, status_of
from regionmatch.service.uploads import Receiver, unpacked
from regionmatch.service.versions import Versions

Endpoint = Callable[[Request], Awaitable[Response]]
Model = type[parameters.UrlParameters]

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"image": _FILE, "mask": _FILE}, "required": ["image"]}
_BODY = {
    "required": True,
    "description": "An image's file. To send a mask as well, send both as a form.",
    "content": {"application/octet-stream": {"schema": _FILE}, "multipart/form-data": {"schema": _FORM}},
}
_PROBLEM = {"model": shapes.ProblemJson, "description": "The request was refused, or cannot be answered now."}
_REVALIDATE = {"Cache-Control": "no-cache"}  # A browser must not mix the files of two releases.


class _Static(StaticFiles):
    def file_response(self, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(*arguments, **keywords)
        response.headers.update(_REVALIDATE)
        return response


class _Shortcut:
    """Calls some endpoints itself. They need nothing of FastAPI's layers, which take a twentieth of a search's time."""

    def __init__(self, app: ASGIApp, endpoints: dict[str, Endpoint]) -> None:
        self._app, self._endpoints = app, endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (endpoint := self._endpoints.get(f"{scope['method']} {scope['path']}")):
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await endpoint(request)
        except Exception as error:
            response = await on_error(request, error)
            if response.status_code == 500:
                logging.getLogger("regionmatch").exception("%s failed", scope["path"])
        await response(scope, receive, send)


class _Work:
    """Makes the endpoints that need a thread."""

    def __init__(self, versions: Versions, max_upload: int) -> None:
        self.searches = Lane("searches", cores(), max(128, 16 * cores()))
        self.previews = Lane("previews", 4, 128)  # They wait for sources, and must not hold searches up.
        self.metrics = Metrics(versions, lambda: self.searches.taken)
        self._versions, self._receiver = versions, Receiver(max_upload)

    def endpoint(self, answer: Callable[..., Response], model: Model, kind: str | None) -> Endpoint:
        """A query of some `kind` is counted in the metrics. Anything else is a preview."""
        lane, collection = self.searches if kind else self.previews, self._versions.collection

        def of_upload(asked: Any, body: bytes, content_type: str) -> Response:
            with unpacked(body, content_type, bool(getattr(asked, "box", None))) as upload:
                return answer(collection(), asked, upload)

        async def endpoint(request: Request) -> Response:
            started, status, body = time.perf_counter(), 200, b""
            try:
                asked = parameters.parse(model, request)
                with lane:
                    if request.method == "GET":
                        return await lane.run(lambda: answer(collection(), asked))
                    body, content_type = await self._receiver.read(request), request.headers.get("content-type", "")
                    return await lane.run(lambda: of_upload(asked, body, content_type))
            except Exception as error:
                status = status_of(error)
                raise
            finally:
                self._receiver.release(body)
                if kind:
                    self.metrics.count(kind, status, time.perf_counter() - started)

        endpoint.__name__, endpoint.__doc__ = answer.__name__, answer.__doc__
        return endpoint


def _add(
    app: FastAPI, route: str, endpoint: Endpoint, shape: type[BaseModel] | str, model: Model | None = None
) -> None:
    """Add a route, with its description for OpenAPI. `shape` is that of its JSON, or another media type."""
    method, path = route.split()
    good: dict[str, Any] = {"content": {shape: {}}} if isinstance(shape, str) else {"model": shape}
    responses: dict[int | str, Any] = {200: good, "4XX": _PROBLEM, 503: _PROBLEM}
    extra: dict[str, Any] = {"parameters": parameters.described(model)} if model else {}
    extra |= {"requestBody": _BODY} if method == "POST" else {}
    if path == "/healthz":
        responses[503], extra["security"] = good, []
    kinds: dict[str, Any] = {"response_class": Response} if isinstance(shape, str) else {}
    app.add_api_route(
        path,
        endpoint,
        methods=[method],
        operation_id=endpoint.__name__,
        responses=responses,
        openapi_extra=extra,
        **kinds,
    )


def create_app(versions: Versions, access: Access, max_upload: int) -> ASGIApp:
    """The whole service, for uploads of up to `max_upload` bytes."""
    handlers: dict[Any, Any] = dict.fromkeys((HTTPException, Error, Exception), on_error)
    app = FastAPI(
        title="regionmatch",
        summary="Find images by their colour regions.",
        version=__version__,
        docs_url=None,  # These two pages load scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=handlers,
    )
    work, queries = _Work(versions, max_upload), {}
    for route, answer, model, shape, kind in (
        ("POST /api/search", answers.search, parameters.SearchParameters, shapes.HitsJson, "image"),
        ("GET /api/similar", answers.similar, parameters.SimilarParameters, shapes.HitsJson, "similar"),
        ("GET /api/search", answers.palette, parameters.PaletteParameters, shapes.HitsJson, "palette"),
        ("POST /api/explain", answers.explain, parameters.ExplainParameters, shapes.ExplanationJson, "explain"),
        (
            "GET /api/explain",
            answers.explain_stored,
            parameters.ExplainStoredParameters,
            shapes.ExplanationJson,
            "explain",
        ),
        ("GET /api/thumbnail", answers.thumbnail, parameters.ThumbnailParameters, "image/jpeg", None),
        ("POST /api/thumbnail", answers.preview, parameters.PreviewParameters, "image/jpeg", None),
        ("GET /api/images", answers.images, parameters.BrowseParameters, shapes.ImagesJson, None),
    ):
        queries[route] = work.endpoint(answer, model, kind)
        _add(app, route, queries[route], shape, model)

    monitor = Monitor(versions, work.metrics, bool(access.token))
    _add(app, "GET /api/status", monitor.status, shapes.StatusJson)
    _add(app, "GET /api/monitor", monitor.overview, shapes.MonitorJson)
    _add(app, "GET /api/failures", monitor.failures, shapes.FailuresJson, parameters.PageParameters)
    _add(app, "GET /api/evaluations", monitor.evaluations, shapes.EvaluationsJson)
    _add(app, "GET /healthz", monitor.health, shapes.HealthJson)
    _add(app, "GET /metrics", monitor.metrics, "text/plain")

    async def dashboard(request: Request) -> Response:
        return FileResponse(STATIC / "index.html", headers=_REVALIDATE)

    app.router.add_route("/", dashboard, include_in_schema=False)
    app.router.add_route("/healthz", monitor.health, ["HEAD"], include_in_schema=False)
    app.router.add_route("/sign-in", access.sign_in, ["POST"], include_in_schema=False)
    app.router.add_route("/sign-out", access.sign_out, ["POST"], include_in_schema=False)
    app.mount("/static", _Static(directory=STATIC))

    description = app.openapi()
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"token": []}] if access.token else []
    return Guard(_Shortcut(app, queries), access)
