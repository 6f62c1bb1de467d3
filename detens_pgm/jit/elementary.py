"""`exp` and `log` without calls or branches, so that loops over them vectorise.

numba calls the C library once for each number, which takes about ten times as long. Both functions
are accurate to a few units in the last place. Only kernels can call them.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from detens_pgm.jit import subroutine

_MIN_EXPONENT = -708.0  # exp of this is still a normal double
_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first has trailing zeros, so its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
# Adding this rounds a double to an integer, and leaves that integer in the lowest bits.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**52, 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
# Taylor coefficients, highest degree first: of exp(r), and of log((1 + s) / (1 - s)) / s in s^2.
_EXP_SERIES = tuple(1 / math.factorial(degree) for degree in range(13, -1, -1))
_LOG_SERIES = tuple(2 / (2 * degree + 1) for degree in range(9, -1, -1))


@subroutine
def compute_exp(value: float) -> float:
    """Return exp of a `value` <= 0. It is 0 below -708, and for NaN."""
    clipped = value if value > _MIN_EXPONENT else _MIN_EXPONENT
    rounded = clipped * _LOG2_E + _ROUNDER
    exponent = rounded - _ROUNDER
    remainder = clipped - exponent * _LN2_HIGH - exponent * _LN2_LOW
    power = _from_bits((_to_bits(rounded) - _ROUNDER_BITS + _EXPONENT_BIAS) << _MANTISSA_BITS)
    result = _evaluate_polynomial(_EXP_SERIES, remainder) * power
    return result if value > _MIN_EXPONENT else 0.0


@subroutine
def compute_log(value: float) -> float:
    """Return the natural log of a finite `value` >= 1."""
    exponent_bits = (_to_bits(value) - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = _from_bits(_to_bits(value) - (exponent_bits << _MANTISSA_BITS))
    exponent = _from_bits(exponent_bits + _ROUNDER_BITS) - _ROUNDER
    ratio = (mantissa - 1) / (mantissa + 1)
    return exponent * math.log(2) + ratio * _evaluate_polynomial(_LOG_SERIES, ratio * ratio)


def _to_bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def _from_bits(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


def _evaluate_polynomial(coefficients: tuple[float, ...], value: float) -> float:
    return float(np.polyval(coefficients, value))


type_callable(_to_bits)(lambda _: lambda value: types.int64)
type_callable(_from_bits)(lambda _: lambda bits: types.float64)
type_callable(_evaluate_polynomial)(lambda _: lambda coefficients, value: types.float64)


@lower_builtin(_to_bits, types.float64)
@lower_builtin(_from_bits, types.int64)
def _lower_bit_cast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@lower_builtin(_evaluate_polynomial, types.UniTuple, types.float64)
def _lower_polynomial(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Estrin's scheme, whose fused multiply-adds, unlike Horner's, do not wait for one another."""
    (coefficients, power), double = arguments, ir.DoubleType()
    function_type = ir.FunctionType(double, [double] * 3)
    multiply_add = builder.module.declare_intrinsic("llvm.fmuladd", [double], function_type)
    terms = [builder.extract_value(coefficients, i) for i in range(signature.args[0].count)][::-1]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        merged = [builder.call(multiply_add, [high, power, low]) for low, high in pairs]
        terms, power = merged + terms[2 * len(merged) :], builder.fmul(power, power)
    return terms[0]
