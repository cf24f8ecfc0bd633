"""Reading memory by its address in a kernel, as in a mapped file. The caller keeps that memory alive."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from regionmatch.index.runtime.kernels import inline


@intrinsic
def pointer(typing: Any, address: Any) -> Any:
    """An address as `numba.carray` takes it."""
    return types.voidptr(types.int64), lambda _, builder, __, values: builder.inttoptr(values[0], cgutils.voidptr_t)


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Ask for a cache line that will be needed soon. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        flag = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(values[0], cgutils.voidptr_t), flag(0), flag(3), flag(1)])

    return types.void(types.int64), emit


@inline
def prefetch_bytes(address: int, size: int) -> None:
    """Ask for the lines that hold some bytes. After the first kilobyte, the processor reads ahead by itself."""
    for step in range(0, min(size, 1024) + 63, 64):
        prefetch(address + step)
