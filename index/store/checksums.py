"""Checksums of whole files, and JSON that carries its own."""

import json
from typing import Any, NamedTuple

import xxhash

from regionmatch.index.errors import DamageError

REPAIR = "run `regionmatch verify --repair`, then index again"


def checksum(data: Any) -> str:
    """The XXH3 hash of a buffer: 64 bits, in hex."""
    return xxhash.xxh3_64_hexdigest(data)


def damage(name: str, fault: str) -> DamageError:
    error = DamageError(f"the store's file {name} {fault}; {REPAIR}")
    error.file, error.fault = name, fault
    return error


class File(NamedTuple):
    """An immutable file of a store, as a manifest names it."""

    name: str
    size: int
    checksum: str

    @classmethod
    def of(cls, name: str, data: bytes) -> "File":
        return cls(name, len(data), checksum(data))

    def check(self, data: Any) -> None:
        if checksum(data) != self.checksum:
            raise damage(self.name, "has a wrong checksum")


class PackedFile(File):
    """A file that lies uncompressed in the zip file `pack`, from the byte `start`."""

    pack: File
    start: int

    @classmethod
    def within(cls, pack: File, name: str, size: int, checksum: str, start: int) -> "PackedFile":
        member = cls(f"{pack.name}/{name}", size, checksum)
        member.pack, member.start = pack, start
        return member


def seal(fields: dict[str, Any]) -> bytes:
    """A JSON object whose last field is the checksum of all the bytes before it."""
    head = json.dumps(fields, separators=(",", ":")).encode()[:-1]
    return head + _tail(head)


def is_sealed(data: bytes) -> bool:
    head = data[: -len(_tail(b""))]
    return bool(head) and data[len(head) :] == _tail(head)


def unseal(name: str, data: bytes) -> dict[str, Any]:
    """The fields of a sealed file."""
    if not is_sealed(data):
        raise damage(name, "has a wrong checksum")
    return json.loads(data[: -len(_tail(b""))] + b"}")


def _tail(head: bytes) -> bytes:
    return f',"checksum":"{checksum(head)}"}}\n'.encode()
