"""A bounded folder that processes share, for copies of a remote store's files and for sketches of any store's."""

import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.runtime import cache_folder, number_setting
from regionmatch.index.store.backends.mapping import map_file
from regionmatch.index.store.checksums import File

DEFAULT_GIGABYTES = 10


def _folder() -> Path:
    return cache_folder("stores")


def evict() -> None:
    """Delete the files that were used longest ago. A process that has one mapped keeps it."""
    files = []
    for path in _folder().iterdir():
        with suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    excess = sum(size for _, size, _ in files) - number_setting("CACHE_GB", DEFAULT_GIGABYTES, "gigabytes") * 1e9
    for _, size, path in sorted(files):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= size


def is_kept(name: str) -> bool:
    return os.path.exists(_folder() / name)


def kept(name: str, check: Callable[[np.ndarray], None]) -> np.ndarray | None:
    """A local file, or None if it is absent or damaged. Its damage says nothing about the store itself."""
    with suppress(OSError, DamageError):
        view = map_file(path := _folder() / name)
        check(view)
        os.utime(path)
        return view
    return None


def keep(name: str, data: bytes) -> np.ndarray:
    """Write a local file, and map it. Raises `OSError`. Call `evict` after the last of several."""
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=_folder())
    try:
        with open(descriptor, "wb") as copy:
            copy.write(data)
            copy.flush()
            view = map_file(f"/dev/fd/{descriptor}")  # By descriptor, since another process may evict the name.
        with suppress(FileNotFoundError):
            os.replace(temporary, _folder() / name)
    finally:
        Path(temporary).unlink(missing_ok=True)
    return view


def _copy_name(file: File) -> str:
    return f"{file.checksum}-{file.size}"


def mirrored(wanted: Sequence[File], fetch: Callable[[str], bytes]) -> list[np.ndarray]:
    """Map local copies of files, fetching those that have none."""

    def copy(file: File) -> np.ndarray:
        file.check(data := fetch(file.name))
        return keep(_copy_name(file), data)

    views = {file: kept(_copy_name(file), file.check) for file in wanted}
    if absent := [file for file, view in views.items() if view is None]:
        try:
            with ThreadPoolExecutor(8) as pool:
                views.update(zip(absent, pool.map(copy, absent), strict=True))
            evict()
        except OSError as error:
            reason = f"cannot cache the store in {_folder()}: {error.strerror}"
            raise StoreError(f"{reason}; set REGIONMATCH_CACHE") from error
    return [np.asarray(views[file]) for file in wanted]
