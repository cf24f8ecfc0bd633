"""The one way to compile a kernel: serial, free of the GIL, and cached on disk outside the package."""

import fcntl
import functools
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from regionmatch.index.runtime.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _fingerprint(name: str) -> str:
    """A hash of everything that a module's kernels are compiled from.

    It covers the module's source and upper-case constants. It also covers those of each module in the same package
    that this one imports whole, or takes a Numba function from. Numba alone checks only the kernel's own file, so it
    would run the old code of a function that the kernel calls.
    """
    digest, package, modules = hashlib.sha256(), name.partition(".")[0] + ".", [name]
    digest.update(f"{name} {numba.__version__}".encode())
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


class Locator:
    """Tells Numba where a kernel is cached: in a folder named by its fingerprint, wherever the package is installed."""

    def __init__(self, function: Any, file: str) -> None:
        self._py_file = file  # Numba names it when it warns that a kernel cannot be cached.
        self._path, self._line = (
            cache_folder("kernels") / _fingerprint(function.__module__),
            function.__code__.co_firstlineno,
        )

    @classmethod
    def from_function(cls, function: Any, file: str) -> "Locator":
        return cls(function, file)

    def ensure_cache_path(self) -> None:
        self._path.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self._path)

    def get_source_stamp(self) -> str:
        return self._path.name

    def get_disambiguator(self) -> str:
        return str(self._line)


class _Cache(FunctionCache):
    """Numba's disk cache, which here never fails a call: a kernel that cannot be loaded or saved is compiled."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba would set up its whole compiler, which takes a quarter of a second.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            try:
                super().save_overload(signature, compiled)
            except (EOFError, pickle.UnpicklingError):  # A power cut has spoilt the index.
                self.flush()
                super().save_overload(signature, compiled)


def _one_at_a_time(lock: Path, compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Compile or load under a lock, so that one process compiles, and none reads an index that another is writing."""
    with global_compiler_lock, ExitStack() as stack:
        with suppress(OSError):
            lock.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(open(lock, "a")), fcntl.LOCK_EX)
        return compile_for(signature)


def _dispatcher(function: Callable[..., Any], nogil: bool = True, **options: bool) -> Any:
    """A Numba function that is compiled once for each set of types, where Numba would do so for each constant too."""
    dispatcher = numba.njit(function, nogil=nogil, error_model="numpy", no_cfunc_wrapper=True, **options)
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template_for(tuple(map(types.unliteral, kinds)), named)
    return dispatcher


def kernel(function: Function, nogil: bool = True) -> Function:
    """Compile a function with IEEE arithmetic, so that it gives the same bits on every machine."""
    dispatcher = _dispatcher(function, nogil)
    others, numba.config.CACHE_LOCATOR_CLASSES = numba.config.CACHE_LOCATOR_CLASSES, f"{__name__}.Locator"
    dispatcher._cache = _Cache(function)
    numba.config.CACHE_LOCATOR_CLASSES = others
    lock = Path(dispatcher._cache.cache_path, f"{function.__name__}.lock")
    dispatcher.compile = functools.partial(_one_at_a_time, lock, dispatcher.compile)
    return cast(Function, dispatcher)


def brief_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL, for work of a microsecond or so. Winning it back would take longer."""
    return kernel(function, nogil=False)


def inline(function: Function) -> Function:
    """Compile a helper that LLVM folds into the kernels that call it.

    Kernels get a version without the wrapper that Python needs, since that takes as long to compile as the helper.
    """
    dispatcher, folded = _dispatcher(function), _dispatcher(function, forceinline=True, no_cpython_wrapper=True)
    dispatcher.get_call_template, dispatcher.get_overload = folded.get_call_template, folded.get_overload
    return cast(Function, dispatcher)
