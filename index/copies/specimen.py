"""A file that is open for comparing."""

import contextlib
import re
from collections.abc import Iterator
from functools import cached_property
from typing import cast

import cv2
import numpy as np
from PIL import ImageSequence

from regionmatch.index.copies.coding import coding_of
from regionmatch.index.errors import ImageError
from regionmatch.index.images import (
    Frame,
    Header,
    Image,
    open_image,
    orientation,
    read_header,
    reasons,
    upright,
    whole_frames,
)

_EXIF_DIRECTORIES = 0x8769, 0x8825  # The camera's settings, and the place.
_METADATA = ("xmp", "icc_profile", "photoshop", "comment")
_TIFF_METADATA = {269, 270, 271, 272, 285, 305, 306, 315, 700}
_TIFF_PRIVATE = 32768  # Tags from here on hold EXIF, profiles, map coordinates, layers and the like.
_PNG_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"eXIf")
_BITS_PER_SAMPLE = 258
_DEEP_BOX = re.compile(rb"pixi\0{4}[\x01-\x04][\x09-\x10]")  # In AVIF and HEIC: channels, then the first one's bits.
_BOXES_BYTES = 1 << 16


class Specimen:
    """An image file's bytes, with what its header says. It keeps its first frame once that is decoded.

    size:     the upright width and height.
    turn:     the EXIF orientation.
    frames:   how many frames or pages it has.
    views:    the bytes of a JPEG's other views, such as the second half of a stereo pair.
    profile:  its ICC profile, if it holds opaque 8-bit RGB.
    metadata: how many fields of metadata it has.

    Opening, and reading any pixels, raise `ImageError`.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data
        with reasons():
            image = open_image(data)
            self.views = _other_views(image, data)
            self.format, self.size = image.format, cast(Header, read_header(data, len(data)))[:2]
            self.turn, self.coding = orientation(image), coding_of(image, data)
            self.metadata = _count_metadata(image, data)
            plain = image.mode == "RGB" and not image.has_transparency_data
            profile = image.info.get("icc_profile") if plain else None
            self.frames = int(getattr(image, "n_frames", 1))  # The header takes damaged frames for none.
            self._has_deep_format = _is_deep(image, data)
            self.profile = None if self._has_deep_format else profile

    @cached_property
    def deep(self) -> bool:
        """Whether a sample has more than 8 bits. Widening 8 bits to 16 repeats each byte, and does not count."""
        if self._has_deep_format and self.format in ("PNG", "TIFF"):
            with contextlib.suppress(ImageError):
                return any(page.dtype != np.uint16 or (page % 257).any() for page in self.samples())
        return self._has_deep_format

    def _decoded(self) -> Iterator[Frame]:
        for pixels, milliseconds in whole_frames(self.data):
            yield Frame(pixels * (pixels[..., 3:] > 0) if pixels.shape[2] == 4 else pixels, milliseconds)

    @cached_property
    def _still(self) -> Frame:
        return next(self._decoded())

    def all_frames(self) -> Iterator[Frame]:
        """Every frame or page, upright, at full size, in 8-bit sRGB. Wholly transparent pixels are black."""
        return iter([self._still]) if self.frames == 1 else self._decoded()

    @cached_property
    def unconverted(self) -> Frame:
        """The first frame of a file with a `profile`, upright, in its own colour space."""
        with reasons():
            image = open_image(self.data)
            return Frame(upright(np.asarray(image), orientation(image)), 0)

    def samples(self) -> list[np.ndarray]:
        """Every frame or page, with all its bits."""
        with contextlib.suppress(cv2.error):
            read, pages = cv2.imdecodemulti(np.frombuffer(self.data, np.uint8), cv2.IMREAD_UNCHANGED)
            if read and len(pages) == self.frames:
                return list(pages)
        raise ImageError("its samples cannot be read at their full depth")


def _is_deep(image: Image.Image, data: bytes) -> bool:
    if image.format == "PNG":
        return data[24] > 8  # The bit depth, in the first chunk.
    if image.format == "TIFF":
        pages = ImageSequence.Iterator(image)
        return any(np.max(page.tag_v2.get(_BITS_PER_SAMPLE, 1)) > 8 for page in pages)  # type: ignore[attr-defined]
    return image.format in ("AVIF", "HEIF") and bool(_DEEP_BOX.search(data, 0, _BOXES_BYTES))


def _count_metadata(image: Image.Image, data: bytes) -> int:
    """EXIF tags and PNG texts count one by one. Whatever follows a JPEG's end, such as a short video, counts as one."""
    if image.format == "TIFF":
        return sum(tag in _TIFF_METADATA or tag >= _TIFF_PRIVATE for tag in image.tag_v2)  # type: ignore[attr-defined]
    count = sum(bool(image.info.get(name)) for name in _METADATA)
    if image.format == "PNG":
        count += sum(kind in _PNG_METADATA for kind in _png_chunks(data))
    if image.format == "JPEG":
        count += not data.endswith(b"\xff\xd9")
    if block := image.info.get("exif"):
        with contextlib.suppress(Exception):  # Damaged EXIF does not spoil a picture.
            exif = Image.Exif()
            exif.load(block)
            count += len(exif)
            count += sum(len(exif.get_ifd(directory)) for directory in _EXIF_DIRECTORIES)
    return count


def _png_chunks(data: bytes) -> Iterator[bytes]:
    """Each chunk's kind. Pillow reads those that follow the pixels only when it decodes."""
    at = 8
    while at < len(data):
        yield data[at + 4 : at + 8]
        at += 12 + int.from_bytes(data[at : at + 4])


def _other_views(image: Image.Image, data: bytes) -> bytes:
    """What follows the main picture of a freshly opened MPO file, unless that is only previews and gain maps."""
    if "mp" in image.info and (file := getattr(image, "fp", None)):
        for start in re.compile(rb"\xff\xd8\xff").finditer(data, file.tell()):
            with contextlib.suppress(ImageError):
                if open_image(data[start.start() :]).size == image.size:
                    return data[start.start() :]
    return b""
