"""How much memory decoding a file needs, worked out from its header."""

import math

from regionmatch.index.images.opening import open_image, reasons
from regionmatch.index.images.picture import BOX_GAP, STRIP_PIXELS, Window, jpeg_scale, wanted_size
from regionmatch.index.images.pillow import Image

_BASE = 4 * 2**20
_STRIP_BYTES = 24  # for each pixel of the strip that is being converted
_DECODER_BYTES = {"WEBP": 14, "AVIF": 16, "HEIF": 14, "GIF": 2, "BMP": 0}  # for each pixel, beside Pillow's image


def peak_memory(data: bytes, side: int, window: Window | None = None) -> int:
    """The most bytes that `decode(data, side, window)` holds at once, beside `data`. It errs on the high side."""
    with reasons():
        image = open_image(data)
        wanted = wanted_size(image, window)
        scale = jpeg_scale(wanted, side) if image.format == "JPEG" else 1
        pixels = math.prod(image.size) // scale**2
        loaded = pixels * (1 if image.mode in ("1", "L", "P") and image.format != "JPEG" else 4)
        box = max(1, max(wanted) // scale // (BOX_GAP * side))
        coarse = math.prod(wanted) // (scale * box) ** 2 * (48 if image.has_transparency_data else 12)
        strip = min(pixels, STRIP_PIXELS) * _STRIP_BYTES
        return (
            _BASE
            + loaded
            + _DECODER_BYTES.get(image.format or "", 8) * math.prod(image.size) * (scale == 1)
            + coarse
            + strip
            + _jpeg(image)
        )


def _jpeg(image: Image.Image) -> int:
    return 2 * len(image.getbands()) * math.prod(image.size) if image.info.get("progressive") else 0
