"""Local copies of a remote store's files, named by checksum, in a bounded folder that processes share."""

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


def _evict(folder: Path) -> None:
    """Delete the files that were used longest ago. A process that has one mapped keeps it."""
    files = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    excess = sum(size for _, size, _ in files) - number_setting("CACHE_GB", DEFAULT_GIGABYTES, "gigabytes") * 1e9
    for _, size, path in sorted(files):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= size


def _copy_path(file: File) -> Path:
    return cache_folder("stores") / f"{file.checksum}-{file.size}"


def _kept(file: File) -> np.ndarray | None:
    """The local copy, or None if it is absent or damaged. A damaged copy says nothing about the store itself."""
    with suppress(OSError, DamageError):
        view = map_file(_copy_path(file))
        file.check(view)
        os.utime(_copy_path(file))
        return view
    return None


def _keep(file: File, data: bytes) -> np.ndarray:
    file.check(data)
    path = _copy_path(file)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as copy:
            copy.write(data)
            copy.flush()
            view = map_file(f"/dev/fd/{descriptor}")  # By descriptor, since another process may evict the name.
        with suppress(FileNotFoundError):
            os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    return view


def mirrored(wanted: Sequence[File], fetch: Callable[[str], bytes]) -> list[np.ndarray]:
    """Map local copies of files, fetching those that have none."""
    views = {file: _kept(file) for file in wanted}
    if absent := [file for file, view in views.items() if view is None]:
        folder = cache_folder("stores")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with ThreadPoolExecutor(8) as pool:
                views.update(zip(absent, pool.map(lambda file: _keep(file, fetch(file.name)), absent), strict=True))
            _evict(folder)
        except OSError as error:
            raise StoreError(f"cannot cache the store in {folder}: {error.strerror}; set REGIONMATCH_CACHE") from error
    return [np.asarray(views[file]) for file in wanted]
