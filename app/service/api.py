"""All the service's routes, as one application."""

from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from regionmatch.index.errors import Error
from regionmatch.jobs.live import Publisher
from regionmatch.service import monitor_shapes, parameters
from regionmatch.service.access import STATIC, Access, Guard
from regionmatch.service.changes import Changes
from regionmatch.service.description import Operation, describe
from regionmatch.service.monitor import Monitor
from regionmatch.service.queries import Queries
from regionmatch.service.replies import Json, on_error, refusal, refusal_for
from regionmatch.service.versions import Versions
from regionmatch.service.workers import DECODE_MEMORY

_REVALIDATE = {"Cache-Control": "no-cache"}  # A browser must not mix the files of two releases.


class _Static(StaticFiles):
    def file_response(self, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(*arguments, **keywords)
        response.headers.update(_REVALIDATE)
        return response


async def _failed(request: Request, error: Exception) -> Response:
    """Starlette raises the error again, and Uvicorn logs it."""
    return refusal(500, "the service failed; see its log")


def _past_routing(operations: list[Operation], app: ASGIApp) -> ASGIApp:
    """`app`, with some of its operations called directly.

    Starlette's layers take a sixth of the event loop's time for a search, and every thread waits for that time.
    """
    endpoints = {(it.method, it.path): it.endpoint for it in operations}

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        if not (endpoint := endpoints.get((scope["method"], scope["path"]))):
            return await app(scope, receive, send)
        try:
            response = await endpoint(Request(scope, receive))
        except Exception as error:
            response = refusal_for(error)
        await response(scope, receive, send)

    return route


def create_app(
    versions: Versions, access: Access, max_upload: int, memory: int = DECODE_MEMORY, publisher: Publisher | None = None
) -> ASGIApp:
    """The whole service, for bodies of up to `max_upload` bytes, with `memory` bytes for decoding.

    Without a `publisher` it only reads the store.
    """
    queries = Queries(versions, max_upload, memory)
    monitor = Monitor(versions, queries.metrics, bool(access.token))
    operations = [
        *(busiest := queries.operations()),
        *Changes(publisher, versions, queries, access).operations(),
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
        Route("/", access.sign_in, methods=["POST"]),  # The form posts to its own address, which keeps the `#page`.
        Route("/sign-in", access.sign_in, methods=["GET", "POST"]),
        Route("/sign-out", access.sign_out, methods=["POST"]),
        Mount("/static", _Static(directory=STATIC)),
    ]
    app = Starlette(
        routes=routes, exception_handlers=dict.fromkeys((HTTPException, Error), on_error) | {Exception: _failed}
    )
    app.router.redirect_slashes = False
    return Guard(_past_routing(busiest, app), access)
