"""Decoding: from whatever users hold to small, upright sRGB pixels and a mask."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageFile
import simplejpeg

from regionmatch.index.errors import ImageError, TransparentError
from regionmatch.index.images.colours import converter, from_array, to_srgb
from regionmatch.index.images.header import Header, count_frames, first_header, orientation
from regionmatch.index.images.limits import MAX_BYTES
from regionmatch.index.images.opening import CUT_OFF, FORMATS, check_size, open_image, reasons
from regionmatch.index.images.pillow import Image, adopted
from regionmatch.index.images.resample import resample, weighted_boxes

Decodable = bytes | PIL.Image.Image | np.ndarray

# Cheap steps shrink an image to no less than this many times its final size. The filter does the rest, and so decides
# how sharp the picture is, whatever its format and size were.
JPEG_GAP = 1.5
BOX_GAP = 3
THIN = 16  # Nor do they leave fewer pixels than this across a thin image.
STRIP_PIXELS = 2**22  # A large image is converted in strips, so that it is in memory only once.


_MIRRORED, _FLIPPED = (2, 3, 6, 7), (3, 4, 7, 8)  # left to right, and top to bottom, once the axes are swapped
_borrowed = threading.Lock()  # A caller's Pillow image has one file position, and threads may share the image.

Size = tuple[int, int]
Edges = tuple[int, ...]
Window = tuple[float, ...]
"""Left, top, right and bottom, as shares of the upright image's width and height."""
Coarse = tuple[np.ndarray, tuple[float, float]]
"""Pixels after the cheap steps, and the picture's extent in them: uint8 RGB or CMYK, or float32 (αR, αG, αB, α)."""


class Picture(NamedTuple):
    """`pixels` (height, width, 3) uint8 sRGB, and `mask` (height, width) bool, true where a pixel counts.

    Both are C-contiguous and writable, and some pixel counts. `size` is the upright original's (width, height).
    """

    pixels: np.ndarray
    mask: np.ndarray
    size: tuple[int, int]


def decode(image: Decodable, side: int, window: Window | None = None, *, frame: int = 0) -> Picture:
    """Decode an image, or a window of it, so that its longest side is at most `side` pixels. Raises `ImageError`.

    `frame` picks a frame or page of a file, counting from 0.
    """
    with reasons():
        if isinstance(image, PIL.Image.Image):
            image = _file_of(image) or image
        if isinstance(image, bytes | bytearray | memoryview):
            data = bytes(image)
            opened = open_image(data)
            if frame:
                opened.seek(frame)
                check_size(opened.size)
            return _picture(opened, data, side, window)
        if isinstance(image, np.ndarray):
            image = from_array(image)
            check_size(image.size)
        elif not isinstance(image, PIL.Image.Image):
            raise ImageError(f"a {type(image).__name__} is not an image; give bytes, a Pillow image or an array")
        return _picture(adopted(image), None, side, window)


def decode_file(data: bytes, side: int) -> tuple[Picture, Header]:
    """What `decode` and `read_header` give for a file, opening it only once."""
    with reasons():
        opened = open_image(data)
        header = first_header(opened, data)
        picture = _picture(opened, data, side, None)
        return picture, header._replace(frames=count_frames(opened))


def _picture(opened: Image.Image, data: bytes | None, side: int, window: Window | None) -> Picture:
    size, coarse = _load(opened, data, side, window)
    turn = orientation(opened)
    pixels, mask = _shrink(coarse, _fit(_size_of(_edges(window, turn, size)) if window else size, side))
    pixels = to_srgb(pixels, opened.info.get("icc_profile"))
    if turn == 1:
        return Picture(pixels, mask, size)
    return Picture(upright(pixels, turn), upright(mask, turn), size[::-1] if turn > 4 else size)


def _file_of(image: PIL.Image.Image) -> bytes | None:
    """The file behind an image that is opened and no more, which then gives the same pixels as by its path."""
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


def _fit(size: Size, side: int) -> Size:
    longest = max(size)
    if longest <= side:
        return size
    return max(1, round(size[0] * side / longest)), max(1, round(size[1] * side / longest))


def _edges(window: Window, turn: int, size: tuple[float, float]) -> Edges:
    """A window in whole pixels of an image that is stored in some orientation. It holds at least one."""
    left, top, right, bottom = window
    across = (1 - right, 1 - left) if turn in _MIRRORED else (left, right)
    down = (1 - bottom, 1 - top) if turn in _FLIPPED else (top, bottom)
    shares = np.transpose([down, across] if turn > 4 else [across, down])
    starts, ends = np.rint(shares * size).astype(int)
    starts = np.minimum(starts, np.ceil(size).astype(int) - 1)
    return *starts.tolist(), *np.maximum(ends, starts + 1).tolist()


