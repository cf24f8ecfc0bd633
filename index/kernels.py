"""The one way to compile a kernel: serial, free of the GIL, and cached on disk outside the package."""

import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from regionmatch.index.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _fingerprint(module: str) -> str:
    """A hash of a module's source and of the modules that it imports from.

    Numba checks only a kernel's own file, and would go on running the old code of a callee in another one.
    """
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = re.findall(rb"^from (regionmatch\.[\w.]+) import", source, re.MULTILINE)
    parts = [source, *(_fingerprint(name.decode()).encode() for name in imported)]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def kernel(function: Function) -> Function:
    """Compile a function with IEEE arithmetic, so that it gives the same bits on every machine."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy")
    others = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder("kernels") / _fingerprint(function.__module__))
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        pass
    finally:
        numba.config.CACHE_DIR = others
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a helper that LLVM folds into the kernels that call it."""
    return cast(Function, numba.njit(function, nogil=True, error_model="numpy", forceinline=True))
