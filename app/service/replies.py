"""Answers: JSON that can carry any key, and the status that each error gets."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from regionmatch.index.errors import ConflictError, Error, ImageError, ReadError, UnknownKeyError, UsageError
from regionmatch.index.images import TooLargeError

_STATUSES = {
    MemoryError: 503,
    TooLargeError: 413,
    UsageError: 400,
    UnknownKeyError: 404,
    ConflictError: 409,
    ReadError: 410,
    ImageError: 422,
    Error: 503,
}
_to_json = TypeAdapter[Any](Any, config=ConfigDict(ser_json_inf_nan="constants")).dump_json


class Json(Response):
    """ASCII only, so that a byte of a name which is not UTF-8 travels as the escape of its lone surrogate."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class QuickJson(Json):
    """The same without spaces, in a third of the time. It may hold dates."""

    def render(self, content: Any) -> bytes:
        with suppress(ValueError):  # It refuses a lone surrogate.
            if (text := _to_json(content)).isascii():
                return text
        return json.dumps(content, separators=(",", ":"), default=lambda date: date.isoformat()).encode()


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Json:
    later = {"Retry-After": "1"} if status in (429, 503) else {}
    return Json({"error": message}, status, {**later, **(headers or {})})


def refusal_for(error: Exception) -> Json:
    """The answer for an error. One that was not raised on purpose is logged."""
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, Error):
        return refusal(next(status for kind, status in _STATUSES.items() if isinstance(error, kind)), str(error))
    logging.getLogger("regionmatch").error("a request failed", exc_info=error)
    return refusal(500, "the service failed; see its log")


async def on_error(request: Request, error: Exception) -> Json:
    return refusal_for(error)
