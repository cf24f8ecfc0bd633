"""Opening a file's bytes: the formats, the limits, and reasons that a user can act on."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import io
import re
import struct
from collections.abc import Callable, Iterator

from regionmatch.index.errors import ImageError
from regionmatch.index.images.boxes import is_whole
from regionmatch.index.images.limits import MAX_BYTES, MAX_PIXELS, OutOfMemoryError, TooLargeError, check_size
from regionmatch.index.images.pillow import Image, module
from regionmatch.index.images.png import open_png

CUT_OFF = "the file is cut off or damaged"
NO_MEMORY = "there is not enough memory to decode it"
_RETRY = 2  # Raise this when files that could not be decoded now can, so that `index` tries them again.

# How each format starts. Pillow reads others too, but some of those run outside programs.
_STARTS = {
    "JPEG": rb"\xff\xd8",
    "PNG": rb"\x89PNG",
    "GIF": rb"GIF8",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"(II|MM)([*+]\0|\0[*+])",
    "AVIF": rb"....ftyp(avi[fs]|(hei[cxms]|hev[cx]|m[is]f1).{0,48}avif)",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
}
FORMATS = tuple(_STARTS)
_FORMAT = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _STARTS.items()), re.DOTALL)


class DecoderError(ImageError):
    """A decoder gave up. The cause is damage, or a lack of memory that the decoder reports as damage."""


@contextlib.contextmanager
def reasons() -> Iterator[None]:
    """Turn whatever a decoder raises into an `ImageError` of one line."""
    try:
        yield
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise TooLargeError(f"the image is past the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except MemoryError as error:
        raise OutOfMemoryError(NO_MEMORY) from error
    except Exception as error:  # A decoder that meets a damaged file can raise anything.
        raise DecoderError(f"{CUT_OFF} ({' '.join(str(error).split())[:120] or type(error).__name__})") from error


def format_of(data: bytes) -> str | None:
    """Which of `FORMATS` a file is, by its first bytes."""
    match = _FORMAT.match(data)
    return match.lastgroup if match else None


def open_image(data: bytes) -> Image.Image:
    """Open a file without decoding its pixels, and check its size. Call it inside `with reasons()`."""
    if not data:
        raise ImageError("the file is empty")
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"the file is larger than the limit of {MAX_BYTES / 2**30:g} GiB")
    kind = format_of(data)
    if kind is None:
        raise ImageError("not a JPEG, PNG, WebP, TIFF, GIF, BMP, AVIF or HEIC image")
    try:
        image = (
            open_png(data) if kind == "PNG" else _open_heic(data) if kind == "HEIF" else _reader(kind)(io.BytesIO(data))
        )
    except (SyntaxError, IndexError, TypeError, struct.error):  # what Pillow raises for a header that it cannot follow
        raise DecoderError(f"{CUT_OFF}, or is a rare kind of its format") from None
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
    if not is_whole(data):  # Decoding only the preview would not notice.
        raise ImageError(CUT_OFF)
    image: Image.Image = HeifImageFile(io.BytesIO(data))
    return image


def count_frames(image: Image.Image) -> int:
    """A file whose later frames cannot be found counts as one frame. Counting may drop the loaded pixels."""
    with contextlib.suppress(Exception):
        return int(getattr(image, "n_frames", 1))
    return 1


def frame_order(image: Image.Image) -> list[int]:
    """Pillow's numbers for a freshly opened file's frames. The main picture is first, wherever a HEIC file puts it."""
    main = image.tell()
    return sorted(range(count_frames(image)), key=lambda number: number != main)


@functools.cache
def decoder_versions() -> str:
    """Text that changes when the decoders do, so that files which they refused are tried again."""
    installed = filter(importlib.util.find_spec, ("simplejpeg", "pillow_heif", "tifffile", "imagecodecs"))
    others = (f"{name} {importlib.metadata.version(name)}" for name in installed)
    return ", ".join([f"revision {_RETRY}", f"pillow {Image.__version__}", *others])
