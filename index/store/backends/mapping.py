"""Memory maps that hold no file descriptor, and views of the members of packs.

Python's `mmap` keeps one open for each map, and a large store has more files than a process may have descriptors.
"""

import ctypes
import mmap
import os
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from regionmatch.index.store.checksums import File, PackedFile

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class _Pages:
    """Mapped pages, which are given back when the last array on them goes."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"data": (address, True), "shape": (size,), "typestr": "|u1", "version": 3}
        weakref.finalize(self, _libc.munmap, address, size).atexit = False


def map_file(path: str | os.PathLike[str]) -> np.ndarray:
    """A whole file as a read-only uint8 array."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        size = os.fstat(descriptor).st_size
        if not size:
            return np.frombuffer(b"", np.uint8)
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), os.fspath(path))
        return np.asarray(_Pages(address, size))
    finally:
        os.close(descriptor)


class Packs:
    """Maps each pack once for all its members, for as long as one of them is in use."""

    def __init__(self) -> None:
        self._mapped: weakref.WeakValueDictionary[File, np.ndarray] = weakref.WeakValueDictionary()

    def map(self, wanted: Sequence[File], map_whole: Callable[[list[File]], list[np.ndarray]]) -> list[np.ndarray]:
        """Views of files and members. `map_whole` maps the files and the packs that are needed."""
        packs = {file.pack for file in wanted if isinstance(file, PackedFile)}
        if not packs:
            return map_whole(list(wanted))
        views = {pack: view for pack in packs if (view := self._mapped.get(pack)) is not None}
        absent = [*(packs - views.keys()), *(file for file in wanted if not isinstance(file, PackedFile))]
        views.update(zip(absent, map_whole(absent), strict=True))
        self._mapped.update({pack: views[pack] for pack in packs})
        return [
            views[file.pack][file.start : file.start + file.size] if isinstance(file, PackedFile) else views[file]
            for file in wanted
        ]
