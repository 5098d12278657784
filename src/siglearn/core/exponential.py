"""An exponential that vectorises. Numba's own calls the C library for one number at a time."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from siglearn.core.compiled import compiled

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_SHIFT = 1.5 * 2.0**52  # adding it rounds a number, and leaves the integer in the low bits
_TERMS = tuple(1 / math.factorial(k) for k in range(14))
LOWEST = -708.0
"""Below this, `exp` gives zero where the true value would be subnormal."""


@intrinsic  # type: ignore[untyped-decorator]
def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """The sum ab + c, rounded alike in a loop's vector body and in its scalar tail."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        fuse = builder.module.declare_intrinsic(
            "llvm.fmuladd", [kind], ir.FunctionType(kind, [kind] * 3)
        )
        return builder.call(fuse, arguments)

    return types.float64(types.float64, types.float64, types.float64), build


@intrinsic  # type: ignore[untyped-decorator]
def _power_of_two(_: Any, shifted: Any) -> Any:
    """2ᵏ, from k + `_SHIFT`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = context.get_value_type(types.int64)
        bits = builder.add(builder.bitcast(arguments[0], integer), integer(1023))
        return builder.bitcast(builder.shl(bits, integer(52)), arguments[0].type)

    return types.float64(types.float64), build


@compiled(inline=True, exact=True)
def exp(x: float) -> float:
    """eˣ to within an ulp or two. It is infinite above 709, and NaN stays NaN."""
    shifted = _fused(x, 1 / math.log(2), _SHIFT)
    k = shifted - _SHIFT
    r = _fused(k, -_LN2_LOW, _fused(k, -_LN2_HIGH, x))
    # Taylor's series, summed as a tree so that its products need not wait for each other.
    c, r2 = _TERMS, r * r
    r4 = r2 * r2
    low = _fused(_fused(c[5], r, c[4]), r2, _fused(c[3], r, c[2]))
    middle = _fused(_fused(c[9], r, c[8]), r2, _fused(c[7], r, c[6]))
    high = _fused(_fused(c[13], r, c[12]), r2, _fused(c[11], r, c[10]))
    tail = _fused(_fused(high, r4, middle), r4, low)
    value = (1 + _fused(tail, r2, r)) * _power_of_two(shifted)
    return 0.0 if x < LOWEST else np.inf if x > 709.0 else value
