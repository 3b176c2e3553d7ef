"""Sums, products, quotients and powers, and the elementwise formulas that are made of ops."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from lamina import _C
from lamina._core import _types
from lamina._core._functions.support import (
    Operand,
    apply,
    cast,
    floating,
    is_inexact,
    ops,
    require_real,
    store,
    widened,
)

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "abs", "absolute", "add", "addcdiv", "addcmul", "copysign", "deg2rad", "div", "divide", "exp2",
    "floor_divide", "fmod", "frac", "lerp", "logit", "mul", "multiply", "nan_to_num", "neg",
    "negative", "pow", "rad2deg", "reciprocal", "relu", "remainder", "round", "rsub", "sgn", "sign",
    "sinc", "square", "sub", "subtract", "true_divide", "xlogy",
]  # fmt: skip


def add(input: Operand, other: Operand, *, alpha: float = 1, out: Tensor | None = None) -> Tensor:
    """`input + alpha * other`."""
    if type(alpha) is int and alpha == 1:
        return apply(ops.add, out, input, other)
    return apply(ops.add_scaled, out, input, other, alpha)


def sub(input: Operand, other: Operand, *, alpha: float = 1, out: Tensor | None = None) -> Tensor:
    """`input - alpha * other`."""
    if type(alpha) is int and alpha == 1:
        return apply(ops.sub, out, input, other)
    return apply(ops.add_scaled, out, input, other, -alpha)


def rsub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """`other - alpha * input`."""
    return sub(other, input, alpha=alpha)


def mul(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input * other`."""
    return apply(ops.mul, out, input, other)


def div(
    input: Operand, other: Operand, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    """`input / other`, rounded toward zero with "trunc" and down with "floor"."""
    if rounding_mode is None:
        return apply(ops.div, out, input, other)
    if rounding_mode not in ("trunc", "floor"):
        raise RuntimeError(
            f"div: rounding_mode must be None, 'trunc' or 'floor', but got {rounding_mode!r}"
        )
    op = ops.trunc_divide if rounding_mode == "trunc" else ops.floor_divide
    return apply(op, out, input, other)


def true_divide(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input / other`."""
    return apply(ops.div, out, input, other)


def floor_divide(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input // other`: the quotient, rounded down."""
    return apply(ops.floor_divide, out, input, other)


def remainder(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input % other`, which has the sign of `other`."""
    return apply(ops.remainder, out, input, other)


def fmod(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The remainder that has the sign of `input`, as in C."""
    return apply(ops.fmod, out, input, other)


def copysign(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The magnitude of `input` with the sign of `other`."""
    return apply(ops.copysign, out, input, other)


def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`-input`."""
    return apply(ops.neg, out, input)


def sign(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-1, 0 or 1, as each element is negative, zero or positive."""
    return apply(ops.sign, out, input)


def sgn(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`input / abs(input)`, or 0: `sign` for complex numbers too."""
    return apply(ops.sgn, out, input)


def reciprocal(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`1 / input`."""
    return apply(ops.reciprocal, out, input)


def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The magnitude of each element."""
    return apply(ops.abs, out, input)


def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`input * input`."""
    is_bool = input.dtype is _types.bool_
    return apply(ops.square, out, cast(input, _types.int64) if is_bool else input)


_CHEAP_POWERS = {1: "clone", 2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal", 3: "cube"}


def pow(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input ** exponent`."""
    if isinstance(input, _C.TensorBase) and isinstance(exponent, (int, float)):
        if is_inexact(input.dtype):
            if exponent in _CHEAP_POWERS:
                return apply(getattr(ops, _CHEAP_POWERS[exponent]), out, input)
        elif isinstance(exponent, int) and exponent < 0:
            raise RuntimeError(f"pow: integers cannot be raised to the negative power {exponent}")
    return apply(ops.pow, out, input, exponent)


def addcmul(
    input: Tensor,
    tensor1: Tensor,
    tensor2: Tensor,
    *,
    value: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return apply(ops.addcmul, out, input, tensor1, tensor2, value)


def addcdiv(
    input: Tensor,
    tensor1: Tensor,
    tensor2: Tensor,
    *,
    value: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return apply(ops.addcdiv, out, input, tensor1, tensor2, value)


def lerp(input: Tensor, end: Tensor, weight: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input + weight * (end - input)`."""
    return apply(ops.lerp, out, input, end, weight)


def relu(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`max(input, 0)`."""
    return ops.relu(input) if out is None else apply(ops.relu, out, input)


def exp2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`2 ** input`."""
    return apply(ops.pow, out, 2.0, input)


def round(input: Tensor, *, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Rounds to the nearest multiple of `10 ** -decimals`; ties go to the even one."""
    if decimals == 0:
        return apply(ops.round, out, input)
    if not input.dtype.is_floating_point:
        raise RuntimeError(f"round: decimals need a floating-point input, but got {input.dtype}")
    scale = 10.0 ** math.fabs(decimals)
    there, back = (ops.mul, ops.div) if decimals > 0 else (ops.div, ops.mul)
    return store(cast(back(ops.round(there(widened(input), scale)), scale), input.dtype), out)


def frac(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The fractional part, with the sign of `input`."""
    return apply(ops.sub, out, input, ops.trunc(input))


def sinc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`sin(pi * input) / (pi * input)`, and 1 at 0."""
    input = floating(input)
    angle = ops.where(input == 0, 1, widened(input) * math.pi)
    return store(cast(ops.where(input == 0, 1, ops.sin(angle) / angle), input.dtype), out)


def deg2rad(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Degrees as radians."""
    return apply(ops.mul, out, require_real("deg2rad", input), math.pi / 180)


def rad2deg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Radians as degrees."""
    return apply(ops.mul, out, require_real("rad2deg", input), 180 / math.pi)


def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first clamped to `[eps, 1 - eps]`."""
    input = floating(input)
    p = widened(input) if eps is None else ops.clamp(widened(input), eps, 1 - eps)
    return store(cast(ops.log(p / (1 - p)), input.dtype), out)


def xlogy(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input * log(other)`, but 0 where `input` is 0 and `other` is not NaN."""
    return apply(ops.xlogy, out, input, other)


def nan_to_num(
    input: Tensor,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Replaces NaN and the infinities, by default with 0 and the dtype's finite extremes."""
    if input.dtype.is_complex:
        pairs = nan_to_num(ops.view_as_real(input), nan, posinf, neginf)
        return store(ops.view_as_complex(pairs), out)
    if not input.dtype.is_floating_point:
        return apply(ops.clone, out, input)
    largest = _types.finfo(input.dtype).max
    posinf = largest if posinf is None else posinf
    neginf = -largest if neginf is None else neginf
    return apply(ops.nan_to_num, out, input, float(nan or 0), float(posinf), float(neginf))


absolute = abs
divide = div
multiply = mul
negative = neg
subtract = sub
