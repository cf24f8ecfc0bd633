"""The one way to compile a kernel: serial, free of the GIL, and cached on disk outside the package."""

import fcntl
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from regionmatch.index.runtime.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _fingerprint(name: str) -> str:
    """A hash of all that a module's kernels can be compiled from.

    That is its source and its upper-case constants, and the same of each module in its package that it imports whole
    or takes a Numba function from. Numba checks only a kernel's own file, and would run the old code of a callee.
    """
    digest, package, modules = hashlib.sha256(), name.partition(".")[0] + ".", [name]
    for module in map(sys.modules.__getitem__, modules):
        digest.update(Path(str(module.__file__)).read_bytes())
        for symbol, value in sorted(vars(module).items()):
            if inspect.ismodule(value) or type(value).__module__.startswith("numba."):
                home = value.__name__ if inspect.ismodule(value) else value.__module__
                modules += [home] if home.startswith(package) and home not in modules else []
            elif symbol.isupper() and isinstance(value, np.generic | np.ndarray):
                digest.update(value.tobytes())
            elif symbol.isupper() and type(value) in (int, float, str, tuple):
                digest.update(repr(value).encode())
    return digest.hexdigest()[:16]


class _Cache(FunctionCache):
    """Numba's disk cache, loading without first setting up the whole compiler, which takes a quarter of a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the next process a compilation, and this one nothing.
            super().save_overload(signature, compiled)


def _one_at_a_time(lock: str, compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Compile or load under a lock, so that one process compiles, and none reads an index that another is writing."""
    with global_compiler_lock, ExitStack() as stack:
        with suppress(OSError):
            fcntl.flock(stack.enter_context(open(lock, "a")), fcntl.LOCK_EX)
        return compile_for(signature)


def kernel(function: Function) -> Function:
    """Compile a function with IEEE arithmetic, so that it gives the same bits on every machine."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy")
    others = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder("kernels") / _fingerprint(function.__module__))
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher._cache = _Cache(function)
        lock = f"{dispatcher._cache.cache_path}/{function.__name__}.lock"
        dispatcher.compile = functools.partial(_one_at_a_time, lock, dispatcher.compile)
    numba.config.CACHE_DIR = others
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a helper that LLVM folds into the kernels that call it."""
    return cast(Function, numba.njit(function, nogil=True, error_model="numpy", forceinline=True))
