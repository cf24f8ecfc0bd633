"""What a request's body holds: an image, options as JSON, or a form with an image, a mask and options."""

import io
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import simplejpeg
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.exceptions import HTTPException

from regionmatch.index.errors import ImageError, UsageError
from regionmatch.index.images import MAX_PIXELS, open_image, plain_size, reasons, require_memory

MOST_FULL_PIXELS = 64_000_000
"""The limit for what is decoded at full size, which is everything but a whole JPEG. It bounds the time."""


class Upload(NamedTuple):
    image: bytes = b""
    mask: bytes | None = None
    options: bytes | None = None


def is_form(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower() == "multipart/form-data"


def form_parts(body: bytes, content_type: str, optional: Sequence[str]) -> dict[str, bytes]:
    """A form's `image`, and any of the `optional` parts.

    The library's higher layers would keep their copies until a garbage collection.
    """
    heads: list[bytearray] = []
    contents: list[io.BytesIO] = []

    def begin() -> None:
        if len(heads) > len(optional):
            raise ValueError("too many parts")
        heads.append(bytearray())
        contents.append(io.BytesIO())

    callbacks: Any = {
        "on_part_begin": begin,
        "on_header_value": lambda data, start, end: heads[-1].extend(data[start:end]),
        "on_header_end": lambda: heads[-1].extend(b";"),
        "on_part_data": lambda data, start, end: contents[-1].write(memoryview(data)[start:end]),
    }
    require_memory(len(body))
    try:
        MultipartParser(parse_options_header(content_type)[1][b"boundary"], callbacks).write(body)
        names = [parse_options_header(bytes(head))[1][b"name"].decode() for head in heads]
        if "image" not in names or len(set(names) & {"image", *optional}) < len(names):
            raise ValueError("other parts")
        return {name: content.getvalue() for name, content in zip(names, contents, strict=True)}
    except (ValueError, KeyError):
        others = " and ".join(f"one named {name}" for name in optional)
        raise UsageError(f"a form must hold one file named image, and may hold {others}") from None
    finally:
        contents.clear()


def unpacked(body: bytes, content_type: str) -> Upload:
    """The parts of a body. Any type but JSON and a form is an image, whatever it claims to be."""
    kind = content_type.partition(";")[0].strip().lower()
    if kind == "application/json" and body[:64].lstrip().startswith((b"{", b"[", b'"')):
        return Upload(options=body)
    return Upload(**form_parts(body, content_type, Upload._fields[1:])) if is_form(content_type) else Upload(body)


def check_pixels(data: bytes, whole: bool) -> None:
    """Refuse a file whose header claims too many pixels. If the header cannot be read, the decoder says why."""
    if plain_size(data):  # It is small.
        return
    width, height, most = 0, 0, MAX_PIXELS if whole and data.startswith(b"\xff\xd8") else MOST_FULL_PIXELS
    try:
        height, width = simplejpeg.decode_jpeg_header(data)[:2]
    except (ValueError, KeyError):
        with suppress(ImageError), reasons():
            width, height = open_image(data).size
    if width * height > most:
        raise HTTPException(413, f"{width} × {height} is past the limit of {most // 10**6} megapixels; scale it down")
