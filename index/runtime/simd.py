"""Sixteen float32 values that kernels treat as one number.

Numba vectorises long loops only, and a signature has about sixteen regions. These intrinsics emit LLVM's portable
vector instructions instead: one register with AVX-512, two with AVX2, four with NEON. So AVX2 and NEON have room for
eight such values, and a loop that keeps more than about five sums spills them to memory.

`+ - * /` work lane by lane. Two kinds of integers make narrower work of bytes. Loaded from int16, each lane holds a
*pair* of values, and sums of their products are int32. Loaded from uint16, the sixteen lanes take half the room.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from regionmatch.index.runtime.kernels import kernel

LANES = 16

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        super().__init__(name=f"Vector({element}, {count})")
        self.element, self.count = element, count


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), kind.count))


_lanes, _shorts = _VectorType(types.float32, LANES), _VectorType(types.uint16, LANES)
_pairs, WHOLES = _VectorType(types.int16, 2 * LANES), _VectorType(types.int32, LANES)
_four = _VectorType(types.float32, 4)
_LOADED = {types.float32: _lanes, types.int16: _pairs, types.uint16: _shorts}
_SUMMED = {types.float32: _lanes, types.int16: WHOLES, types.uint16: _shorts}


def padded(count: int) -> int:
    """The smallest multiple of `LANES` that holds `count` values."""
    return -(-count // LANES) * LANES


@kernel
def aligned(size: int) -> np.ndarray:
    """An empty float32 array that starts on a cache line. A vector that lies across two takes twice as long to load."""
    spare = np.empty(size + LANES, np.float32)
    skip = -np.intp(spare.ctypes.data) % 64 // 4
    return spare[skip : skip + size]


def _call(builder: Any, name: str, arguments: Any) -> Any:
    vector = arguments[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector] * len(arguments))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _pointer(context: Any, builder: Any, kind: Any, values: Any, to: Any) -> Any:
    """A pointer to element `values[1]` of the array `values[0]`, whose Numba type is `kind`."""
    data = context.make_array(kind)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), to.as_pointer())


def _shuffle(builder: Any, vector: Any, order: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, len(order)), list(order)))


def _repeat(builder: Any, value: Any) -> Any:
    return _shuffle(builder, builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT(0)), [0] * LANES)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    less = builder.fcmp_ordered if a.type.element == _VECTOR.element else builder.icmp_unsigned
    return builder.select(less("<", a, b), a, b)


def _fold(builder: Any, combine: Callable[..., Any], vector: Any) -> Any:
    """Combine the two halves of a vector until one value is left. Every machine does so in the same order."""
    while half := vector.type.count // 2:
        low, high = _shuffle(builder, vector, range(half)), _shuffle(builder, vector, range(half, 2 * half))
        vector = combine(builder, low, high)
    return builder.extract_element(vector, _INT(0))


def _loading(vector: _VectorType | None, array: Any) -> Any:
    """The intrinsic that reads a vector at a flat index. It is None unless the array is contiguous and of its type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values, context.get_value_type(vector)), align=1)

    if vector is None or array.dtype != vector.element or array.layout != "C":
        return None
    return vector(array, types.intp), emit


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The lanes that start at a flat index of a contiguous float32, int16 or uint16 array."""
    return _loading(_LOADED.get(array.dtype), array)


@intrinsic
def load_four(typing: Any, array: Any, index: Any) -> Any:
    """Four values of a contiguous float32 array, such as a pixel's channels. They can be added and multiplied."""
    return _loading(_four, array)


