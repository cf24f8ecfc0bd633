"""How much memory decoding a file needs, and telling a lack of it from damage."""

import contextlib
import math
import traceback
from collections.abc import Iterator

import numpy as np

from regionmatch.index.errors import ImageError
from regionmatch.index.images.allowance import is_limited, require_memory
from regionmatch.index.images.exif import orientation
from regionmatch.index.images.geometry import STRIP_PIXELS, Size, Window, box_size, fit, jpeg_scale, window_size
from regionmatch.index.images.limits import MAX_PIXELS, OutOfMemoryError
from regionmatch.index.images.marks import mark_of
from regionmatch.index.images.opening import NO_MEMORY, DecoderError, format_of, open_image, reasons
from regionmatch.index.images.pillow import Image, TiffImagePlugin
from regionmatch.index.images.tiff import BITS, COMPRESSION, HEIGHT, PHOTOMETRIC, SAMPLES, WIDTH, needs_tifffile

# `python -m benchmarks.memory` compares the figures in this file with real peaks.
_BASE = 2 * 2**20
_CODEC_BYTES = {"WEBP": 14, "AVIF": 13, "HEIF": 12}  # for each pixel, beside Pillow's image
_SPARE = 64 * 2**20  # for the stacks of a decoder's threads, and libraries that it loads
_ROWS_PER_STRIP, _TILE_WIDTH, _TILE_HEIGHT = 278, 322, 323
_YCBCR = 6  # libtiff converts it in a buffer of four bytes a pixel.


def peak_memory(data: bytes, side: int, window: Window | None = None) -> int:
    """The most bytes that `decode(data, side, window)` holds at once, beside `data`. It errs on the high side.

    Only the header is read. Raises `ImageError` if that is damaged or past a limit.
    """
    with reasons():
        return _peak(open_image(data), data, side, window)


def _peak(image: Image.Image, data: bytes, side: int, window: Window | None) -> int:
    wanted = window_size(window, 1 if image.format == "TIFF" else orientation(image), image.size)
    scale = jpeg_scale(wanted, side) if image.format == "JPEG" else 1
    width, height = (-(-length // scale) for length in wanted)
    wide, tall = box_size((width, height), side)
    coarse, final = -(-width // wide) * -(-height // tall), math.prod(fit(wanted, side))
    alpha = image.has_transparency_data or needs_tifffile(image)
    shrinking = 16 * coarse + 48 * final if alpha else 4 * coarse + 20 * final
    strip = min(math.prod(image.size) // scale**2, max(STRIP_PIXELS, width * tall))
    floats = alpha or image.mode[0] in "IF" or mark_of(image, data).space
    return _BASE + _loading(image, data, scale) + strip * (56 if floats else 16) + shrinking


def plain_peak(size: Size, scale: int) -> int:
    """At least `peak_memory`, for a file that has a `plain_size`."""
    return _BASE + 44 * -(-size[0] // scale) * -(-size[1] // scale)


def _loading(image: Image.Image, data: bytes, scale: int) -> int:
    """The bytes of the decoded image and of its decoder."""
    pixels = math.prod(image.size)
    if image.format == "JPEG":
        return 4 * pixels // scale**2 + _jpeg_coefficients(image, data)
    loaded = pixels * (1 if image.mode in ("1", "L", "P") else 2 if image.mode.startswith("I;16") else 4)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return _tiff(image, loaded)
    if image.format in _CODEC_BYTES:
        return (4 + _CODEC_BYTES[image.format] + 3 * image.has_transparency_data) * pixels + 2 * len(data)
    if image.format == "BMP":
        return loaded * (4 if image.info.get("compression") in (1, 2) else 1)  # Run lengths are expanded in a copy.
    layered = image.format == "GIF" or getattr(image, "is_animated", False)  # These keep what lies under a frame.
    return loaded * (3 if layered else 1) + len(data)


def _jpeg_coefficients(image: Image.Image, data: bytes) -> int:
    """A JPEG of several scans is held whole, at two bytes a sample, however small it is decoded."""
    layers, file = vars(image)["layer"], vars(image)["fp"]
    channels_in_first_scan = data[data.rindex(b"\xff\xda", 0, file.tell()) + 4]
    if not image.info.get("progressive") and channels_in_first_scan == len(layers):
        return 0
    samples = [across * down for _, across, down, _ in layers]
    return 2 * (image.width + 32) * (image.height + 32) * sum(samples) // max(samples)


def _tiff(image: TiffImagePlugin.TiffImageFile, loaded: int) -> int:
    tags = image.tag_v2
    width, height = tags[WIDTH], tags[HEIGHT]
    sample_bytes = tags.get(SAMPLES, 1) * -(-max(tags.get(BITS, (1,))) // 8)
    block = tags.get(_TILE_WIDTH, width) * tags.get(_TILE_HEIGHT, min(height, tags.get(_ROWS_PER_STRIP, height)))
    if needs_tifffile(image):
        return int((sample_bytes + 12) * width * height + 3 * sample_bytes * block)
    buffer = 0 if tags.get(COMPRESSION, 1) == 1 else block * (sample_bytes + 4 * (tags.get(PHOTOMETRIC) == _YCBCR))
    return int(loaded + max(buffer, loaded if orientation(image) > 1 else 0))


@contextlib.contextmanager
def opened(data: bytes, side: int | None, window: Window | None = None) -> Iterator[Image.Image]:
    """Open a file for the block to decode at `side`, or only to examine if that is None. Failures become `ImageError`.

    Decoders report a failed allocation as a broken stream, or give no cause. So when one fails, the file counts as
    damaged only if the memory that it needs can be had.
    """
    image = None
    try:
        with reasons():
            image = open_image(data)
            if side and is_limited():
                require_memory(len(data) + _peak(image, data, side, window))
            yield image
    except DecoderError as error:
        if image is not None:
            image.close()
        traceback.clear_frames((error.__cause__ or error).__traceback__)
        try:
            np.empty(_needed(data, side or 1, window) + _SPARE, np.uint8)
        except MemoryError:
            raise OutOfMemoryError(NO_MEMORY) from error
        raise


def _needed(data: bytes, side: int, window: Window | None) -> int:
    """`peak_memory`, or, for a file that cannot be opened, the memory that opening it needs."""
    try:
        return min(peak_memory(data, side, window), 64 * MAX_PIXELS)
    except OutOfMemoryError:
        raise
    except ImageError:
        return 2 * len(data) + (8 * _webp_pixels(data) if format_of(data) == "WEBP" else 0)


def _webp_pixels(data: bytes) -> int:
    """Opening a WebP file allocates two canvases, so its size must be read without opening it."""
    start, bits, mask = {b"VP8X": (24, 24, 2**24 - 1), b"VP8L": (21, 14, 2**14 - 1)}.get(
        data[12:16], (26, 16, 2**14 - 1)
    )
    fields = int.from_bytes(data[start : start + 6], "little")
    return min(((fields & mask) + 1) * ((fields >> bits & mask) + 1), MAX_PIXELS)
