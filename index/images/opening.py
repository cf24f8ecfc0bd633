"""Opening a file's bytes with Pillow: the formats, the limits, and reasons that a user can act on."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import io
import threading
import warnings
from typing import Any

from PIL import Image, UnidentifiedImageError

from regionmatch.index.errors import ImageError
from regionmatch.index.images.limits import MAX_BYTES, MAX_PIXELS, MAX_SIDE

# Pillow has others, some of which run outside programs. It imports them all to look for any but the first four.
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF")
CUT_OFF = "the file is cut off or damaged"
REVISION = 1  # rises when files that could not be decoded now can

_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class _Decoding(threading.local):
    """While a thread is inside `with decoding`, Pillow keeps to our limit on pixels, and warns of nothing.

    Pillow's own limit, which refuses a 200 MP photo, and Python's filters are shared by the whole process. Changing
    them for a while would change them for the host program's threads too, so both ask which thread is calling.
    """

    active = False

    def __enter__(self) -> None:
        if not warnings.filters or warnings.filters[0][2] is not _WhileDecoding:
            warnings.simplefilter("ignore", _WhileDecoding)
        self.active = True

    def __exit__(self, *_: object) -> None:
        self.active = False


class _ByThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return decoding.active


class _WhileDecoding(Warning, metaclass=_ByThread):
    """Every warning that is raised inside `with decoding`."""


decoding = _Decoding()
_pillows_check = Image._decompression_bomb_check


def _either_check(size: tuple[int, int], **options: Any) -> None:
    if decoding.active:
        check_size(size)
    else:
        _pillows_check(size, **options)


Image._decompression_bomb_check = _either_check


def check_size(size: tuple[int, int]) -> None:
    width, height = size
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width} × {height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels")
    if max(size) > MAX_SIDE:
        raise ImageError(f"{width} × {height} pixels is past the limit of {MAX_SIDE:,} on a side")
    if not width or not height:
        raise ImageError("the image has no pixels")


def open_image(data: bytes) -> Image.Image:
    """Read a file's header, whatever its name said. Call it inside `with decoding`."""
    if not data:
        raise ImageError("the file is empty")
    if len(data) > MAX_BYTES:
        raise ImageError(f"the file is larger than the limit of {MAX_BYTES / 2**30:g} GiB")
    boxed = data[4:8] == b"ftyp"
    if boxed and data[8:12] in _HEIC_BRANDS and b"avif" not in data[12:64]:
        return _open_heic(data)
    if data.startswith((b"II", b"MM")):
        _quieten_libtiff()
    try:
        return Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        if data.startswith(_SIGNATURES) or data[8:12] in (b"WEBP", b"avif", b"avis"):
            raise ImageError(f"{CUT_OFF}, or is a rare kind of its format") from None
        raise ImageError("not a JPEG, PNG, WebP, TIFF, GIF, BMP, AVIF or HEIC image") from None


@functools.cache
def _quieten_libtiff() -> None:
    """It writes its errors to standard error, naming no file. Pillow raises them too, and has silenced its warnings."""
    import ctypes

    with contextlib.suppress(OSError, AttributeError):  # A Pillow that is linked otherwise keeps them.
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)


def _open_heic(data: bytes) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ImageError("HEIC needs an extra: pip install 'regionmatch[heic]'") from None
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
    check_size(image.size)
    return image


@functools.cache
def decoder_versions() -> str:
    """Text that changes when the decoders do, so that files which they refused are tried again."""
    installed = (name for name in ("simplejpeg", "pillow_heif") if importlib.util.find_spec(name))
    others = (f"{name} {importlib.metadata.version(name)}" for name in installed)
    return ", ".join([f"revision {REVISION}", f"pillow {Image.__version__}", *others])
