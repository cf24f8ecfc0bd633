"""A store's files under an S3 prefix."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime

import numpy as np

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.io import NoSuchKeyError, bucket, split
from regionmatch.index.store.backends.files import Listed
from regionmatch.index.store.backends.mapping import Packs
from regionmatch.index.store.backends.mirror import mirrored
from regionmatch.index.store.checksums import File, damage

_SMALL_PACK = 2**20  # Such a pack is soon replaced, so it is held in memory and kept out of the local cache.


class Bucket:
    """`Files` on an S3 service that honours conditional writes."""

    def __init__(self, location: str) -> None:
        self.location, self._packs = location, Packs()
        self._bucket, path = split(location)
        self._prefix = f"{path}/" if path else ""

    @contextmanager
    def _trying(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except NoSuchKeyError:
            raise damage(name, "is missing") from None
        except OSError as error:
            raise StoreError(f"cannot {verb} {self.location}/{name}: {error.strerror}") from error

    def now(self) -> float:
        return bucket(self._bucket).now()

    def read(self, name: str) -> bytes:
        with self._trying("read", name):
            return bucket(self._bucket).get(self._prefix + name).data or b""

    def tag(self, name: str) -> str:
        with self._trying("read", name):  # The answer to a HEAD has no body, so it cannot confirm an absence.
            return bucket(self._bucket).get(self._prefix + name, 1, start=0).tag

    def map(self, wanted: Sequence[File]) -> list[np.ndarray]:
        return self._packs.map(wanted, self._map_whole)

    def _map_whole(self, wanted: Sequence[File]) -> list[np.ndarray]:
        small = [file for file in wanted if file.name.startswith("packs/") and file.size <= _SMALL_PACK]
        with ThreadPoolExecutor(8) as pool:
            fetched = dict(zip(small, pool.map(self._checked, small), strict=True))
        others = iter(mirrored([file for file in wanted if file not in fetched], self.read))
        return [fetched[file] if file in fetched else next(others) for file in wanted]

    def _checked(self, file: File) -> np.ndarray:
        file.check(data := self.read(file.name))
        return np.frombuffer(data, np.uint8)

    def write(self, contents: Mapping[str, bytes]) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.replace, contents, contents.values()))

    def create(self, name: str, data: bytes) -> bool:
        for attempt in range(8):
            failure = None
            try:
                with self._trying("write", name), suppress(FileExistsError):
                    bucket(self._bucket).put(self._prefix + name, data, only_new=True)
                    return True
            except StoreError as error:
                failure = error
            # Only the file itself says who won. Our write may have landed although its answer was lost, and a
            # conflict may have been with a rival that then failed.
            try:
                return self.read(name) == data
            except StoreError as error:
                if failure or not isinstance(error, DamageError):
                    raise failure or error from None
            time.sleep(0.05 * 2**attempt)
        raise StoreError(f"cannot write {self.location}/{name}: the service keeps reporting a conflict")

    def replace(self, name: str, data: bytes) -> None:
        with self._trying("write", name):
            bucket(self._bucket).put(self._prefix + name, data)

    def delete(self, names: Sequence[str]) -> None:
        if names:
            with self._trying("delete", names[0]):
                bucket(self._bucket).delete([self._prefix + name for name in names])

    def sync(self, folder: str) -> None:
        """S3 has made each change durable before it answers."""

    def series(self, name: Callable[[int], str], start: int) -> list[str]:
        folder = name(start).rpartition("/")[0]
        with self._trying("list", folder):
            keys = bucket(self._bucket).children(self._prefix + folder, self._prefix + name(start - 1))
            return [key.removeprefix(self._prefix) for key in keys if not key.endswith("/")]

    def names(self, folder: str) -> list[str]:
        with self._trying("list", folder):
            paths = [key.rstrip("/") for key in bucket(self._bucket).children(self._prefix + folder)]
        own = (self._prefix + folder).rstrip("/")  # Consoles mark a new folder with an empty object.
        return [path.rpartition("/")[2] for path in paths if path != own]

    def walk(self, folder: str) -> list[Listed]:
        with self._trying("list", folder):
            return [
                Listed(key.removeprefix(self._prefix), size, datetime.fromisoformat(modified).timestamp())
                for key, size, _, modified in bucket(self._bucket).objects(self._prefix + folder)
                if key != f"{self._prefix}{folder}/"
            ]
