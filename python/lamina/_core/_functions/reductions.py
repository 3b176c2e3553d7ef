"""Reductions over some dimensions or all. They take NumPy's `axis` and `keepdims` too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, overload

from lamina import _C
from lamina._core import _types
from lamina._core._functions.support import (
    Dims,
    NumpyNames,
    ValuesIndices,
    apply,
    cast,
    floating,
    is_inexact,
    known_sizes,
    ops,
    renamed,
    store,
    store_pair,
    takes_axis,
    widened,
)

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "count_nonzero", "log_softmax",
    "logsumexp", "max", "mean", "min", "nanmean", "nansum", "prod", "softmax", "sum",
]  # fmt: skip


def reduced_over(
    input: Tensor, dim: Any, keepdim: bool, names: NumpyNames
) -> tuple[Sequence[int], bool]:
    """The attributes of a reduction op. No dimension means all."""
    if names:
        dim, keepdim = renamed(dim, keepdim, names)
    if not isinstance(input, _C.TensorBase):
        raise TypeError(f"expected a tensor to reduce, but got {type(input).__name__}")
    if dim is not None and not isinstance(dim, (tuple, list)):
        return (dim,), keepdim
    return dim or tuple(range(input.ndim)), keepdim


def sum(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The sum, in `dtype` if one is given. Integers and bools otherwise add up as int64."""
    if dtype is None and out is None:
        return ops.sum(input, *reduced_over(input, dim, keepdim, names))
    return store(
        cast(ops.sum(cast(input, dtype), *reduced_over(input, dim, keepdim, names)), dtype), out
    )


def mean(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The mean of floating-point elements, in `dtype` if one is given."""
    if dtype is None and out is None:
        return ops.mean(input, *reduced_over(input, dim, keepdim, names))
    return store(ops.mean(cast(input, dtype), *reduced_over(input, dim, keepdim, names)), out)


def prod(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The product, in `dtype` if one is given. Integers and bools otherwise give int64."""
    return store(
        cast(ops.prod(cast(input, dtype), *reduced_over(input, dim, keepdim, names)), dtype), out
    )


def nansum(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """The sum of the elements that are not NaN."""
    return sum(ops.where(ops.isnan(input), False, input), dim, keepdim, dtype=dtype)


def nanmean(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """The mean of the elements that are not NaN."""
    input = cast(input, dtype)
    if not is_inexact(input.dtype):
        raise RuntimeError(f"nanmean: the input must be floating point, but got {input.dtype}")
    count = sum(~ops.isnan(input), dim, keepdim)
    return cast(nansum(widened(input), dim, keepdim) / count, input.dtype)


def count_nonzero(input: Tensor, dim: Dims | None = None) -> Tensor:
    """How many elements are not zero."""
    return sum(input != 0, dim)


def _logical(op: Any, input: Tensor, dim: Any, keepdim: bool, names: NumpyNames) -> Tensor:
    # Unlike the other reductions, these reduce nothing for an empty list of dimensions.
    is_nothing = isinstance(dim, Sequence) and not dim
    attrs = ((), keepdim) if is_nothing else reduced_over(input, dim, keepdim, names)
    return cast(op(input, *attrs), _types.uint8 if input.dtype is _types.uint8 else None)


def any(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """Whether some element is not zero."""
    return store(_logical(ops.any, input, dim, keepdim, names), out)


def all(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """Whether no element is zero."""
    return store(_logical(ops.all, input, dim, keepdim, names), out)


def logsumexp(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """`log(sum(exp(input)))`, with no overflow on the way."""
    return store(ops.logsumexp(floating(input), *reduced_over(input, dim, keepdim, names)), out)


@takes_axis
def softmax(
    input: Tensor, dim: int, dtype: _types.dtype | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`exp(input)`, scaled to add up to 1 along `dim`. The input is first cast to `dtype`."""
    return apply(ops.softmax, out, cast(input, dtype), dim)


@takes_axis
def log_softmax(
    input: Tensor, dim: int, dtype: _types.dtype | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The logarithm of `softmax`, accurate where that underflows."""
    return apply(ops.log_softmax, out, cast(input, dtype), dim)


def _extreme(op: Any, input: Tensor, dim: Any, keepdim: bool, names: NumpyNames) -> Tensor:
    dims, keepdim = reduced_over(input, dim, keepdim, names)
    if dim is None and len(dims) == input.ndim and 0 in known_sizes(input):
        raise RuntimeError(f"{op.name}: a tensor of shape {list(input.shape)} has no extreme")
    result: Tensor = op(input, dims, keepdim)
    return result


def amax(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The greatest element. Ties share the gradient."""
    return store(_extreme(ops.amax, input, dim, keepdim, names), out)


def amin(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The least element. Ties share the gradient."""
    return store(_extreme(ops.amin, input, dim, keepdim, names), out)


class MinMax(NamedTuple):
    """The result of `aminmax`."""

    min: Tensor
    max: Tensor


def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinMax:
    """The least and the greatest element."""
    return MinMax(amin(input, dim, keepdim), amax(input, dim, keepdim))


def _min_or_max(
    side: str, input: Tensor, dim: Any, keepdim: bool, other: Any, out: Any, names: NumpyNames
) -> Any:
    if names:
        dim, keepdim = renamed(dim, keepdim, names)
    if other is not None or isinstance(dim, _C.TensorBase):
        return apply(getattr(ops, side + "imum"), out, input, dim if other is None else other)
    if dim is None:
        return store(_extreme(getattr(ops, "a" + side), input, None, keepdim, {}), out)
    return store_pair(getattr(_C.ops, side + "_with_index")(input, (dim,), keepdim), out)


@overload
def max(input: Tensor, other: Tensor = ..., /, *, out: Tensor | None = None) -> Tensor: ...
@overload
def max(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> ValuesIndices: ...
def max(
    input: Tensor,
    dim: Any = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    out: Any = None,
    **names: Unpack[NumpyNames],
) -> Any:
    """The greatest element; along `dim`, with its first position; or `maximum(input, other)`."""
    return _min_or_max("max", input, dim, keepdim, other, out, names)


@overload
def min(input: Tensor, other: Tensor = ..., /, *, out: Tensor | None = None) -> Tensor: ...
@overload
def min(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> ValuesIndices: ...
def min(
    input: Tensor,
    dim: Any = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    out: Any = None,
    **names: Unpack[NumpyNames],
) -> Any:
    """The least element; along `dim`, with its first position; or `minimum(input, other)`."""
    return _min_or_max("min", input, dim, keepdim, other, out, names)


def argmax(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The first position of the greatest element, along `dim` or in the flattened tensor."""
    return store(
        _C.ops.max_with_index(input.detach(), *reduced_over(input, dim, keepdim, names))[1], out
    )


def argmin(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The first position of the least element, along `dim` or in the flattened tensor."""
    return store(
        _C.ops.min_with_index(input.detach(), *reduced_over(input, dim, keepdim, names))[1], out
    )
