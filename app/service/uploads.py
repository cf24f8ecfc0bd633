"""Taking an image from a request, within limits on bytes, time and the memory that decoding needs."""

import asyncio
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import simplejpeg
from python_multipart import create_form_parser
from starlette.exceptions import HTTPException
from starlette.requests import Request

from regionmatch.index.errors import UsageError
from regionmatch.index.limits import MAX_PIXELS
from regionmatch.index.pixels.opening import decoding, open_image

UPLOAD_SECONDS = 120.0
HELD_UPLOADS = 4
"""All requests together hold at most this many times the limit of one."""
MOST_FULL_PIXELS = 64_000_000
"""The limit for what is decoded at full size, which is everything but a whole JPEG."""
_LARGE_PIXELS = 16_000_000

large_turn = threading.Lock()
"""Held while an image that may be large is decoded, so that their memory does not add up."""


class Receiver:
    """Reads bodies of up to `limit` bytes. Only the event loop uses it."""

    def __init__(self, limit: int) -> None:
        self.limit, self._held = limit, 0

    def _check(self, size: int) -> None:
        if size > self.limit:
            raise HTTPException(413, f"the upload is past the limit of {self.limit / 1e6:g} MB; send a smaller one")

    async def read(self, request: Request) -> bytes:
        """A request's body, which counts against the memory for uploads until it is released."""
        self._check(int(request.headers.get("content-length", 0)))
        body, more = io.BytesIO(), True
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while more:
                    message = await request.receive()
                    if message["type"] != "http.request":
                        raise HTTPException(400, "the client left during its upload")
                    self._held += body.write(message["body"])
                    self._check(body.tell())
                    if self._held > HELD_UPLOADS * self.limit:
                        raise HTTPException(429, "too many large uploads are under way; try again in a moment")
                    more = message["more_body"]
        except BaseException as error:
            self._held -= body.tell()
            body.close()
            if isinstance(error, TimeoutError):
                raise HTTPException(408, f"the upload took over {UPLOAD_SECONDS:g} s") from None
            raise
        return body.getvalue()

    def release(self, body: bytes) -> None:
        self._held -= len(body)


class Upload(NamedTuple):
    image: bytes
    mask: bytes | None = None


def _form(body: bytes, content_type: str) -> Upload:
    """The files `image` and `mask` of a form. They stay in memory, and their file names mean nothing."""
    parts: dict[bytes, bytes] = {}

    def keep(file: Any) -> None:
        if file.field_name not in (b"image", b"mask") or file.field_name in parts:
            refuse(file)
        parts[file.field_name] = file.file_object.getvalue()

    def refuse(part: Any) -> None:
        raise UsageError("it holds something else")

    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        parser = create_form_parser(headers, refuse, keep, {"MAX_MEMORY_FILE_SIZE": len(body)})
        parser.write(body)
        parser.finalize()
        return Upload(parts[b"image"], parts.get(b"mask"))
    except (ValueError, KeyError):
        raise UsageError("a form must hold one file named image, and may hold one named mask") from None


def _pixels(data: bytes, whole: bool) -> int:
    """How many pixels a file's header claims, or 0 if it has none that can be read: the decoder then says why."""
    width, height, most = 0, 0, MAX_PIXELS if whole and data.startswith(b"\xff\xd8") else MOST_FULL_PIXELS
    try:
        height, width = simplejpeg.decode_jpeg_header(data)[:2]
    except Exception:
        with suppress(Exception), decoding:
            width, height = open_image(data).size
    if width * height > most:
        raise HTTPException(413, f"{width} × {height} is past the limit of {most // 10**6} megapixels; scale it down")
    return width * height


@contextmanager
def unpacked(body: bytes, content_type: str, boxed: bool = False) -> Iterator[Upload]:
    """A body's image and mask, to be decoded inside the block. Threads take turns with large ones."""
    if not body:
        raise UsageError("send an image as the request's body")
    upload = _form(body, content_type) if content_type.lower().startswith("multipart/form-data") else Upload(body)
    pixels = max(_pixels(part, not boxed and upload.mask is None) for part in upload if part is not None)
    with large_turn if pixels > _LARGE_PIXELS else nullcontext():
        yield upload
