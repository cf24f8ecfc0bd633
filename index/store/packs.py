"""Packs: shards that are one uncompressed zip file each. Writing a shard's files one by one takes ten times as long."""

import io
import re
import secrets
import struct
import zipfile
from dataclasses import replace

from regionmatch.index.profiles import Profile
from regionmatch.index.store.backends import Files
from regionmatch.index.store.checksums import checksum
from regionmatch.index.store.manifest import ShardEntry
from regionmatch.index.store.rows import Rows
from regionmatch.index.store.writer import shard_files

_ALIGNMENT = 16
_HEADER_BYTES = 30  # of a member, before its name and its extra field
_PADDING = 0xD935  # the extra field with which Android's zipalign pads


def name_for_version(version: int) -> str:
    """A new name for a pack that only this version can bring into the store. Such a pack needs no lease."""
    return f"{version:08d}_{secrets.token_hex(6)}"


def version_named(name: str) -> int:
    """The version in a `name_for_version`, with or without an extension. 0 for any other name."""
    return int(named[1]) if (named := re.fullmatch(r"(\d{8})_[0-9a-f]{12}(\.zip)?", name)) else 0


def _zipped(contents: dict[str, bytes]) -> tuple[bytes, dict[str, int]]:
    """A zip file, and where each member's bytes start. They are aligned, so that they can be read in place."""
    buffer, starts = io.BytesIO(), {}
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in contents.items():
            start = buffer.tell() + _HEADER_BYTES + len(name.encode()) + 4
            member, padding = zipfile.ZipInfo(name), -start % _ALIGNMENT
            member.extra = struct.pack(f"<HH{padding}x", _PADDING, padding)
            archive.writestr(member, data)
            starts[name] = buffer.tell() - len(data)
    return buffer.getvalue(), starts


def write_pack(files: Files, name: str, profile: Profile, rows: Rows) -> ShardEntry:
    """Write one or more images as a new pack."""
    entry, contents = shard_files(name, profile, rows)
    data, starts = _zipped(contents)
    sums = {file: [*sums, starts[file]] for file, sums in entry.sums.items() if not file.endswith("zarr.json")}
    entry = replace(entry, sums=sums, pack=[len(data), checksum(data)])
    files.write({entry.folder: data})
    return entry
