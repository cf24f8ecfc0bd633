"""Powers of two and logarithms on lanes. They use only + − × ÷, so every machine gives the same bits."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from regionmatch.index.runtime import LANES, inline, minimum, splat, where_less

LIMIT = 60.0
"""`exp2` holds its argument within ± this, so that products of its results are neither infinite nor subnormal."""

_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_BIAS, _MANTISSA = _INTEGERS([127] * LANES), _INTEGERS([23] * LANES)
_ROUND = 1.5 * 2**23  # A float32 this large has no fraction.
_EXP = np.array([math.log(2) ** power / math.factorial(power) for power in range(6, -1, -1)], np.float32)
_LOG = np.array([2 / math.log(2) / power for power in (7, 5, 3, 1)], np.float32)


@intrinsic
def _power(typing: Any, whole: Any) -> Any:
    """2 to the power of each lane's whole number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.add(builder.fptosi(values[0], _INTEGERS), _BIAS)
        return builder.bitcast(builder.shl(biased, _MANTISSA), values[0].type)

    return whole(whole), emit


@intrinsic
def _exponent(typing: Any, positive: Any) -> Any:
    """⌊log₂⌋ of each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], _INTEGERS), _MANTISSA)
        return builder.sitofp(builder.sub(biased, _BIAS), values[0].type)

    return positive(positive), emit


@inline
def _polynomial(coefficients: np.ndarray, x: Any) -> Any:
    value = splat(coefficients[0])
    for index in range(1, len(coefficients)):
        value = value * x + splat(coefficients[index])
    return value


@inline
def exp2(x: Any) -> Any:
    """2ˣ, to 3 parts in 10⁷."""
    x = minimum(where_less(splat(-LIMIT), x, x, splat(-LIMIT)), splat(LIMIT))
    whole = x + splat(_ROUND) - splat(_ROUND)
    return _polynomial(_EXP, x - whole) * _power(whole)


@inline
def log2(x: Any) -> Any:
    """log₂ x, as a series in (m − 1)/(m + 1), where x = m·2ⁿ and m is within √2 of 1."""
    whole = _exponent(x * splat(math.sqrt(2)))
    ratio = (x - _power(whole)) / (x + _power(whole))
    return whole + ratio * _polynomial(_LOG, ratio * ratio)
