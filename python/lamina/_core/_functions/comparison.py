"""Comparisons, logic, and the functions that choose between their operands."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lamina._core import _types
from lamina._core._functions.support import (
    Operand,
    apply,
    is_inexact,
    ops,
    require_real,
    require_storable_beside,
    widened,
)

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "allclose", "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "clamp", "clamp_max", "clamp_min", "clip", "eq", "equal",
    "fmax", "fmin", "ge", "greater", "greater_equal", "gt", "isclose", "isfinite", "isinf", "isnan",
    "isneginf", "isposinf", "le", "less", "less_equal", "logical_and", "logical_not", "logical_or",
    "logical_xor", "lt", "maximum", "minimum", "ne", "not_equal", "signbit",
]  # fmt: skip


def eq(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input == other`."""
    return apply(ops.eq, out, input, other)


def ne(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input != other`."""
    return apply(ops.ne, out, input, other)


def lt(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input < other`."""
    return apply(ops.lt, out, input, other)


def le(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input <= other`."""
    return apply(ops.le, out, input, other)


def gt(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input > other`."""
    return apply(ops.gt, out, input, other)


def ge(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input >= other`."""
    return apply(ops.ge, out, input, other)


def bitwise_and(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input & other`."""
    return apply(ops.bitwise_and, out, input, other)


def bitwise_or(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input | other`."""
    return apply(ops.bitwise_or, out, input, other)


def bitwise_xor(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input ^ other`."""
    return apply(ops.bitwise_xor, out, input, other)


def bitwise_left_shift(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input << other`."""
    return apply(ops.bitwise_left_shift, out, input, other)


def bitwise_right_shift(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input >> other`."""
    return apply(ops.bitwise_right_shift, out, input, other)


def logical_and(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where both are not zero."""
    return apply(ops.logical_and, out, input, other)


def logical_or(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where either is not zero."""
    return apply(ops.logical_or, out, input, other)


def logical_xor(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where exactly one is not zero."""
    return apply(ops.logical_xor, out, input, other)


def maximum(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The greater of each pair; NaN if either is."""
    return apply(ops.maximum, out, input, other)


def minimum(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The lesser of each pair; NaN if either is."""
    return apply(ops.minimum, out, input, other)


def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`~input`."""
    return apply(ops.bitwise_not, out, input)


def logical_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is zero."""
    return apply(ops.logical_not, out, input)


def isnan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is NaN."""
    return apply(ops.isnan, out, input)


def isinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is infinite."""
    return apply(ops.isinf, out, input)


def isfinite(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is neither NaN nor infinite."""
    return apply(ops.isfinite, out, input)


def signbit(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the sign bit is set, as it is for -0.0."""
    return apply(ops.signbit, out, input)


def isposinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is plus infinity."""
    return apply(ops.eq, out, require_real("isposinf", input), float("inf"))


def isneginf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is minus infinity."""
    return apply(ops.eq, out, require_real("isneginf", input), float("-inf"))


def fmax(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The greater of each pair, ignoring NaN."""
    return apply(ops.where, out, (input >= other) | ops.isnan(other), input, other)


def fmin(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The lesser of each pair, ignoring NaN."""
    return apply(ops.where, out, (input <= other) | ops.isnan(other), input, other)


def clamp(
    input: Tensor,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Limits each element to `[min, max]`; one bound may be left out."""
    if min is None and max is None:
        raise RuntimeError("clamp: at least one of min and max must be given")
    require_storable_beside(input, min, max)
    if max is None:
        return apply(ops.clamp_min, out, input, min)
    if min is None:
        return apply(ops.clamp_max, out, input, max)
    return apply(ops.clamp, out, input, min, max)


def clamp_min(input: Tensor, min: Operand, *, out: Tensor | None = None) -> Tensor:
    """Raises each element to at least `min`."""
    require_storable_beside(input, min)
    return apply(ops.clamp_min, out, input, min)


def clamp_max(input: Tensor, max: Operand, *, out: Tensor | None = None) -> Tensor:
    """Lowers each element to at most `max`."""
    require_storable_beside(input, max)
    return apply(ops.clamp_max, out, input, max)


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `|input - other| <= atol + rtol * |other|`. An infinity is close only to itself."""
    if input.dtype is not other.dtype:
        raise RuntimeError(f"isclose: dtypes must match, but got {input.dtype} and {other.dtype}")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"isclose: tolerances must not be negative, but got {rtol} and {atol}")
    a, b = (
        widened(x.detach()) if is_inexact(x.dtype) else ops.cast(x, _types.float64)
        for x in (input, other)
    )
    distance = ops.abs(a - b)
    close = (a == b) | (ops.isfinite(distance) & (distance <= atol + rtol * ops.abs(b)))
    return close | (ops.isnan(a) & ops.isnan(b)) if equal_nan else close


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have the same shape and elements."""
    return input.shape == other.shape and bool(ops.eq(input, other).all())


clip = clamp
greater = gt
greater_equal = ge
less = lt
less_equal = le
not_equal = ne
