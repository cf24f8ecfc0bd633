"""Taking an image from a request, within limits on bytes, time and the memory that decoding needs."""

import asyncio
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import simplejpeg
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import Request

from regionmatch.index.errors import UsageError
from regionmatch.index.images import MAX_PIXELS, decoding, open_image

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
    """The parts `image` and `mask` of a form. The library's higher layers keep their copies until a collection."""
    heads: list[bytearray] = []
    contents: list[bytearray] = []

    def begin() -> None:
        if len(heads) == len(Upload._fields):
            raise ValueError("too many parts")
        heads.append(bytearray())
        contents.append(bytearray())

    callbacks: Any = {
        "on_part_begin": begin,
        "on_header_value": lambda data, start, end: heads[-1].extend(data[start:end]),
        "on_header_end": lambda: heads[-1].extend(b";"),
        "on_part_data": lambda data, start, end: contents[-1].extend(data[start:end]),
    }
    try:
        MultipartParser(parse_options_header(content_type)[1][b"boundary"], callbacks).write(body)
        names = [parse_options_header(bytes(head))[1][b"name"] for head in heads]
        if sorted(names) not in ([b"image"], [b"image", b"mask"]):
            raise ValueError("other parts")
        return Upload(**{name.decode(): bytes(content) for name, content in zip(names, contents, strict=True)})
    except (ValueError, KeyError):
        raise UsageError("a form must hold one file named image, and may hold one named mask") from None
    finally:
        contents.clear()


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