@intrinsic
def load_one(typing: Any, array: Any, index: Any) -> Any:
    """The float32, or the pair of int16, at a flat index of a contiguous array, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = builder.load(_pointer(context, builder, array, values, _INT), align=2)
        return builder.bitcast(_repeat(builder, word), context.get_value_type(signature.return_type))

    fits = array.dtype in (types.float32, types.int16) and array.layout == "C"
    return (_LOADED[array.dtype](array, types.intp), emit) if fits else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector at a flat index of a contiguous array of its own type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(context, builder, array, values, values[2].type), align=2)

    fits = array.dtype == value.element and array.layout == "C"
    return (types.void(array, types.intp, value), emit) if fits else None


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""
    return _lanes(types.float32), lambda _, builder, __, values: _repeat(builder, values[0])


@intrinsic
def zero_sums(typing: Any, array: Any) -> Any:
    """Zeros of the kind in which an array's values are summed."""
    kind = _SUMMED[array.dtype]
    return kind(array), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def floats(typing: Any, a: Any) -> Any:
    """Sums of any kind as float32 lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convert = builder.uitofp if a == _shorts else builder.sitofp
        return values[0] if a == _lanes else convert(values[0], _VECTOR)

    return _lanes(a), emit


@intrinsic
def shorts(typing: Any, a: Any) -> Any:
    """float32 lanes from 0 to 65,535 as uint16 lanes, rounded down."""
    return _shorts(a), lambda context, builder, _, values: builder.fptoui(values[0], context.get_value_type(_shorts))


@intrinsic
def add_capped(typing: Any, a: Any, b: Any) -> Any:
    """a + b in uint16 lanes, or 65,535 where that is less."""
    return _shorts(a, b), lambda _, builder, __, values: _call(builder, "uadd.sat", values)


@intrinsic
def absolute(typing: Any, a: Any) -> Any:
    """Each lane without its sign."""
    return _lanes(a), lambda _, builder, __, values: _call(builder, "fabs", values)


@intrinsic
def sqrt(typing: Any, a: Any) -> Any:
    """Each lane's square root."""
    return _lanes(a), lambda _, builder, __, values: _call(builder, "sqrt", values)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the processor can. The last bit may differ between machines unless a·b is exact.

    On pairs it is the dot product of a lane's two pairs, plus c, and is always exact.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if a == _lanes:
            return _call(builder, "fmuladd", values)
        products = builder.mul(*(builder.sext(value, ir.VectorType(_INT, 2 * LANES)) for value in values[:2]))
        halves = (_shuffle(builder, products, range(half, 2 * LANES, 2)) for half in (0, 1))
        return builder.add(builder.add(*halves), values[2])  # LLVM knows this pattern as x86's pmaddwd.

    return c(a, b, c), emit


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller value in each lane. Integers must not be negative."""
    return (a(a, b), lambda _, builder, __, values: _smaller(builder, *values)) if a in _SUMMED.values() else None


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
    return types.float32(a), lambda _, builder, __, values: _fold(builder, _smaller, values[0])


@intrinsic
def total(typing: Any, a: Any) -> Any:
    """The sum of the lanes, in their own type."""
    add = ir.IRBuilder.fadd if a == _lanes else ir.IRBuilder.add
    return a.element(a), lambda _, builder, __, values: _fold(builder, add, values[0])


@intrinsic
def first_equal(typing: Any, a: Any, b: Any) -> Any:
    """The first lane in which a = b, or `LANES` if there is none."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("==", *values), ir.IntType(LANES))
        return builder.zext(builder.cttz(mask, cgutils.false_bit), cgutils.intp_t)

    return types.intp(a, b), emit


@intrinsic
def lanes_below(typing: Any, a: Any, b: Any) -> Any:
    """A number with bit i set where a < b in lane i."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(LANES)), cgutils.intp_t)

    return types.intp(a, b), emit


def _define(symbol: Callable[..., Any], instruction: str, *kinds: _VectorType) -> None:
    """Let an operator take two vectors of one kind. Integers wrap round."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, f"f{instruction}" if signature.return_type in (_lanes, _four) else instruction)(*values)

    type_callable(symbol)(lambda _: lambda a, b: a if a == b and a in kinds else None)
    lower_builtin(symbol, _VectorType, _VectorType)(emit)


_define(operator.add, "add", _lanes, _four, _pairs)
_define(operator.sub, "sub", _lanes, _pairs, _shorts)
_define(operator.mul, "mul", _lanes, _four, _pairs, _shorts)
_define(operator.truediv, "div", _lanes)
