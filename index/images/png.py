"""Opening a PNG file with all the metadata that matters, and no other."""

import contextlib
import io

from regionmatch.index.images.pillow import Image, PngImagePlugin

_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_WANTED_TEXT = (b"XML:com.adobe.xmp\0", b"Raw profile type exif\0", b"exif\0")  # Each may hold the orientation.
_MOST_METADATA = 16 * 2**20  # A larger text or profile is passed over.


class _Chunks(PngImagePlugin.PngStream):
    """Pillow's reader of chunks, which also keeps `cICP`, and passes over metadata that is too large."""

    def call(self, cid: bytes, pos: int, length: int) -> bytes:
        if cid not in (*_TEXT, b"iCCP", b"cICP"):
            return super().call(cid, pos, length)
        assert self.fp is not None
        start = self.fp.read(min(length, 32))
        wanted = cid == b"iCCP" or start.startswith(_WANTED_TEXT)
        if cid == b"cICP":
            self.im_info["cicp"] = start
        elif wanted and length <= _MOST_METADATA and self.text_memory <= PngImagePlugin.MAX_TEXT_MEMORY:
            self.fp.seek(pos)
            try:
                return super().call(cid, pos, length)
            except ValueError:
                self.text_memory += _MOST_METADATA
        self.fp.seek(pos)
        return self.fp.read(length)


vars(PngImagePlugin).update(PngStream=_Chunks, MAX_TEXT_CHUNK=_MOST_METADATA)


def open_png(data: bytes) -> Image.Image:
    """Also reads the EXIF and text that follow the pixels, which Pillow finds only by decoding them."""
    file = io.BytesIO(data)
    image = PngImagePlugin.PngImageFile(file)
    assert image.png is not None
    at = image.tile[0][2] - 8 if image.tile else len(data)
    with contextlib.suppress(Exception):
        while (kind := data[at + 4 : at + 8]).isalpha() and kind not in (b"IEND", b"fcTL"):
            length = int.from_bytes(data[at : at + 4])
            if kind == b"eXIf" or kind in _TEXT:
                image.png.call(kind, file.seek(at + 8), length)
            at += length + 12
    return image
