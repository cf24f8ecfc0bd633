"""Finding a store, making one, and reading and publishing its versions."""

import json
import os
import re
import secrets
from contextlib import suppress

from regionmatch.index.errors import DamageError, Keyword, StoreError
from regionmatch.index.sources import MARKER, is_s3, normalise
from regionmatch.index.store.backends import TEMPORARY, open_files
from regionmatch.index.store.checksums import checksum
from regionmatch.index.store.manifest import FORMAT, ExpiredError, Manifest, require_format, stated_format

Location = str | os.PathLike[str]

_MANIFEST = re.compile(r"(?:manifests/)?(\d{8})\.json")

_HINT = "recent.txt"
"""The number and the checksum of a writer's recent manifest. It spares readers a listing of thousands of them."""
_HINT_EVERY = 16  # versions


def manifest_name(version: int) -> str:
    return f"manifests/{version:08d}.json"


def version_of(name: str) -> int:
    """The version that a file's name stands for, or 0."""
    return int(match[1]) if (match := _MANIFEST.fullmatch(name)) else 0


def _highest(names: list[str]) -> int:
    return max(map(version_of, names), default=0)


class Store:
    """A folder or S3 prefix that is a store, or may become one. Naming it touches nothing."""

    def __init__(self, location: Location) -> None:
        self.location = normalise(location)
        self.named = self.location if is_s3(self.location) else os.path.abspath(os.path.expanduser(location))
        """The location with its links kept, so that a follower can resolve them again."""
        self.files = open_files(self.location)
        self._listed = 0

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Store, (self.location,)

    def exists(self) -> bool:
        """True for a store, and False for nothing or an empty folder. Raises for anything else, or a later format."""
        if os.path.isfile(self.location):
            raise StoreError(
                f"{self.location} is a file, not a store; give ", Keyword("store"), " a store or a new folder"
            )
        names = self.files.names("")
        if MARKER in names:
            require_format(stated_format(self.files.read(MARKER)))
            return True
        if "manifests" in names and "shards" in names and self.version():  # Copied without its marker.
            return True
        if any(not name.startswith(TEMPORARY) and name not in (".DS_Store", "lost+found") for name in names):
            raise StoreError(
                f"{self.location} holds something other than a store; give ",
                Keyword("store"),
                " a store or a new folder",
            )
        return False

    def require(self) -> "Store":
        if not self.exists():
            raise StoreError(f"there is no store at {self.location}; make one with `regionmatch index`")
        return self

    def prepare(self) -> None:
        """Make the store if there is none, and test that it refuses to create a file twice. Publishing needs that."""
        first, second = (json.dumps({"format": FORMAT, "id": secrets.token_hex(8)}).encode() for _ in range(2))
        self.files.create(MARKER, first)
        if self.files.create(MARKER, second):
            raise StoreError(f"{self.location} ignores conditional writes, so runs could overwrite each other")

    def identity(self) -> bytes:
        """Bytes that differ between this store and a new one in the same place, whose versions start from 1 again."""
        try:
            return self.files.read(MARKER)
        except StoreError:
            return b""

    def version(self) -> int:
        """The newest version's number, or 0 before the first."""
        version = self._newest_from(self._listed) if self._listed else self._newest_by_hint()
        version = version or _highest(self.files.names("manifests"))
        if is_s3(self.location):  # There any start will do. On disk it must be one after which no number is missing.
            self._listed = version
        return version

    def _newest_from(self, start: int) -> int:
        return _highest(self.files.series(manifest_name, start))

    def _newest_by_hint(self) -> int:
        """The newest version, or 0 if the hint is of no use.

        Sweeps delete writers' manifests in order, so while the hinted one exists, all the later ones do. But a late
        writer may take a number that a sweep has freed, so the checksum must show that it is still the same manifest.
        """
        with suppress(StoreError, ValueError):
            start, expected = self.files.read(_HINT).decode().split()
            newest = self._newest_from(int(start))
            if is_s3(self.location) or checksum(self.files.read(manifest_name(int(start)))) == expected:
                return newest
        return 0

    def manifest(self, version: int) -> Manifest:
        name = manifest_name(version)
        return Manifest.load(name, self.files.read(name))

    def newest(self) -> Manifest | None:
        """The newest version, or None before the first."""
        version = self.version()
        while version:
            try:
                return self.manifest(version)
            except StoreError:
                seen, version = version, self.version()
                if version == seen:  # If not, the version expired as we read it, so try the newer one.
                    raise
        return None

    def latest(self) -> Manifest:
        """The newest version of a store that must have one."""
        if manifest := self.require().newest():
            return manifest
        raise StoreError(f"the store at {self.location} has no finished run yet; run `regionmatch index`")

    def has_job_after(self, version: int) -> bool:
        """Whether a job has published since a version. If not, the newest one differs from it only in its uploads."""
        if self.version() == version:
            return False
        return not ((newest := self.newest()) and newest.last_job <= version <= newest.version)

    def publish(self, manifest: Manifest) -> bool:
        """Make a version visible. False means that another run took its number first."""
        version, data = manifest.version, manifest.dump()
        if not self.files.create(manifest_name(version), data):
            return False
        if (newest := self.version()) > version and not self._is_continued(manifest):
            return False
        if newest < version:  # A repair has passed over a missing manifest, and the hint lies before that gap.
            self.files.delete([_HINT])
        elif manifest.since_job and manifest.since_job % _HINT_EVERY == 0:
            with suppress(StoreError):
                self.files.replace(_HINT, f"{version} {checksum(data)}\n".encode())
        return True

    def _is_continued(self, manifest: Manifest) -> bool:
        """Whether the next version was made from this one. If not, its number was free only because of a sweep."""
        with suppress(DamageError, ExpiredError):
            return self.manifest(manifest.version + 1).parent == manifest.run
        return False
