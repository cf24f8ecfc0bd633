"""Decoding: from whatever users hold to small, upright sRGB pixels and a mask."""

import itertools
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageFile

from regionmatch.index.errors import ImageError, TransparentError
from regionmatch.index.images.allowance import require_memory
from regionmatch.index.images.arrays import from_array
from regionmatch.index.images.colours import to_srgb
from regionmatch.index.images.exif import orientation
from regionmatch.index.images.geometry import (
    JPEG_GAP,
    Edges,
    Size,
    Window,
    box_size,
    edges_of,
    fit,
    jpeg_scale,
    size_of,
    strips,
    upright,
    window_size,
)
from regionmatch.index.images.header import Header, first_header
from regionmatch.index.images.limits import MAX_BYTES, OutOfMemoryError, check_size
from regionmatch.index.images.loading import fast_jpeg, load, strict_jpeg
from regionmatch.index.images.marks import Mark, mark_of
from regionmatch.index.images.memory import opened, plain_peak
from regionmatch.index.images.opening import FORMATS, NO_MEMORY, count_frames, reasons
from regionmatch.index.images.pillow import Image, adopted
from regionmatch.index.images.plain import plain_size
from regionmatch.index.images.resample import resample, weighted_boxes
from regionmatch.index.images.samples import Convert

Decodable = bytes | PIL.Image.Image | np.ndarray

_borrowed = threading.Lock()  # A caller's Pillow image has one file position, and threads may share the image.


class Picture(NamedTuple):
    """`pixels` (height, width, 3) uint8 sRGB, and `mask` (height, width) bool, true where a pixel counts.

    Both are C-contiguous and writable, and some pixel counts. `size` is the upright original's (width, height).
    `larger` is the same image decoded at a larger size, where a profile asks for one.
    """

    pixels: np.ndarray
    mask: np.ndarray
    size: tuple[int, int]
    larger: "Picture | None" = None


class _Coarse(NamedTuple):
    """An image, or its window, after the cheap steps of shrinking.

    `pixels` is uint8 RGB or CMYK, or float32 (αR, αG, αB, α). `extent` is the picture's width and height in them, which
    need not be whole numbers. `size` and `turn` are the stored image's own size and orientation.
    """

    pixels: np.ndarray
    extent: tuple[float, float]
    size: Size
    turn: int


def decode(image: Decodable, side: int, window: Window | None = None) -> Picture:
    """Decode an image, or a window of it, so that its longest side is at most `side` pixels. Raises `ImageError`."""
    if isinstance(image, PIL.Image.Image):
        with reasons():
            image = _file_of(image) or image
    if isinstance(image, bytes | bytearray | memoryview):
        data = bytes(image)
        if not window and (picture := _plain(data, side)):
            return picture
        with opened(data, side, window) as file:
            mark = mark_of(file, data)
            coarse = _coarse(file, data, mark, side, window)
    elif isinstance(image, PIL.Image.Image | np.ndarray):
        with reasons():
            given = from_array(image) if isinstance(image, np.ndarray) else adopted(image)
            mark = mark_of(given, None)
            coarse = _coarse(given, None, mark, side, window)
    else:
        raise ImageError(f"a {type(image).__name__} is not an image; give bytes, a Pillow image or an array")
    return _picture(coarse, mark, side, window)


def shrunk(picture: Picture, side: int) -> Picture:
    """What `decode` gives for a picture's pixels, with its mask as their alpha."""
    size = picture.mask.shape[1], picture.mask.shape[0]
    if not picture.mask.all() or box_size(size, side) != (1, 1):
        return decode(np.dstack([picture.pixels, picture.mask * np.uint8(255)]), side)
    pixels = picture.pixels if max(size) <= side else resample(picture.pixels, size, fit(size, side))
    return Picture(*_masked(pixels), size)


def decode_file(data: bytes, side: int) -> tuple[Picture, Header]:
    """What `decode` and `read_header` give for a file, opening it only once."""
    if picture := _plain(data, side):
        return picture, Header(*picture.size, None, 1, 1)
    with opened(data, side) as file:
        mark = mark_of(file, data)
        header = first_header(file, mark)
        coarse = _coarse(file, data, mark, side, None)
        header = header._replace(frames=count_frames(file))
    return _picture(coarse, mark, side, None), header


def _plain(data: bytes, side: int) -> Picture | None:
    """The picture of a file that has a `plain_size`. A flawed one is left to Pillow, which forgives or explains it."""
    if not (size := plain_size(data)):
        return None
    scale = jpeg_scale(size, side)
    require_memory(len(data) + plain_peak(size, scale))
    try:
        pixels = strict_jpeg(data, size, scale)
    except Exception:
        return None
    extent = size[0] / scale, size[1] / scale
    return None if pixels is None else _picture(_Coarse(pixels, extent, size, 1), Mark(), side, None)


