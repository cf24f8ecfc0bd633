"""A manifest: everything that one version of a store consists of."""

from __future__ import annotations

import base64
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.redaction import redact
from regionmatch.index.store.checksums import File, PackedFile, damage, is_sealed, seal, unseal
from regionmatch.index.store.derived import PrefilterEntry

FORMAT = 2
"""The format that this release writes. It reads every earlier one as it is, and refuses a later one."""


class ExpiredError(StoreError):
    """A version that was replaced, and whose files may have been deleted since."""


class NewerFormatError(StoreError):
    """A file that a later release wrote."""


def require_format(number: int) -> None:
    if number > FORMAT:
        raise NewerFormatError(f"the store has format {number}, and this regionmatch reads up to {FORMAT}; upgrade it")


def stated_format(data: bytes) -> int:
    """The format that a marker or a manifest states, or 0. The file need not be valid JSON."""
    return int(stated[1]) if (stated := re.search(rb'"format"\s*:\s*(\d{1,9})', data)) else 0


class SourceEntry(NamedTuple):
    """A source as the last run saw it: its kind, and the mount points at or inside it."""

    kind: str
    mounts: list[str]


class FailureEntry(NamedTuple):
    """An image that could not be indexed.

    decoders: the versions of the decoders that refused it, or "" if the fault may pass, as a read error may.
    changed:  the file's change time. With `size` and `stamp`, it tells whether the file is still the one that failed.
    """

    key: str
    reason: str
    source: str
    size: int
    stamp: int
    decoders: str
    changed: int = 0


def _failure(key: str, size: int, **fields: Any) -> FailureEntry:
    """Format 1 could keep a list's signed URL as the key of a file that was not found, and that must not be shown."""
    return FailureEntry(redact(key) if size < 0 else key, size=size, **fields)


def _bits(bitmap: str) -> bytes:
    return zlib.decompress(base64.b64decode(bitmap))


@lru_cache(maxsize=4096)  # A count for each shard of tens of millions of images.
def _bits_set(bitmap: str) -> int:
    return int.from_bytes(_bits(bitmap)).bit_count()


@dataclass(frozen=True)
class ShardEntry:
    """A finished shard.

    prefix:  what all its keys begin with; its arrays hold the rest.
    sources: the sources that its rows refer to by number.
    sums:    the size and checksum of each file in its folder.
    removed: a compressed bitmap of the rows that no longer count, or "".
    columns: the dtype and the shape of each column that it holds. Shards of format 1 do not say.
    pack:    the size and checksum of its zip file, if it is one. `sums` then has only the arrays, each with its offset.
    """

    name: str
    rows: int
    prefix: str
    sources: list[str]
    sums: dict[str, list[Any]]
    removed: str = ""
    columns: dict[str, list[Any]] = field(default_factory=dict)
    pack: list[Any] = field(default_factory=list)

    @property
    def folder(self) -> str:
        return f"packs/{self.name}.zip" if self.pack else f"shards/{self.name}"

    def file(self, name: str) -> File:
        if self.pack:
            return PackedFile.within(File(self.folder, *self.pack), name, *self.sums[name])
        return File(f"{self.folder}/{name}", *self.sums[name])

    def files(self) -> list[File]:
        return [File(self.folder, *self.pack)] if self.pack else [self.file(name) for name in self.sums]

    def live(self) -> np.ndarray:
        """(rows,) bool: the rows that count."""
        if not self.removed:
            return np.ones(self.rows, bool)
        return np.unpackbits(np.frombuffer(_bits(self.removed), np.uint8), count=self.rows) == 0

    @property
    def images(self) -> int:
        return self.rows - _bits_set(self.removed) if self.removed else self.rows

    def without(self, rows: np.ndarray) -> ShardEntry:
        removed = ~self.live()
        removed[rows] = True
        return replace(self, removed=base64.b64encode(zlib.compress(np.packbits(removed).tobytes())).decode())


