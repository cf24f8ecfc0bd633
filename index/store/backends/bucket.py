"""A store's files under an S3 prefix."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
from obstore.exceptions import AlreadyExistsError, BaseError

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.io import bucket, reason, split
from regionmatch.index.store.backends.files import Listed
from regionmatch.index.store.backends.mirror import mirrored
from regionmatch.index.store.checksums import File, damage


class Bucket:
    """`Files` on an S3 service that honours conditional writes."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._bucket, path = split(location)
        self._prefix = f"{path}/" if path else ""

    @contextmanager
    def _trying(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            # A lost bucket, and many a proxy, answer 404 too. Only the service's own word confirms an absence.
            if verb == "read" and isinstance(error, FileNotFoundError) and "NoSuchKey" in str(error):
                raise damage(name, "is missing") from None
            raise StoreError(f"cannot {verb} {self.location}/{name}: {reason(error)}") from error

    def read(self, name: str) -> bytes:
        with self._trying("read", name):
            return bytes(bucket(self._bucket).get(self._prefix + name).bytes())

    def map(self, wanted: Sequence[File]) -> list[np.ndarray]:
        return mirrored(wanted, self.read)

    def write(self, contents: Mapping[str, bytes]) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.replace, contents, contents.values()))

    def create(self, name: str, data: bytes) -> bool:
        for attempt in range(8):
            with self._trying("write", name), suppress(AlreadyExistsError):
                bucket(self._bucket).put(self._prefix + name, data, mode="create", use_multipart=False)
                return True
            # A refusal may be a 409 for a rival that then failed, or the echo of our own write whose answer was lost.
            with suppress(DamageError):
                return self.read(name) == data
            time.sleep(0.05 * 2**attempt)
        raise StoreError(f"cannot write {self.location}/{name}: the service keeps reporting a conflict")

    def replace(self, name: str, data: bytes) -> None:
        with self._trying("write", name):
            bucket(self._bucket).put(self._prefix + name, data, use_multipart=False)

    def delete(self, names: Sequence[str]) -> None:
        if names:
            with self._trying("delete", names[0]):
                bucket(self._bucket).delete([self._prefix + name for name in names])

    def names(self, folder: str) -> list[str]:
        with self._trying("list", folder):
            found = bucket(self._bucket).list_with_delimiter(self._prefix + folder)
        paths = [*found["common_prefixes"], *(item["path"] for item in found["objects"])]
        own = (self._prefix + folder).rstrip("/")  # Consoles mark a new folder with an empty object.
        return [path.rpartition("/")[2] for path in paths if path.rstrip("/") != own]

    def walk(self, folder: str) -> list[Listed]:
        with self._trying("list", folder):
            return [
                Listed(item["path"].removeprefix(self._prefix), item["size"], item["last_modified"].timestamp())
                for page in bucket(self._bucket).list(self._prefix + folder, chunk_size=1000)
                for item in page
            ]