def _file_of(image: PIL.Image.Image) -> bytes | None:
    """The file's bytes, if the caller has only opened the image, so that it decodes as its path does. Else load it."""
    check_size(image.size)
    if not isinstance(image, PIL.ImageFile.ImageFile):
        return None
    with _borrowed:
        if image.tile and image.fp is None:
            raise ImageError("the Pillow image was closed before its pixels were loaded")
        fresh = image.format == "HEIF" or (image.tile and image.format in (*FORMATS, "MPO") and not image.decoderconfig)
        if not fresh or image.fp is None or image.tell():
            image.load()
            return None
        position = image.fp.tell()
        image.fp.seek(0)
        data = image.fp.read(MAX_BYTES + 1)
        image.fp.seek(position)
        return data


def _coarse(image: Image.Image, data: bytes | None, mark: Mark, side: int, window: Window | None) -> _Coarse:
    """Decode an image as small as its format allows. `data` is its file, or None for an image that the caller holds."""
    width, height = size = image.size
    extent = None
    if data and image.format == "JPEG":
        turn = orientation(image)
        scale = jpeg_scale(window_size(window, turn, size), side)
        extent = width / scale, height / scale
        if (pixels := fast_jpeg(image, data, mark, scale)) is not None:
            if window:
                left, top, right, bottom = edges = edges_of(window, turn, extent)
                pixels, extent = pixels[top:bottom, left:right].copy(), size_of(edges)
            return _Coarse(pixels, extent, size, turn)
        image.draft(None, (width // scale, height // scale))
    # A phone embeds a preview in a HEIC file.
    preview = data and not window and image.format == "HEIF" and image.draft(None, fit(size, round(JPEG_GAP * side)))
    image, convert = load(image, data, mark)
    turn = orientation(image)
    if not extent and not preview:
        size = image.size
    extent, edges = extent or image.size, (0, 0, *image.size)
    if window:
        edges = edges_of(window, turn, extent)
        extent = size_of(edges)
    wide, tall = box_size(size_of(edges), side)
    return _Coarse(_averaged(image, convert, edges, wide, tall), (extent[0] / wide, extent[1] / tall), size, turn)


def _averaged(image: Image.Image, convert: Convert, edges: Edges, wide: int, tall: int) -> np.ndarray:
    """Average an area of a loaded image over boxes of `wide` × `tall` pixels."""
    height = -(-size_of(edges)[1] // tall)

    def parts() -> Iterator[Image.Image]:
        return (convert(image if strip == (0, 0, *image.size) else image.crop(strip)) for strip in strips(edges, tall))

    if (
        image.has_transparency_data
        and image.mode != "CMYK"
        and any(part.getchannel("A").getextrema() != (255, 255) for part in parts())
    ):
        return _stacked((weighted_boxes(np.array(part), wide, tall) for part in parts()), height)
    opaque = (part.convert("RGB") if part.mode == "RGBA" else part for part in parts())
    return _stacked((np.asarray(part.reduce((wide, tall)) if wide * tall > 1 else part) for part in opaque), height)


def _stacked(parts: Iterator[np.ndarray], height: int) -> np.ndarray:
    """As `np.concatenate`, but holding only one part at a time."""
    first = next(parts)
    whole, row = np.empty((height, *first.shape[1:]), first.dtype), 0
    for part in itertools.chain([first], parts):
        whole[row : row + len(part)] = part
        row += len(part)
    return whole


def _picture(coarse: _Coarse, mark: Mark, side: int, window: Window | None) -> Picture:
    pixels, extent, size, turn = coarse
    wanted = fit(window_size(window, turn, size), side)
    try:
        pixels, mask = _masked(pixels if extent == wanted else resample(pixels, extent, wanted))
        pixels = to_srgb(pixels, mark.profile)
        return Picture(upright(pixels, turn), upright(mask, turn), size[::-1] if turn > 4 else size)
    except MemoryError as error:
        raise OutOfMemoryError(NO_MEMORY) from error


def _masked(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """uint8 pixels and their mask. A pixel counts if it is at least half as opaque as the most opaque one."""
    if pixels.dtype == np.uint8:
        return pixels, np.ones(pixels.shape[:2], bool)
    alpha = pixels[..., 3:]
    if not alpha.any():
        raise TransparentError("the image is wholly transparent")
    mask = alpha >= alpha.max() / 2
    colours = np.divide(pixels[..., :3], alpha, out=np.zeros_like(pixels[..., :3]), where=mask)
    return colours.round().astype(np.uint8), mask.reshape(mask.shape[:2])
