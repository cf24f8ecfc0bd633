"""The headers of a tar archive: ustar, GNU and PAX.

Python's `tarfile` does not list archives here, for two reasons. It reports no error for an archive that ends between
two members or has a damaged header. And it is too slow for img2dataset, which writes three headers or more per image.
"""

import io
import os
import posixpath
import tarfile
import zlib
from typing import BinaryIO

BLOCK = 512
MAX_PADDING = 4 * 2**20  # tar pads its end to a whole record, which is 10 KiB unless asked otherwise.
MAX_EXTENSION = 16 * 2**20  # a long name or a PAX header

Members = dict[str, tuple[int, ...]]
"""The size, offset and time of each file in an archive, by its name. The 512 bytes before the offset are a header.

A sparse file is stored without its holes, so its span runs from the end of its first header to the end of its data.
"""

_END = bytes(BLOCK)


def _stated_size(header: bytes) -> int | None:
    """The size in a header, or None if these bytes are not one."""
    try:
        # Adler-32's low half is 1 + the sum of the bytes, modulo 65521. The checksum counts itself as eight spaces.
        total = (zlib.adler32(header) & 0xFFFF) - 1 - sum(header[148:156]) + 256
        if len(header) != BLOCK or (total - int(header[148:156].strip(b" \0"), 8)) % 65521:
            return None
        size = int.from_bytes(header[125:136]) if header[124] == 0x80 else int(header[124:136].strip(b" \0") or b"0", 8)
    except ValueError:
        return None
    return size if 0 <= size < 2**62 else None


def _stated_name(header: bytes) -> bytes:
    prefix = header[345:500].partition(b"\0")[0] if header[257:263] == b"ustar\0" else b""
    return prefix + b"/" + header[:100]


def stated_time(header: bytes) -> int:
    """The modification time in a header, in seconds since 1970, or 0 if it is not a plain number."""
    try:
        return int(header[136:148].strip(b" \0"), 8)
    except ValueError:
        return 0


def announces(header: bytes, name: str, size: int) -> bool:
    """Whether these bytes are the header of a member with that name and size."""
    return _stated_size(header) == size and tidy_name(_stated_name(header)) == name


def read_members(file: BinaryIO) -> Members:
    """An archive's files and hard links. A repeated name means its last member. Raises `ValueError` for damage."""
    found: Members = {}
    extended: dict[bytes, bytes] = {}
    offset, start = 0, BLOCK  # `start` is where the current member's first header ends.
    while (header := file.read(BLOCK)) != _END:
        if (size := _stated_size(header)) is None:
            raise ValueError("it has no end marker" if len(header) < BLOCK else f"no header at byte {offset}")
        kind = header[156:157]
        offset += BLOCK
        if kind in b"xLK":
            if size > MAX_EXTENSION:
                raise ValueError(f"a header of {size} bytes")
            body = file.read(size)
            extended |= _records(body) if kind == b"x" else {b"path" if kind == b"L" else b"linkpath": body}
        elif kind != b"g":
            size = 0 if kind in b"123456" else abs(int(extended.get(b"size", size)))
            name = tidy_name(extended.get(b"GNU.sparse.name") or extended.get(b"path") or _stated_name(header))
            if kind == b"S" or b"GNU.sparse.size" in extended or b"GNU.sparse.major" in extended:
                offset += _rest_of_map(file, header)
                found[name] = offset + size - start, start, stated_time(header)
            elif kind in b"07\0":
                found[name] = size, offset, stated_time(header)
            elif kind == b"1" and (target := found.get(tidy_name(extended.get(b"linkpath") or header[157:257]))):
                found[name] = target
            extended = {}
        offset += size + -size % BLOCK
        if kind not in b"xLK":
            start = offset + BLOCK
        file.seek(offset)
    rest = file.read(MAX_PADDING)
    if len(rest) == MAX_PADDING or rest.strip(b"\0"):
        raise ValueError(f"it goes on after an end marker at byte {offset}")
    return found


def _rest_of_map(file: BinaryIO, header: bytes) -> int:
    """Read the blocks in which an old GNU header's map of holes goes on, and return their length."""
    length, more = 0, header[156:157] == b"S" and any(header[482:483])
    while more:
        length, more = length + BLOCK, any(file.read(BLOCK)[504:505])
    return length


def is_sparse(header: bytes) -> bool:
    """Whether the header before a member's offset is that of a sparse file. Any other member has its own there."""
    return header[156:157] in (b"S", b"x", b"L")


def expand(span: bytes, limit: int) -> tuple[str, bytes | None]:
    """A sparse member's name and bytes, from its headers and data. The bytes are None if they would pass `limit`.

    Raises `ValueError` if the span is not a whole member.
    """
    try:
        with tarfile.open(fileobj=io.BytesIO(span), mode="r:") as archive:
            member = archive.next()
            if member is None or not member.issparse() or (file := archive.extractfile(member)) is None:
                raise ValueError("not a sparse file")
            name = tidy_name(os.fsencode(member.pax_headers.get("GNU.sparse.name", member.name)))
            return name, file.read() if member.size <= limit else None
    except (tarfile.TarError, LookupError, OverflowError) as error:
        raise ValueError(str(error)) from error


def _records(body: bytes) -> dict[bytes, bytes]:
    """A PAX header's lines, each of which is "LENGTH name=value"."""
    records, start = {}, 0
    while body[start : start + 1].isdigit():
        space = body.index(b" ", start)
        end = max(start + int(body[start:space]), space + 1)
        name, _, records[name] = body[space + 1 : end - 1].partition(b"=")
        start = end
    return records


def tidy_name(field: bytes) -> str:
    """A member's name without the `./`, `/` and `..` that would lead its key out of the archive."""
    return posixpath.normpath("/" + os.fsdecode(field.partition(b"\0")[0]).lstrip("/"))[1:]
