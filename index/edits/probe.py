"""A picture that is checked against stored files, one by one."""

import io
import math

import numpy as np
from PIL import Image

from regionmatch.index.copies import Specimen, same_picture
from regionmatch.index.edits.finding import Finding, judge
from regionmatch.index.edits.keypoints import find_keypoints, matched
from regionmatch.index.edits.scene import SIDE, Scene
from regionmatch.index.images import Decodable, decode, require_memory

_COPY_LEVELS = 32  # Copies' miniatures differ by less than this everywhere.
_COPY_BYTES = 12  # About what comparing two files whole holds for each of their pixels.
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def _as_file(image: Decodable) -> bytes:
    """A file's bytes as they are, and pixels as a PNG. Raises `ImageError`."""
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    size, buffer = decode(image, SIDE).size, io.BytesIO()
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (4,):
        image = Image.fromarray(image)
    if isinstance(image, Image.Image) and image.mode in _PNG_MODES:  # It keeps every level of transparency.
        image.save(buffer, "PNG", compress_level=0, exif=image.getexif())
    else:
        picture = decode(image, max(size))
        pixels = picture.pixels if picture.mask.all() else np.dstack([picture.pixels, picture.mask * np.uint8(255)])
        Image.fromarray(pixels).save(buffer, "PNG", compress_level=0)
    return buffer.getvalue()


class Probe:
    """A query's picture, with what every check needs of it. Threads may share it. Making one raises `ImageError`."""

    def __init__(self, image: Decodable) -> None:
        data = _as_file(image)
        self.scene, self._specimen = Scene.of(data), Specimen(data)
        self._keypoints = find_keypoints(self.scene)

    def finding(self, data: bytes) -> Finding | None:
        """How the query differs from a file's picture, and where it lies there. A copy has no changes."""
        stored = Scene.of(data)
        if np.abs(stored.miniature - self.scene.miniature).max() < _COPY_LEVELS:
            both = Specimen(data), self._specimen
            require_memory(sum(len(it.data) + _COPY_BYTES * math.prod(it.size) for it in both))
            if same_picture(*both):
                return Finding([], np.eye(3), 0)
        return judge(stored, self.scene, matched(find_keypoints(stored), self._keypoints))
