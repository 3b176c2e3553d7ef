"""Sorting and what builds on it. NaN counts as the greatest value, and every sort is stable."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lamina import _C
from lamina._core import _types
from lamina._core._functions.support import (
    Operand,
    ValuesIndices,
    cast,
    check,
    ops,
    require_rank,
    store,
    store_pair,
    takes_axis,
    widened,
)

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "argsort", "bincount", "bucketize", "histc", "isin", "kthvalue", "median", "quantile",
    "searchsorted", "sort", "topk", "unique", "unique_consecutive",
]  # fmt: skip

type Pair = Sequence[Tensor]


def _first_sorted(input: Tensor, dim: int, descending: bool, count: int | None = None) -> Pair:
    if input.ndim == 0:
        return [each.squeeze(0) for each in _first_sorted(input[None], dim, descending, count)]
    pair: Pair = _C.ops.sort(input, dim, descending, (input.size(dim) if count is None else count,))
    return pair


@takes_axis
def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    stable: bool | None = False,
    *,
    out: Pair | None = None,
) -> ValuesIndices:
    """The elements in order along `dim`, and where each came from."""
    return store_pair(_first_sorted(input, dim, descending), out)


@takes_axis
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False
) -> Tensor:
    """The positions along `dim` that put the elements in order."""
    return _first_sorted(input.detach(), dim, descending)[1]


@takes_axis
def topk(
    input: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: Pair | None = None,
) -> ValuesIndices:
    """The `k` greatest or least elements along `dim`, always in order, and their positions."""
    return store_pair(_first_sorted(input, dim, largest, k), out)


def _kept(pair: Pair, dim: int, keepdim: bool) -> Pair:
    return pair if keepdim else [each.squeeze(dim) for each in pair]


def _length(name: str, input: Tensor, dim: int) -> int:
    length = input.size(dim) if input.ndim else 1
    if length == 0:
        raise IndexError(f"{name}: dimension {dim} of {list(input.shape)} is empty")
    return length


def kthvalue(
    input: Tensor, k: int, dim: int = -1, keepdim: bool = False, *, out: Pair | None = None
) -> ValuesIndices:
    """The `k`th least element along `dim`, counting from 1, and its position."""
    length = _length("kthvalue", input, dim)
    if not 1 <= k <= length:
        raise RuntimeError(f"kthvalue: k must be from 1 to {length}, but got {k}")
    pair = _first_sorted(input, dim, False, k)
    if input.ndim:
        pair = _kept([each.narrow(dim, k - 1, 1) for each in pair], dim, keepdim)
    return store_pair(pair, out)


@takes_axis
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower median, or NaN if there is one: of all elements, or along `dim` with its place."""
    if dim is None:
        return (
            median(input.flatten(), 0).values if input.numel() else input.new_full((), float("nan"))
        )
    length = _length("median", input, dim)
    nans = ops.isnan(input).sum(dim, keepdim=True)
    position = ops.where(nans > 0, length - nans, (length - 1) // 2)
    pair = [each.gather(dim, position) for each in _first_sorted(input, dim, False)]
    return ValuesIndices(*_kept(pair, dim, keepdim))


def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The value below which a fraction `q` of the elements lie. A vector `q` adds dimension 0.

    Between elements it is "linear", "lower", "higher", "nearest" or "midpoint".
    """
    fractions = widened(input).new_tensor(q) if isinstance(q, list | tuple) else q
    return ops.quantile(input, fractions, () if dim is None else (dim,), keepdim, interpolation)


def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Where each value would go in the sorted last dimension: left or right of its equals."""
    if side not in (None, "left", "right") or (side == "left" and right):
        raise RuntimeError(f"searchsorted: cannot take side={side!r} with right={right}")
    sequence = sorted_sequence if sorter is None else sorted_sequence.gather(-1, sorter)
    dtype = _C.result_type(sequence, input)
    values = (
        input if isinstance(input, _C.TensorBase) else sequence.new_full((), input, dtype=dtype)
    )
    rows = values.flatten() if sequence.ndim == 1 else values
    found = ops.searchsorted(cast(sequence, dtype), cast(rows, dtype), right or side == "right")
    return store(cast(found.view(values.shape), _types.int32 if out_int32 else None), out)


def bucketize(
    input: Operand,
    boundaries: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The bucket of each value, given a sorted vector of boundaries."""
    require_rank("bucketize", 1, boundaries)
    return searchsorted(boundaries, input, out_int32=out_int32, right=right, out=out)


def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element equals some test element. Repeats do no harm."""
    if not isinstance(test_elements, _C.TensorBase):
        found = ops.eq(elements, test_elements)
    elif not isinstance(elements, _C.TensorBase):
        found = ops.eq(test_elements, elements).any()
    elif test_elements.numel() == 0:
        found = elements.new_zeros(elements.shape, dtype=_types.bool_)
    else:
        ordered = sort(test_elements.detach().flatten()).values
        nearest = searchsorted(ordered, elements).clamp_max(ordered.numel() - 1)
        found = ordered.take(nearest) == elements
    return ~found if invert else found


def _distinct(
    input: Tensor, dim: int | None, sorts: bool, return_inverse: bool, return_counts: bool
) -> Any:
    """Collapses each run of equal elements or slices, after sorting them if asked to."""
    columns = 1
    if dim is not None:
        dim = _C.wrap_dim(dim, input.ndim)
        columns = math.prod(size for other, size in enumerate(input.shape) if other != dim)
    is_start, items, *details = _C.ops.runs(
        input.detach(),
        () if dim is None else (dim,),
        columns * sorts,
        return_inverse,
        return_counts,
    )
    starts = _C.nonzero(is_start)[:, 0]
    results = [items[starts].movedim(0, dim) if dim else items[starts], *details]
    if return_counts:
        results[-1] = results[-1][starts]
    return tuple(results) if len(results) > 1 else results[0]


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in order.

    If asked, a tuple that adds where each of the input's went, and how often each occurs.
    """
    return _distinct(input, dim, True, return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """As `unique`, but only neighbours are merged."""
    return _distinct(input, dim, False, return_inverse, return_counts)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, ... occurs in a vector of integers, or the sum of its weights."""
    require_rank("bincount", 1, input)
    if input.dtype.is_floating_point or input.dtype is _types.bool_ or minlength < 0:
        raise RuntimeError(f"bincount: cannot count {input.dtype} with minlength={minlength}")
    check(input >= 0, "bincount: the input must not be negative")
    if weights is None:
        weights = input.new_ones(input.shape, dtype=_types.int64)
    elif weights.dtype is not _types.float32:
        weights = cast(weights, _types.float64)
    length = max(int(input.max()) + 1 if input.numel() else 0, minlength)
    return weights.new_zeros(length).index_add(0, input.long(), weights)


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Counts in equal bins from `min` to `max`, or if those are equal over the data's range."""
    if bins <= 0 or min > max:
        raise RuntimeError(f"histc: cannot make {bins} bins from {min} to {max}")
    values = cast(input.detach().flatten(), _types.float64)
    low, high = values.aminmax() if min == max and values.numel() else values.new_tensor([min, max])
    check(ops.isfinite(high - low), "histc: the range must be finite")
    margin = low == high
    low, high = low - margin.double(), high + margin.double()
    position = ((values - low) * bins / (high - low)).long().clamp(0, bins - 1)
    is_inside = ((values >= low) & (values <= high)).long()
    return cast(is_inside.new_zeros(bins).index_add(0, position, is_inside), input.dtype)
