"""The service's routes. The event loop reads and checks requests, and threads do all other work."""

import time
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from regionmatch.index.errors import Error
from regionmatch.index.runtime import cores
from regionmatch.service import answers, monitor_shapes, parameters, shapes
from regionmatch.service.access import STATIC, Access, Guard
from regionmatch.service.description import Endpoint, Operation, describe
from regionmatch.service.metrics import Metrics
from regionmatch.service.monitor import Monitor
from regionmatch.service.queues import WorkQueue
from regionmatch.service.replies import Json, on_error, status_of
from regionmatch.service.uploads import Receiver, unpacked
from regionmatch.service.versions import Versions

_REVALIDATE = {"Cache-Control": "no-cache"}  # A browser must not mix the files of two releases.
_ANSWERS: list[tuple[str, str, Callable[..., Response], type[parameters.UrlParameters], Any, str | None]] = [
    ("POST", "/api/search", answers.search, parameters.SearchParameters, shapes.HitsJson, "image"),
    ("GET", "/api/similar", answers.similar, parameters.SimilarParameters, shapes.HitsJson, "similar"),
    ("GET", "/api/search", answers.palette, parameters.PaletteParameters, shapes.HitsJson, "palette"),
    ("POST", "/api/explain", answers.explain, parameters.ExplainParameters, shapes.ExplanationJson, "explain"),
    (
        "GET",
        "/api/explain",
        answers.explain_stored,
        parameters.ExplainStoredParameters,
        shapes.ExplanationJson,
        "explain",
    ),
    ("GET", "/api/thumbnail", answers.thumbnail, parameters.ThumbnailParameters, "image/jpeg", None),
    ("POST", "/api/thumbnail", answers.preview, parameters.PreviewParameters, "image/jpeg", None),
    ("GET", "/api/images", answers.images, parameters.BrowseParameters, shapes.ImagesJson, None),
]


class _Static(StaticFiles):
    def file_response(self, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(*arguments, **keywords)
        response.headers.update(_REVALIDATE)
        return response


class _Work:
    """Makes the endpoints that need a thread."""

    def __init__(self, versions: Versions, max_upload: int) -> None:
        self.searches = WorkQueue("searches", cores(), max(128, 16 * cores()))
        self.previews = WorkQueue("previews", 4, 128)  # They wait for sources, and must not hold searches up.
        self.metrics = Metrics(versions, lambda: self.searches.taken)
        self._versions, self._receiver = versions, Receiver(max_upload)

    def endpoint(
        self, answer: Callable[..., Response], model: type[parameters.UrlParameters], kind: str | None
    ) -> Endpoint:
        """A query of some `kind` is counted in the metrics. Anything else is a preview."""
        queue, collection = self.searches if kind else self.previews, self._versions.collection

        def of_upload(asked: Any, body: bytes, content_type: str) -> Response:
            with unpacked(body, content_type, bool(getattr(asked, "box", None))) as upload:
                return answer(collection(), asked, upload)

        async def endpoint(request: Request) -> Response:
            started, status, body = time.perf_counter(), 200, b""
            try:
                asked = parameters.parse(model, request)
                with queue:
                    if request.method != "POST":
                        return await queue.run(lambda: answer(collection(), asked))
                    body, content_type = await self._receiver.read(request), request.headers.get("content-type", "")
                    return await queue.run(lambda: of_upload(asked, body, content_type))
            except Exception as error:
                status = status_of(error)
                raise
            finally:
                self._receiver.release(body)
                if kind:
                    self.metrics.count(kind, status, time.perf_counter() - started)

        endpoint.__name__, endpoint.__doc__ = answer.__name__, answer.__doc__
        return endpoint


def create_app(versions: Versions, access: Access, max_upload: int) -> ASGIApp:
    """The whole service, for uploads of up to `max_upload` bytes."""
    work = _Work(versions, max_upload)
    monitor = Monitor(versions, work.metrics, bool(access.token))
    operations = [
        *(
            Operation(method, path, work.endpoint(answer, model, kind), shape, model)
            for method, path, answer, model, shape, kind in _ANSWERS
        ),
        Operation("GET", "/api/status", monitor.status, monitor_shapes.StatusJson),
        Operation("GET", "/api/monitor", monitor.overview, monitor_shapes.MonitorJson),
        Operation("GET", "/api/failures", monitor.failures, monitor_shapes.FailuresJson, parameters.PageParameters),
        Operation("GET", "/api/evaluations", monitor.evaluations, monitor_shapes.EvaluationsJson),
        Operation("GET", "/healthz", monitor.health, monitor_shapes.HealthJson),
        Operation("GET", "/metrics", monitor.metrics, "text/plain"),
    ]
    description = describe(operations, bool(access.token))
    routes = [
        *(Route(it.path, it.endpoint, methods=[it.method]) for it in operations),
        Route("/", lambda _: FileResponse(STATIC / "index.html", headers=_REVALIDATE)),
        Route("/openapi.json", lambda _: Json(description)),
        Route("/sign-in", access.sign_in, methods=["POST"]),
        Route("/sign-out", access.sign_out, methods=["POST"]),
        Mount("/static", _Static(directory=STATIC)),
    ]
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys((HTTPException, Error, Exception), on_error))
    app.router.redirect_slashes = False
    return Guard(app, access)
