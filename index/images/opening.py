"""Opening a file's bytes with Pillow: the formats, the limits, and reasons that a user can act on."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import io
import re
import struct
from collections.abc import Callable, Iterator

from regionmatch.index.errors import ImageError
from regionmatch.index.images.limits import MAX_BYTES, MAX_PIXELS, MAX_SIDE
from regionmatch.index.images.pillow import Image, module

CUT_OFF = "the file is cut off or damaged"
REVISION = 1  # rises when files that could not be decoded now can

# How each format starts. Pillow reads others too, but some of those run outside programs.
_STARTS = {
    "JPEG": rb"\xff\xd8",
    "PNG": rb"\x89PNG",
    "GIF": rb"GIF8",
    "BMP": rb"BM",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"(II|MM)([*+]\0|\0[*+])",
    "AVIF": rb"....ftyp(avi[fs]|(hei[cxms]|hev[cx]|m[is]f1).{0,48}avif)",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
}
FORMATS = tuple(_STARTS)
_FORMAT = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _STARTS.items()), re.DOTALL)
_NO_IMAGE = "not a JPEG, PNG, WebP, TIFF, GIF, BMP, AVIF or HEIC image"

decoding = contextlib.nullcontext()


@contextlib.contextmanager
def reasons() -> Iterator[None]:
    """Turn whatever a decoder raises into an `ImageError` of one line."""
    try:
        yield
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(f"the image is past the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except MemoryError as error:
        raise ImageError("there is not enough memory to decode it") from error
    except Exception as error:  # A decoder that meets a damaged file can raise anything.
        raise ImageError(f"{CUT_OFF} ({' '.join(str(error).split())[:120] or type(error).__name__})") from error


def check_size(size: tuple[int, int]) -> None:
    width, height = size
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width} × {height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels")
    if max(size) > MAX_SIDE:
        raise ImageError(f"{width} × {height} pixels is past the limit of {MAX_SIDE:,} on a side")
    if not width or not height:
        raise ImageError("the image has no pixels")


def format_of(data: bytes) -> str | None:
    """Which of `FORMATS` a file is, by its first bytes."""
    match = _FORMAT.match(data)
    return match.lastgroup if match else None


def open_image(data: bytes) -> Image.Image:
    """Open a file without decoding its pixels, and check its size. Call it inside `with reasons()`."""
    if not data:
        raise ImageError("the file is empty")
    if len(data) > MAX_BYTES:
        raise ImageError(f"the file is larger than the limit of {MAX_BYTES / 2**30:g} GiB")
    kind = format_of(data)
    if kind is None:
        raise ImageError(_NO_IMAGE)
    try:
        image = _open_heic(data) if kind == "HEIF" else _reader(kind)(io.BytesIO(data))
    except (SyntaxError, IndexError, TypeError, struct.error):  # what Pillow raises for a header that it cannot follow
        raise ImageError(f"{CUT_OFF}, or is a rare kind of its format") from None
    check_size(image.size)
    return image


@functools.cache
def _reader(kind: str) -> Callable[[io.BytesIO], Image.Image]:
    name = "WebP" if kind == "WEBP" else kind.title()
    reader: Callable[[io.BytesIO], Image.Image] = getattr(module(f"{name}ImagePlugin"), f"{name}ImageFile")
    return reader


def _open_heic(data: bytes) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ImageError("HEIC needs another library: pip install pillow-heif") from None
    end = 0  # Only the preview may be decoded, so see that the last box of the file is whole.
    while end + 8 <= len(data):
        size = int.from_bytes(data[end : end + 4])
        size = int.from_bytes(data[end + 8 : end + 16]) if size == 1 else size
        if size < 8 or not data[end + 4 : end + 8].isalnum():  # a box that runs to the end, or a maker's trailer
            break
        end += size
    if end > len(data):
        raise ImageError(CUT_OFF)
    image: Image.Image = HeifImageFile(io.BytesIO(data))
    return image


@functools.cache
def decoder_versions() -> str:
    """Text that changes when the decoders do, so that files which they refused are tried again."""
    installed = (name for name in ("simplejpeg", "pillow_heif") if importlib.util.find_spec(name))
    others = (f"{name} {importlib.metadata.version(name)}" for name in installed)
    return ", ".join([f"revision {REVISION}", f"pillow {Image.__version__}", *others])
