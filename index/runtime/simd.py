"""Sixteen float32 values that kernels treat as one number.

Numba vectorises long loops only, and a signature has about sixteen regions. These intrinsics emit LLVM's portable
vector instructions instead: one register with AVX-512, two with AVX2, four with NEON. `+ - * /` work lane by lane.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _LanesType()


def padded(count: int) -> int:
    """The smallest multiple of `LANES` that holds `count` values."""
    return -(-count // LANES) * LANES


def _call(builder: Any, name: str, result: Any, arguments: list[Any], **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **flags)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, LANES), order))


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _fold(builder: Any, combine: Callable[..., Any], vector: Any) -> Any:
    """Combine all lanes in a fixed tree, which leaves the result in every lane."""
    for step in (8, 4, 2, 1):
        vector = combine(builder, vector, _shuffle(builder, vector, [lane ^ step for lane in range(LANES)]))
    return vector


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The lanes that start at a flat index of a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *arguments), align=4)

    return (_lanes(array, types.intp), emit) if array.dtype == types.float32 and array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes at a flat index of a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, array, *arguments[:2]), align=4)

    fits = array.dtype == types.float32 and array.layout == "C"
    return (types.void(array, types.intp, _lanes), emit) if fits else None


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffle(builder, builder.insert_element(_VECTOR(None), arguments[0], _INT(0)), [0] * LANES)

    return _lanes(types.float32), emit


@intrinsic
def sqrt(typing: Any, a: Any) -> Any:
    """Each lane's square root."""
    return _lanes(a), lambda _, builder, __, values: _call(builder, f"llvm.sqrt.v{LANES}f32", _VECTOR, values)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the processor can. The last bit may differ between machines unless a·b is exact."""
    return _lanes(a, b, c), lambda _, builder, __, values: _call(builder, f"llvm.fmuladd.v{LANES}f32", _VECTOR, values)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller value in each lane."""
    return _lanes(a, b), lambda _, builder, __, values: _smaller(builder, *values)


@intrinsic
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", values[0], values[1]), values[2], values[3])

    return _lanes(a, b, then, otherwise), emit


@intrinsic
def with_lane(typing: Any, a: Any, lane: Any, value: Any) -> Any:
    """`a` with one lane taken from `value`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(LANES)
        mask = builder.shl(bits(1), builder.trunc(values[1], bits))
        return builder.select(builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANES)), values[2], values[0])

    return _lanes(a, types.intp, value), emit


@intrinsic
def lowest(typing: Any, a: Any) -> Any:
    """The smallest of the lanes."""
    return types.float32(a), lambda _, builder, __, values: builder.extract_element(
        _fold(builder, _smaller, values[0]), _INT(0)
    )


@intrinsic
def total(typing: Any, a: Any) -> Any:
    """The sum of the lanes."""
    return types.float32(a), lambda _, builder, __, values: builder.extract_element(
        _fold(builder, ir.IRBuilder.fadd, values[0]), _INT(0)
    )


@intrinsic
def first_equal(typing: Any, a: Any, b: Any) -> Any:
    """The first lane in which a = b, or `LANES` if there is none."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("==", *values), ir.IntType(LANES))
        return builder.zext(builder.cttz(mask, cgutils.false_bit), cgutils.intp_t)

    return types.intp(a, b), emit


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _lanes(a, b), lambda _, builder, __, values: getattr(builder, instruction)(*values)

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the lambda's very signature.
        return (lambda a, b: apply(a, b)) if a == b == _lanes else None

    overload(symbol)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
