"""How large an image may be. The limits let a 200-megapixel photo in."""

from regionmatch.index.errors import ImageError

MAX_PIXELS = 256_000_000
MAX_SIDE = 1_000_000
MAX_BYTES = 2**30


class TooLargeError(ImageError):
    """An image that is past one of the limits."""


class OutOfMemoryError(ImageError, MemoryError):
    """An image that there was not enough memory to decode. The file may be sound, so trying again can help."""


def check_size(size: tuple[int, int]) -> None:
    width, height = size
    if width * height > MAX_PIXELS:
        raise TooLargeError(f"{width} × {height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels")
    if max(size) > MAX_SIDE:
        raise TooLargeError(f"{width} × {height} pixels is past the limit of {MAX_SIDE:,} on a side")
    if not width or not height:
        raise ImageError("the image has no pixels")
