"""The service's description in OpenAPI. FastAPI writes it, but does not serve: its layers cost 5% of a search."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from regionmatch.index.version import __version__
from regionmatch.service.parameters import UrlParameters, described
from regionmatch.service.shapes import ProblemJson

Endpoint = Callable[[Request], Awaitable[Response]]

FILE = {"type": "string", "format": "binary"}
_OPTIONS = {"type": "string", "description": "Any of the parameters, as a JSON object."}
_ID = {"name": "id", "in": "path", "required": True, "description": "Your own name.", "schema": {"type": "string"}}
_AS_IMAGE = "An image's file, or a form with the image and a mask or long options. Or, with no image, "
_PROBLEM = {"model": ProblemJson, "description": "The request was refused, or cannot be answered now."}


class Operation(NamedTuple):
    """A route of the API. `shape` is the model of its JSON, or another media type.

    `model` has the parameters in its URL, and `in_body` those that a POST may send as JSON in place of an `image`.
    `body` describes any other kind of body, as OpenAPI does.
    """

    method: str
    path: str
    endpoint: Endpoint
    shape: type[BaseModel] | str
    model: type[UrlParameters] | None = None
    in_body: type[UrlParameters] | None = None
    image: bool = False
    body: dict[str, Any] | None = None


def image_bodies(parts: dict[str, Any]) -> dict[str, Any]:
    """The two ways to send an image: as the body itself, or in a form with these parts."""
    form = {"type": "object", "properties": parts, "required": ["image"]}
    return {"application/octet-stream": {"schema": FILE}, "multipart/form-data": {"schema": form}}


def _route(operation: Operation) -> APIRoute:
    method, path, endpoint, shape, model, in_body, image, body = operation
    good: dict[str, Any] = {"content": {shape: {}}} if isinstance(shape, str) else {"model": shape}
    responses: dict[int | str, Any] = {200: good, "4XX": _PROBLEM, 503: _PROBLEM}
    extra: dict[str, Any] = {"parameters": described(model)} if model else {}
    if "{id" in path:
        extra["parameters"] = [_ID]
    if body:
        extra["requestBody"] = body
    if in_body:
        content = image_bodies({"image": FILE, "mask": FILE, "options": _OPTIONS}) if image else {}
        content |= {"application/json": {"schema": in_body.model_json_schema()}}
        text = (_AS_IMAGE if image else "Send ") + "the parameters of this path's GET as a JSON object."
        extra["requestBody"] = {"required": True, "description": text, "content": content}
    if path == "/healthz":
        responses[503], extra["security"] = good, []
    named: dict[str, Any] = {"operation_id": endpoint.__name__, "responses": responses, "openapi_extra": extra}
    named |= {"response_class": Response} if isinstance(shape, str) else {}
    return APIRoute(path, endpoint, methods=[method], **named)


def describe(operations: Iterable[Operation], token: bool) -> dict[str, Any]:
    """The OpenAPI document. `token` says whether the service asks for one."""
    summary, routes = "Find images by their colour regions.", [_route(operation) for operation in operations]
    description = get_openapi(title="regionmatch", summary=summary, version=__version__, routes=routes)
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return description | {"security": [{"token": []}] if token else []}
