"""Small JPEG files without metadata, as web shops and data sets hold. They are decoded without Pillow, which would take
half as long to read the header as the pixels take.
"""

import struct

from regionmatch.index.images.geometry import Size
from regionmatch.index.images.limits import MAX_BYTES

_MOST_PIXELS = 2**20
_MOST_SEGMENTS = 16
_FRAME, _SCAN = 0xFFC0, 0xFFDA
_IGNORED = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE}  # Huffman and quantisation tables, the restart interval, and comments
_JFIF = b"\xff\xe0\0\x10JFIF\0"
_segment, _frame = struct.Struct(">HHB").unpack_from, struct.Struct(">BHHB").unpack_from


def plain_size(data: bytes) -> Size | None:
    """The size of a small baseline JPEG of one scan, if it says nothing of its colours, orientation or date."""
    if not data.startswith(b"\xff\xd8") or len(data) > MAX_BYTES:
        return None
    at, frame = 20 if data.startswith(_JFIF, 2) else 2, None
    for _ in range(_MOST_SEGMENTS):
        if at + 10 > len(data):
            break
        marker, length, scanned = _segment(data, at)
        if marker == _SCAN and frame:
            bits, height, width, channels = frame
            usual = bits == 8 and channels in (1, 3) and scanned == channels
            return (width, height) if usual and 0 < width * height <= _MOST_PIXELS else None
        if marker == _FRAME and not frame:
            frame = _frame(data, at + 4)
        elif marker not in _IGNORED:
            break
        at += 2 + length
    return None
