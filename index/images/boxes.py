"""The boxes of an AVIF or HEIC file (ISO/IEC 14496-12 and 23008-12)."""

import struct
from collections.abc import Iterator


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Each box's type and body. Raises `EOFError` at a box that is cut off."""
    at = 0
    while at + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        head = 16 if size == 1 else 8
        size = int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size or len(data) - at
        if size < head or not kind.isalnum():  # Some makers add a trailer that is no box.
            return
        if at + size > len(data):
            raise EOFError
        yield kind, data[at + head : at + size]
        at += size


def is_whole(data: bytes) -> bool:
    """Whether the file holds all of its last box."""
    try:
        for _ in _boxes(memoryview(data)):
            pass
    except EOFError:
        return False
    return True


def _find(data: memoryview, kind: bytes) -> memoryview:
    return next((body for found, body in _boxes(data) if found == kind), memoryview(b""))


def _associations(ipma: memoryview) -> Iterator[tuple[int, int]]:
    """Pairs of an item and the number of one of its properties, counted from 1."""
    item_bytes, number_bytes = 4 if ipma[0] else 2, 2 if ipma[3] & 1 else 1
    at = 8
    while at < len(ipma):
        item, count = int.from_bytes(ipma[at : at + item_bytes]), ipma[at + item_bytes]
        at += item_bytes + 1
        for _ in range(count):  # The top bit of a number marks the property as essential.
            yield item, int.from_bytes(ipma[at : at + number_bytes]) % 2 ** (8 * number_bytes - 1)
            at += number_bytes


def nclx_codes(data: bytes) -> tuple[int, int] | None:
    """The codes of the main picture's primaries and transfer. Gain maps and previews have codes of their own."""
    try:
        meta = _find(memoryview(data), b"meta")[4:]
        main, properties = int.from_bytes(_find(meta, b"pitm")[4:]), _find(meta, b"iprp")
        listed = dict(enumerate(_boxes(_find(properties, b"ipco")), 1))
        for item, number in _associations(_find(properties, b"ipma")):
            if item == main and number and listed[number][0] == b"colr" and listed[number][1][:4] == b"nclx":
                return struct.unpack_from(">2H", listed[number][1], 4)
    except (EOFError, LookupError, struct.error):
        pass
    return None
