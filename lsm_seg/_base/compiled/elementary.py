"""exp and log-add-exp as plain arithmetic, which vectorises where a call to the maths library does not.

All are for kernels only, expect no NaN, and work in the type of their first argument, float32 or float64.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from lsm_seg._base.compiled.decorator import intrinsic

# By width in bits: mantissa bits, exponent bias, the least power of two, and the terms of the series.
_FORMATS = {32: (23, 127, -60, 8), 64: (52, 1023, -400, 14)}
_TAIL_END = 14.0  # log(1 + exp(−d)) is below 1e-6 from here on
_FLAGS = ["contract"]


def _series(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = x.type(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = builder.fadd(builder.fmul(value, x, flags=_FLAGS), x.type(coefficient), flags=_FLAGS)
    return value


def _extreme(builder: Any, name: str, first: Any, second: Any) -> Any:
    function = builder.module.declare_intrinsic(
        name, [first.type], ir.FunctionType(first.type, [first.type] * 2)
    )
    return builder.call(function, [first, second], fastmath=["nnan", "nsz"])


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return _extreme(builder, "llvm.maxnum", first, second)


def _extreme_of_two(name: str) -> Any:
    @intrinsic
    def extreme(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _extreme(builder, name, *arguments)

        return first(first, first), emit

    return extreme


# Python's min and max must mind NaN, which keeps a loop over them from being vectorised.
smaller, larger = _extreme_of_two("llvm.minnum"), _extreme_of_two("llvm.maxnum")


def _exp(builder: Any, x: Any, bits: int) -> Any:
    mantissa, bias, least, terms = _FORMATS[bits]
    # Stopping at the least power keeps every product clear of the slow subnormal numbers.
    power = _larger(builder, builder.fmul(x, x.type(1 / math.log(2))), x.type(least))
    whole = builder.fptosi(builder.fsub(power, x.type(0.5)), ir.IntType(32))
    fraction = builder.fsub(power, builder.sitofp(whole, x.type))
    exponent = builder.zext(builder.add(whole, whole.type(bias)), ir.IntType(bits))
    scale = builder.bitcast(builder.shl(exponent, exponent.type(mantissa)), x.type)
    taylor = [math.log(2) ** k / math.factorial(k) for k in range(terms)]
    return builder.fmul(_series(builder, fraction, taylor), scale)


@intrinsic
def exp_of_negative(_: Any, x: Any) -> Any:
    """exp(x) for x ≤ 0; never below 1e-18 in float32, or 1e-120 in float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _exp(builder, arguments[0], x.bitwidth)

    return x(x), emit


@cache
def _tail_root() -> list[float]:
    """A polynomial whose eighth power is log(1 + exp(−d))."""
    distance = np.linspace(0, _TAIL_END, 400)
    tail = np.log1p(np.exp(-distance))
    fit = np.polynomial.Polynomial.fit(distance, tail ** (1 / 8), 10, w=tail ** (7 / 8) + 1e-3)
    # Rounded, so that the last bits of a linear-algebra library cannot change results.
    return [float(f"{coefficient:.9g}") for coefficient in fit.convert().coef]


def _tail(builder: Any, distance: Any, bits: int) -> Any:
    """log(1 + exp(−distance))."""
    number = distance.type
    if bits == 32:
        tail = _series(builder, _extreme(builder, "llvm.minnum", distance, number(_TAIL_END)), _tail_root())
        for _ in range(3):
            tail = builder.fmul(tail, tail)
        return tail
    # log(1 + x) = 2 artanh(x / (2 + x))
    small = _exp(builder, builder.fneg(distance), bits)
    ratio = builder.fdiv(small, builder.fadd(small, number(2)))
    return builder.fmul(
        _series(builder, builder.fmul(ratio, ratio), [2 / (2 * k + 1) for k in range(14)]), ratio
    )


@intrinsic
def soft_maximum(_: Any, first: Any, second: Any, epsilon: Any) -> Any:
    """ε log(exp(first / ε) + exp(second / ε)). In float32 only to 3e-6 ε; it enters no bound."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, temperature = arguments
        distance = _larger(builder, builder.fsub(a, b), builder.fsub(b, a))
        tail = _tail(builder, builder.fmul(distance, builder.fdiv(a.type(1), temperature)), first.bitwidth)
        return builder.fadd(
            _larger(builder, a, b), builder.fmul(tail, temperature, flags=_FLAGS), flags=_FLAGS
        )

    return first(first, first, first), emit
