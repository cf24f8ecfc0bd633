"""Answers: JSON that can carry any key, and the status that each error gets."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from regionmatch.index.errors import Error, ImageError, ReadError, UnknownKeyError, UsageError

_STATUSES = {UsageError: 400, UnknownKeyError: 404, ReadError: 410, ImageError: 422, Error: 503}


class Json(Response):
    """ASCII only, so that a byte of a name which is not UTF-8 travels as the escape of its lone surrogate."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Json:
    later = {"Retry-After": "1"} if status in (429, 503) else {}
    return Json({"error": message}, status, {**later, **(headers or {})})


def status_of(error: BaseException) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


async def on_error(request: Request, error: Exception) -> Json:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    return refusal(status_of(error), str(error) if isinstance(error, Error) else "the service failed; see its log")
