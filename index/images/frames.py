"""Every frame or page of a file, at full size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regionmatch.index.images.colours import to_srgb
from regionmatch.index.images.exif import orientation
from regionmatch.index.images.geometry import upright
from regionmatch.index.images.limits import MAX_SIDE, check_size
from regionmatch.index.images.loading import fast_jpeg, load
from regionmatch.index.images.marks import mark_of
from regionmatch.index.images.memory import opened
from regionmatch.index.images.opening import frame_order
from regionmatch.index.images.pillow import Image


class Frame(NamedTuple):
    """`pixels` is (height, width, 3) uint8, upright sRGB, with a fourth channel of alpha if some pixel is not opaque.

    `milliseconds` is how long an animation shows the frame, and 0 for a still or a page.
    """

    pixels: np.ndarray
    milliseconds: float


def whole_frames(data: bytes) -> Iterator[Frame]:
    """Decode a file's frames in one pass. Raises `ImageError`."""
    with opened(data, MAX_SIDE) as image:
        order = frame_order(image)
        for number in order:
            image.seek(number)
            check_size(image.size)
            pixels = _pixels(image, data)
            yield Frame(pixels, float(image.info.get("duration", 0)) if len(order) > 1 else 0.0)


def _pixels(image: Image.Image, data: bytes) -> np.ndarray:
    mark, alpha = mark_of(image, data), None
    if (pixels := fast_jpeg(image, data, mark)) is None:
        image, convert = load(image, data, mark)
        converted = convert(image)
        if converted.mode == "RGBA":
            converted, alpha = converted.convert("RGB"), np.asarray(converted.getchannel("A"))
        pixels = np.array(converted)
    pixels = to_srgb(pixels, mark.profile)
    if alpha is not None and alpha.min() < 255:
        pixels = np.dstack([pixels, alpha])
    return upright(pixels, orientation(image))
