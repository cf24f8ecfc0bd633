"""Zip archives. `zipfile` lists one; after that a member is read from its position, size and stamp alone.

A member's position is that of its own header. Its stamp holds its CRC-32 in the upper half and its packed size in the
lower, since a zip that was written as a stream has neither in that header.
"""

import calendar
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import BinaryIO

from regionmatch.index.sources.tar import Members, tidy_name

_HEADER = struct.Struct("<4s2xHHHH12xHH")  # Signature, flags, method, time, date, and the lengths of name and extra.
_SIGNATURE = b"PK\x03\x04"
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNIX_TIME, _UNICODE_NAME = 0x5455, 0x7075
_LIKELY_HEADER = 512
_DAMAGED = "it is damaged in the archive, or the archive changed after it was listed"


def _extras(extra: bytes) -> Iterator[tuple[int, bytes]]:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        yield kind, extra[4 : 4 + length]
        extra = extra[4 + length :]


def _name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without saying so. Only a name that is not valid UTF-8 is taken for CP437."""
    name = member.orig_filename
    if not member.flag_bits & _UTF8:
        raw = name.encode("cp437")
        stated = dict(_extras(member.extra)).get(_UNICODE_NAME, b"")
        with suppress(UnicodeDecodeError):
            name = (stated[5:] if stated[1:5] == struct.pack("<I", zlib.crc32(raw)) and stated[5:] else raw).decode()
    return name.replace("\\", "/")


def _time(moment: tuple[int, ...], extra: bytes) -> int:
    """Seconds since 1970, or 0. A zip's own dates have no time zone, and are taken for UTC."""
    if len(exact := dict(_extras(extra)).get(_UNIX_TIME, b"")) >= 5 and exact[0] & 1:
        return int.from_bytes(exact[1:5], "little")
    return calendar.timegm(moment) if 1 <= moment[1] <= 12 else 0


def stated_time(header: bytes) -> int:
    """The modification time in a member's header, in seconds since 1970, or 0."""
    if len(header) < _HEADER.size:
        return 0
    *_, time, date, name, extra = _HEADER.unpack_from(header)
    moment = 1980 + (date >> 9), date >> 5 & 15, date & 31, time >> 11, time >> 5 & 63, (time & 31) * 2
    return _time(moment, header[_HEADER.size + name :][:extra])


def read_members(file: BinaryIO) -> Members:
    """Each file's size, position, time and stamp. A repeated name means its last member. Raises `ValueError`."""
    try:
        with zipfile.ZipFile(file) as archive:
            listed = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, struct.error) as error:
        if isinstance(error.__context__, OSError):  # zipfile takes a failed read for damage.
            raise error.__context__ from None
        raise ValueError(str(error).lower()) from error
    # Members that share their bytes would let a small archive unpack to any size.
    spans = sorted((it.header_offset, it.header_offset + _HEADER.size + it.compress_size) for it in listed)
    if any(start < end for (_, end), (start, _) in pairwise([(0, 0), *spans, (file.seek(0, 2), 0)])):
        raise ValueError("its members overlap, or lie outside it")
    found: Members = {}
    for member in listed:
        if not (name := _name(member)).endswith("/") and not stat.S_ISLNK(member.external_attr >> 16):
            stamp = int.from_bytes(struct.pack(">II", member.CRC, min(member.compress_size, 2**32 - 1)), signed=True)
            time = _time(member.date_time, member.extra)
            found[tidy_name(name.encode())] = min(member.file_size, 2**62), member.header_offset, time, stamp
    return found


def likely_span(stamp: int) -> int:
    """How many bytes to fetch for a member. They are too few only if its header is unusually long."""
    return _LIKELY_HEADER + stamp % 2**32


def span(start: memoryview, stamp: int) -> int:
    """The length of a member with its header, given its first bytes. Raises `ValueError` if they are not a header."""
    if len(start) < _HEADER.size or start[:4] != _SIGNATURE:
        raise ValueError(_DAMAGED)
    return _HEADER.size + sum(_HEADER.unpack_from(start)[-2:]) + stamp % 2**32


def unpack(member: memoryview, size: int, stamp: int) -> bytes:
    """A member's bytes, from its header and data. No more than `size` are unpacked. Raises `ValueError`."""
    end = span(member, stamp)
    _, flags, method, *_ = _HEADER.unpack_from(member)
    packed = member[end - stamp % 2**32 : end]
    if flags & _ENCRYPTED:
        raise ValueError("it is encrypted; unpack the archive, or zip it again without a password")
    if method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        name = zipfile.compressor_names.get(method, f"method {method}")  # type: ignore[attr-defined]
        raise ValueError(f"it is compressed with {name}; unpack the archive, or zip it again with deflate")
    try:
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, size + 1) if method else bytes(packed)
    except zlib.error:
        raise ValueError(_DAMAGED) from None
    if len(data) != size or zlib.crc32(data) != (stamp >> 32) % 2**32:
        raise ValueError(_DAMAGED)
    return data
