"""What a file's format did to its picture, and how to do the same to another picture."""

import bisect
import io
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

Kind = Literal["lossless", "jpeg", "palette", "lossy"]
Table = tuple[int, ...]

_CHROMA_CELLS = (1, 1), (2, 1), (2, 2)  # By Pillow's number for a subsampling.
_LONGEST_JPEG = 65500
_TINY_BYTES = 2000
_FINEST: Table = (1,) * 64


class Coding(NamedTuple):
    """How a file is coded. "lossy" is WebP, AVIF, HEIC and any JPEG whose loss cannot be repeated here.

    For "jpeg", `luma` and `chroma` are the quantisation tables, row by row, and `subsampling` is Pillow's number.
    """

    kind: Kind
    luma: Table = _FINEST
    chroma: Table = _FINEST
    subsampling: int = 0

    @property
    def chroma_cell(self) -> tuple[int, int]:
        """The width and height of the pixels that share one chroma sample."""
        return _CHROMA_CELLS[self.subsampling]

    @property
    def step(self) -> float:
        """The mean quantisation step of luma."""
        return sum(self.luma) / 64

    def applied(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 (height, width, 3 or 4) pixels as they would come back from a file of this coding."""
        if self.kind == "palette" and pixels.shape[2] == 3:
            # The picture gets a palette of its own. The file's palette would hide a difference in colour.
            return np.asarray(Image.fromarray(pixels).quantize().convert("RGB"))
        if self.kind != "jpeg" or pixels.shape[2] == 4:
            return pixels
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", qtables=[self.luma, self.chroma], subsampling=self.subsampling)
        return simplejpeg.decode_jpeg(file.getvalue())


def coded_bytes(data: bytes) -> bytes:
    """The coded picture in a lossy WebP file, without its metadata. Any other file is given whole."""
    at = 12 if data.startswith(b"RIFF") else len(data)
    while at < len(data):
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        if data.startswith(b"VP8 ", at):
            return data[at + 8 : at + 8 + size]
        at += 8 + size + size % 2
    return data


def is_webp_of(data: bytes, pixels: np.ndarray) -> bool:
    """Whether libwebp, with its usual settings and some quality, makes this very file of these pixels."""

    @cache
    def coded(quality: int) -> bytes:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "WEBP", quality=quality)
        return coded_bytes(file.getvalue())

    wanted = coded_bytes(data)
    found = bisect.bisect_left(range(100), len(wanted), key=lambda quality: len(coded(quality)))
    # A higher quality may take fewer bytes, most of all in a tiny file.
    nearest = sorted(range(101), key=lambda quality: abs(quality - found))[: 31 if len(wanted) < _TINY_BYTES else 7]
    return any(coded(quality) == wanted for quality in nearest)


def coding_of(image: Image.Image, data: bytes) -> Coding:
    """The coding of an opened file."""
    if tables := getattr(image, "quantization", None):
        # A component is (id, horizontal sampling, vertical sampling, table).
        luma, *others = image.layer  # type: ignore[attr-defined]
        cell = luma[1:3] if others else (1, 1)
        usual = cell in _CHROMA_CELLS and all(component[1:3] == (1, 1) for component in others)
        if image.mode == "CMYK" or not usual or max(image.size) > _LONGEST_JPEG:
            return Coding("lossy")
        used = (tuple(tables.get(component[3], _FINEST)) for component in (luma, (others or [luma])[0]))
        return Coding("jpeg", next(used), next(used), _CHROMA_CELLS.index(cell))
    if image.mode == "P":
        return Coding("palette")
    if image.format == "WEBP":
        return Coding("lossless" if b"VP8L" in data and b"VP8 " not in data else "lossy")
    lossy = image.format in ("AVIF", "HEIF") or "jpeg" in str(image.info.get("compression"))
    return Coding("lossy" if lossy else "lossless")