def _size_of(edges: Edges) -> Size:
    return edges[2] - edges[0], edges[3] - edges[1]


def wanted_size(image: Image.Image, window: Window | None) -> Size:
    """The size of a window in an image's stored pixels."""
    return _size_of(_edges(window, orientation(image), image.size)) if window else image.size


def jpeg_scale(wanted: Size, side: int) -> int:
    """By how much the JPEG decoder itself may shrink the picture."""
    return next((s for s in (8, 4, 2) if max(wanted) >= JPEG_GAP * side * s and min(wanted) >= THIN * s), 1)


def _load(image: Image.Image, data: bytes | None, side: int, window: Window | None) -> tuple[Size, Coarse]:
    """An image's own size, and its coarse pixels. `data` is its file, if it is ours to decode at a smaller scale."""
    width, height = size = image.size
    if data and image.format == "JPEG":
        scale = jpeg_scale(wanted_size(image, window), side)
        extent = width / scale, height / scale
        if image.mode != "CMYK" and (pixels := fast_jpeg(data, size, scale)) is not None:
            if not window:
                return size, (pixels, extent)
            left, top, right, bottom = edges = _edges(window, orientation(image), extent)
            return size, (pixels[top:bottom, left:right].copy(), _size_of(edges))
        image.draft(None, (width // scale, height // scale))
        return size, _coarse(image, side, window, extent)
    if data and not window and image.format == "HEIF" and image.draft(None, _fit(size, round(JPEG_GAP * side))):
        return size, _coarse(image, side)  # from the preview that a phone embeds
    coarse = _coarse(image, side, window)
    return image.size, coarse  # A TIFF turns upright as it loads.


def fast_jpeg(data: bytes, size: Size, scale: int) -> np.ndarray | None:
    """Pillow's pixels, sooner. None leaves the file to Pillow, which forgives the flaws that some cameras write."""
    width, height = -(-size[0] // scale), -(-size[1] // scale)
    least = {"min_width": width, "min_height": height} if scale > 1 else {}
    try:
        pixels: np.ndarray = simplejpeg.decode_jpeg(data, strict=True, **least)
    except ValueError as error:
        if "Premature end of JPEG file" in str(error):
            raise ImageError(CUT_OFF) from error
        return None
    return pixels if pixels.shape == (height, width, 3) else None


def _coarse(
    image: Image.Image, side: int, window: Window | None = None, extent: tuple[float, float] | None = None
) -> Coarse:
    """Load an image, and average it, or its window, over boxes of whole pixels."""
    tiles = getattr(image, "tile", None)
    raw_mode = str(tiles[0].args) if tiles else ""
    image.load()
    image = adopted(image)
    convert, extent = converter(image, raw_mode), extent or image.size
    left, top, right, bottom = edges = _edges(window, orientation(image), extent) if window else (0, 0, *image.size)
    size = _size_of(edges)
    box = max(1, max(size) // (BOX_GAP * side))
    wide, tall = (min(box, max(1, length // THIN)) for length in size)
    step = tall * max(1, STRIP_PIXELS // (tall * size[0]))
    strips = [(left, row, right, min(row + step, bottom)) for row in range(top, bottom, step)]

    def parts() -> Iterator[Image.Image]:
        return (convert(image if strip == (0, 0, *image.size) else image.crop(strip)) for strip in strips)

    if (
        image.has_transparency_data
        and image.mode != "CMYK"
        and any(part.getchannel("A").getextrema() != (255, 255) for part in parts())
    ):
        rows = [weighted_boxes(np.array(part), wide, tall) for part in parts()]
    else:
        opaque = (part.convert("RGB") if part.mode == "RGBA" else part for part in parts())
        rows = [np.asarray(part.reduce((wide, tall)) if box > 1 else part) for part in opaque]
    across, down = size if window else extent
    return np.concatenate(rows), (across / wide, down / tall)


def _shrink(coarse: Coarse, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """The final pixels and mask. A pixel counts if it is at least half as opaque as the most opaque one."""
    pixels, extent = coarse
    if extent != size:
        pixels = resample(pixels, extent, size)
    if pixels.dtype == np.uint8:
        return pixels, np.ones(pixels.shape[:2], bool)
    alpha = pixels[..., 3:]
    if not alpha.any():
        raise TransparentError("the image is wholly transparent")
    mask = alpha >= alpha.max() / 2
    colours = np.divide(pixels[..., :3], alpha, out=np.zeros_like(pixels[..., :3]), where=mask)
    return colours.round().astype(np.uint8), mask.reshape(mask.shape[:2])


def upright(array: np.ndarray, turn: int) -> np.ndarray:
    if turn > 4:
        array = array.swapaxes(0, 1)
    return array[:: -1 if turn in _FLIPPED else 1, :: -1 if turn in _MIRRORED else 1].copy()
