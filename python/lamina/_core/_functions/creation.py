"""Tensors filled with a constant or a progression. The keywords are those of `factory.Options`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from lamina import _C
from lamina._core import _types
from lamina._core._functions.factory import Factory, Options
from lamina._core._functions.support import Dims, Operand, as_element, cast, integers, ops
from lamina._core._symbolic import as_float, is_finite

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "linspace", "logspace", "ones",
    "ones_like", "scalar_tensor", "tril_indices", "triu_indices", "zeros", "zeros_like",
]  # fmt: skip


def _number(value: Operand) -> Any:
    return value.item() if isinstance(value, (_C.TensorBase, np.generic)) else value


def _filled(factory: Factory, shape: Sequence[int], value: Operand) -> Tensor:
    element = as_element(value, factory.dtype)
    if not isinstance(element, _C.TensorBase):
        return factory.make(ops.full, shape, element)
    result = factory.empty(shape)
    _C.copy_(result.detach(), element.detach())
    return result


def _beside(tensor: Tensor, options: Options) -> Options:
    given: Any = {name: value for name, value in options.items() if value is not None}
    return {"dtype": tensor.dtype, "device": tensor.device, **given}  # type: ignore[typeddict-item]


def empty(*sizes: Dims, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor whose elements are not set."""
    return Factory(options).empty(integers(sizes, size))


def zeros(*sizes: Dims, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return Factory(options).make(ops.full, integers(sizes, size), 0)


def ones(*sizes: Dims, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return Factory(options).make(ops.full, integers(sizes, size), 1)


def full(size: Sequence[int], fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """A tensor of one value, whose Python type gives the default dtype."""
    dtype = _C.result_type(fill_value)
    return _filled(Factory(options, None if dtype.is_floating_point else dtype), size, fill_value)


def scalar_tensor(s: float, **options: Unpack[Options]) -> Tensor:
    """A 0-d tensor, of the default dtype unless another is given."""
    return _filled(Factory(options), (), s)


def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """A tensor like `input` in shape, dtype, device and layout, whose elements are not set."""
    return Factory(options, like=input).empty(input.shape)


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Zeros like `input` in shape, dtype, device and layout."""
    return Factory(options, like=input).make(ops.full, input.shape, 0)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Ones like `input` in shape, dtype, device and layout."""
    return Factory(options, like=input).make(ops.full, input.shape, 1)


def full_like(input: Tensor, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """One value, like `input` in shape, dtype, device and layout."""
    return _filled(Factory(options, like=input), input.shape, fill_value)


def new_empty(
    self: Tensor, *sizes: Dims, size: Sequence[int] | None = None, **options: Unpack[Options]
) -> Tensor:
    """`empty`, with this tensor's dtype and device by default."""
    return empty(*sizes, size=size, **_beside(self, options))


def new_zeros(
    self: Tensor, *sizes: Dims, size: Sequence[int] | None = None, **options: Unpack[Options]
) -> Tensor:
    """`zeros`, with this tensor's dtype and device by default."""
    return zeros(*sizes, size=size, **_beside(self, options))


def new_ones(
    self: Tensor, *sizes: Dims, size: Sequence[int] | None = None, **options: Unpack[Options]
) -> Tensor:
    """`ones`, with this tensor's dtype and device by default."""
    return ones(*sizes, size=size, **_beside(self, options))


def new_full(
    self: Tensor, size: Sequence[int], fill_value: Operand, **options: Unpack[Options]
) -> Tensor:
    """`full`, with this tensor's dtype and device by default."""
    return full(size, fill_value, **_beside(self, options))


def arange(
    start: Operand = 0, end: Operand | None = None, step: Operand = 1, **options: Unpack[Options]
) -> Tensor:
    """`start, start + step, ...` up to but not including `end`. A lone argument is the end."""
    if end is None:
        start, end = 0, start
    first, last, stride = _number(start), _number(end), _number(step)
    if stride == 0 or not is_finite(last - first) or (last - first) * stride < 0:
        raise RuntimeError(f"arange: a step of {stride} does not lead from {first} to {last}")
    if all(isinstance(each, int) for each in (first, last, stride)):
        factory, count = Factory(options, _types.int64), -((first - last) // stride)
    else:
        factory, count = Factory(options), math.ceil((last - first) / stride)
    return factory.make(ops.arange, (count,), first, stride)


def linspace(start: Operand, end: Operand, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    if not isinstance(start, complex) and not isinstance(end, complex):
        return Factory(options).make(ops.linspace, (steps,), as_float(start), as_float(end))
    factory = Factory(options, _C.get_default_dtype().to_complex())
    if not factory.dtype.is_complex:
        raise RuntimeError(f"linspace: complex ends need a complex dtype, but got {factory.dtype}")
    return factory.make(ops.linspace, (steps,), complex(start), complex(end))


def logspace(
    start: Operand, end: Operand, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    """`base` to the powers of `linspace(start, end, steps)`."""
    factory = Factory(options)
    exponents = linspace(start, end, steps, dtype=_types.float64, device=factory.device)
    return factory.finish(cast(ops.pow(base, exponents), factory.dtype))


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal."""
    factory = Factory(options)
    rows = ops.iota((n, 1), 0, factory.device)
    columns = ops.iota((n if m is None else m,), 0, factory.device)
    return factory.finish(cast(rows == columns, factory.dtype))


def _triangle_indices(row: int, col: int, offset: int, upper: bool, options: Options) -> Tensor:
    factory = Factory(options, _types.int64)
    inside = ops.triangle(ones(row, col, dtype=_types.bool_, device=factory.device), offset, upper)
    return factory.finish(cast(_C.nonzero(inside).t().contiguous(), factory.dtype))


def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and columns of the elements that `tril` keeps, as `[2, count]`."""
    return _triangle_indices(row, col, offset, False, options)


def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and columns of the elements that `triu` keeps, as `[2, count]`."""
    return _triangle_indices(row, col, offset, True, options)
