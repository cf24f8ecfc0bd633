"""Every frame or page of a file, at full size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regionmatch.index.images.colours import converter, to_srgb
from regionmatch.index.images.header import count_frames, orientation
from regionmatch.index.images.opening import check_size, open_image, reasons
from regionmatch.index.images.picture import fast_jpeg, upright
from regionmatch.index.images.pillow import adopted


class Frame(NamedTuple):
    """`pixels` is (height, width, 3) uint8, upright sRGB, with a fourth channel of alpha if some pixel is not opaque.

    `milliseconds` is how long an animation shows the frame, and 0 for a still or a page.
    """

    pixels: np.ndarray
    milliseconds: float


def whole_frames(data: bytes) -> Iterator[Frame]:
    """Decode a file's frames in one pass. Raises `ImageError`."""
    with reasons():
        image = open_image(data)
        count = count_frames(image)
        for number in range(count):
            image.seek(number)
            check_size(image.size)
            pixels = fast_jpeg(data, image.size, 1) if image.format == "JPEG" and image.mode != "CMYK" else None
            alpha = None
            if pixels is None:
                raw_mode = str(tiles[0].args) if (tiles := getattr(image, "tile", None)) else ""
                image.load()
                converted = converter(adopted(image), raw_mode)(adopted(image))
                pixels = np.array(converted)
                if converted.mode == "RGBA":
                    pixels, alpha = pixels[..., :3], pixels[..., 3]
            pixels = to_srgb(pixels, image.info.get("icc_profile"))
            if alpha is not None and alpha.min() < 255:
                pixels = np.dstack([pixels, alpha])
            yield Frame(upright(pixels, orientation(image)), float(image.info.get("duration", 0)) if count > 1 else 0.0)
