"""Running sums, products and extremes along one dimension."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lamina import _C
from lamina._core import _types
from lamina._core._functions.support import ValuesIndices, cast, is_inexact, ops, store, takes_axis

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = ["cummax", "cummin", "cumprod", "cumsum"]


def _scan(op: Any, input: Tensor, dim: int, dtype: _types.dtype | None, *attrs: Any) -> Tensor:
    input = cast(input, dtype or (None if is_inexact(input.dtype) else _types.int64))
    result: Tensor = op(input, dim, *attrs) if input.ndim else op(input[None], dim, *attrs)[0]
    return result


@takes_axis
def cumsum(
    input: Tensor, dim: int, *, dtype: _types.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    """The running sum along `dim`. Integers and bools give int64 unless `dtype` is given."""
    return store(_scan(ops.cumsum, input, dim, dtype, False), out)


@takes_axis
def cumprod(
    input: Tensor, dim: int, *, dtype: _types.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    """The running product along `dim`. Integers and bools give int64 unless `dtype` is given."""
    return store(_scan(ops.cumprod, input, dim, dtype), out)


def _running_extreme(input: Tensor, dim: int, largest: bool) -> ValuesIndices:
    pair = _C.ops.running_extreme(input if input.ndim else input[None], dim, largest)
    return ValuesIndices(*(pair if input.ndim else (each[0] for each in pair)))


def cummax(input: Tensor, dim: int) -> ValuesIndices:
    """The greatest element so far along `dim`, and its last position."""
    return _running_extreme(input, dim, True)


def cummin(input: Tensor, dim: int) -> ValuesIndices:
    """The least element so far along `dim`, and its last position."""
    return _running_extreme(input, dim, False)