@dataclass(frozen=True)
class Manifest:
    """One version. Rows are numbered across its shards, in order. A removed row keeps its number.

    run:       what published it. No two versions have the same.
    parent:    the `run` of the version that it was made from.
    since_job: how many versions in a row, up to this one, were made by writers or by their tidying.
    streak:    how many in a row were made by writers alone.
    """

    profile: dict[str, Any]
    version: int = 0
    run: str = ""
    sources: dict[str, SourceEntry] = field(default_factory=dict)
    shards: list[ShardEntry] = field(default_factory=list)
    failures: list[FailureEntry] = field(default_factory=list)
    prefilter: PrefilterEntry | None = None
    format: int = FORMAT
    parent: str = ""
    since_job: int = 0
    streak: int = 0

    @property
    def images(self) -> int:
        return sum(shard.images for shard in self.shards)

    @property
    def last_job(self) -> int:
        """The newest version, up to this one, that a job made. The later ones differ from it only in their uploads."""
        return self.version - self.since_job

    @property
    def uncovered(self) -> int:
        """How many images are in none of the prefilter's files."""
        covered = {name for part in self.prefilter.parts for name in part.shards} if self.prefilter else set()
        return sum(shard.images for shard in self.shards if shard.name not in covered)

    def next(self, run: str, since_job: int = 0, streak: int = 0) -> Manifest:
        """This draft as the next version, in this release's format."""
        return replace(
            self, version=self.version + 1, format=FORMAT, run=run, parent=self.run, since_job=since_job, streak=streak
        )

    def extended(self, shards: list[ShardEntry], added: int) -> Manifest:
        """This manifest with more shards, in which `added` images are new."""
        prefilter = self.prefilter and replace(self.prefilter, added=self.prefilter.added + added)
        return replace(self, shards=self.shards + shards, prefilter=prefilter)

    def starts(self) -> np.ndarray:
        """(shards + 1,): each shard's first row, and then the number of rows."""
        return np.cumsum([0, *(shard.rows for shard in self.shards)])

    def files(self) -> Iterator[File]:
        for shard in self.shards:
            yield from shard.files()
        if self.prefilter:
            yield from self.prefilter.files()

    def without(self, rows: np.ndarray) -> Manifest:
        """This manifest with some rows removed. A shard that has no row left is dropped."""
        rows, starts = np.sort(rows), self.starts()
        cuts = np.searchsorted(rows, starts)
        shards = [
            shard.without(rows[low:high] - start) if high > low else shard
            for shard, start, low, high in zip(self.shards, starts, cuts, cuts[1:], strict=False)
        ]
        return replace(self, shards=[shard for shard in shards if shard.images])

    def only(self, kept: np.ndarray) -> list[ShardEntry]:
        """Every shard, without the rows for which (rows,) bool `kept` is false. One that has no row left stays too."""
        shards = zip(self.shards, np.split(kept, self.starts()[1:]), strict=False)
        return [shard if own.all() else shard.without(np.flatnonzero(~own)) for shard, own in shards]

    def dump(self) -> bytes:
        return seal(
            {"format": self.format}
            | vars(self)
            | {
                "sources": {location: source._asdict() for location, source in self.sources.items()},
                "shards": [vars(shard) for shard in self.shards],
                "failures": [failure._asdict() for failure in self.failures],
                "prefilter": self.prefilter and vars(self.prefilter),
            }
        )

    @classmethod
    def load(cls, name: str, data: bytes) -> Manifest:
        try:
            fields = unseal(name, data)
        except DamageError:
            # A later format may have another kind of checksum. That is no damage, unless only the digit was flipped.
            if (number := stated_format(data)) > FORMAT:
                for known in range(1, FORMAT + 1):
                    if is_sealed(data.replace(b"%d" % number, b"%d" % known, 1)):
                        raise damage(name, f"says format {number}, but has the checksum of format {known}") from None
                require_format(number)
            raise
        require_format(fields["format"])
        if "profile" not in fields:
            raise ExpiredError(f"{name} has expired; open the store again")
        fields["profile"].pop("revision", None)  # Format 1 has one, which was always the same.
        fields["prefilter"] = fields["prefilter"] and PrefilterEntry.load(fields["prefilter"])
        fields["sources"] = {location: SourceEntry(**source) for location, source in fields["sources"].items()}
        fields["shards"] = [ShardEntry(**shard) for shard in fields["shards"]]
        fields["failures"] = [_failure(**failure) for failure in fields["failures"]]
        return cls(**fields)


EXPIRED = seal({"format": 1})
"""What replaces an expired manifest, in every format. It keeps the name taken, so no late run can publish there."""
