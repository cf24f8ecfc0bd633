"""Vectors of small whole numbers, for kernels that look rows up in a table. They add to those of `simd`.

Thirty-two bytes, like sixteen uint16, fill one register with AVX2 and two with NEON. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from regionmatch.index.runtime.simd import LANES, _call, _loading, _pairs, _repeat, _shorts, _shuffle, _VectorType

_bytes = _VectorType(types.uint8, 2 * LANES)
_SHORTS, _WIDE = ir.VectorType(ir.IntType(16), LANES), ir.VectorType(ir.IntType(32), LANES)


@intrinsic
def load_bytes(typing: Any, array: Any, index: Any) -> Any:
    """The 32 bytes that start at a flat index of a contiguous uint8 array."""
    return _loading(_bytes, array)


@intrinsic
def widened(typing: Any, a: Any) -> Any:
    """32 bytes as sixteen pairs of int16."""
    return _pairs(a), lambda context, builder, _, values: builder.zext(values[0], context.get_value_type(_pairs))


@intrinsic
def least_bytes(typing: Any, a: Any, b: Any) -> Any:
    """The smaller byte in each lane."""
    return _bytes(a, b), lambda _, builder, __, values: _call(builder, "umin", values)


@intrinsic
def half_sums(typing: Any, a: Any) -> Any:
    """The sum of the first sixteen bytes, and that of the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_WIDE.element, [_WIDE])
        add = builder.module.declare_intrinsic(f"llvm.vector.reduce.add.v{LANES}i32", fnty=kind)
        halves = (_shuffle(builder, values[0], range(first, first + LANES)) for first in (0, LANES))
        sums = [builder.call(add, [builder.zext(half, _WIDE)]) for half in halves]  # With x86, one psadbw each.
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.int32, 2)(a), emit


@intrinsic
def repeat_short(typing: Any, value: Any) -> Any:
    """One uint16 in every lane."""
    return _shorts(types.uint16), lambda _, builder, __, values: _repeat(builder, values[0])


@intrinsic
def multiply_high(typing: Any, a: Any, b: Any) -> Any:
    """a·b/65,536 in uint16 lanes, rounded down."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, _WIDE) for value in values))
        return builder.trunc(builder.lshr(product, _WIDE([16] * LANES)), _SHORTS)

    return _shorts(a, b), emit
