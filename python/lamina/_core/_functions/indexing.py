"""Reading and writing at positions that tensors give: gathers, scatters and masks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from lamina import _C
from lamina._core import _types
from lamina._core._functions import views
from lamina._core._functions.support import (
    Operand,
    along,
    apply,
    as_checked_element,
    as_element,
    cast,
    check,
    is_inexact,
    ops,
    require_rank,
    require_storable_beside,
    store,
    takes_axis,
    widened,
)

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "argwhere", "gather", "index_add", "index_copy", "index_fill", "index_put", "index_reduce",
    "index_select", "masked_fill", "masked_scatter", "masked_select", "nonzero", "put", "scatter",
    "scatter_add", "scatter_reduce", "take", "take_along_dim", "where",
]  # fmt: skip


def _require_tensor(name: str, role: str, value: object) -> None:
    if not isinstance(value, _C.TensorBase):
        raise TypeError(f"{name}: the {role} must be a tensor, but got {type(value).__name__}")


def _positions(name: str, index: Tensor) -> Tensor:
    _require_tensor(name, "index", index)
    if index.dtype not in (_types.int64, _types.int32):
        raise RuntimeError(f"{name}: the index must be int64 or int32, but got {index.dtype}")
    return index


def _long_positions(name: str, index: Tensor, kind: type[Exception] = RuntimeError) -> Tensor:
    _require_tensor(name, "index", index)
    if index.dtype is not _types.int64:
        raise kind(f"{name}: the index must be int64, but got {index.dtype}")
    return index


def _vector(name: str, index: Tensor, kind: type[Exception] = IndexError) -> Tensor:
    if index.ndim > 1:
        raise kind(f"{name}: the index must be a vector, but got {list(index.shape)}")
    return index if index.ndim else index[None]


def _from_the_front(name: str, index: Tensor) -> Tensor:
    """A vector of positions for a function in which -1 is an error, and not the last one."""
    return ops.non_negative_index(_vector(name, _positions(name, index)), name)


def _is_empty(name: str, input: Tensor, dim: int, index: Tensor) -> bool:
    """Whether a gather or scatter has nothing to do. Its index may then have any dtype and rank."""
    _require_tensor(name, "index", index)
    _C.wrap_dim(dim, input.ndim)
    return index.numel() == 0


def _mask(name: str, mask: Tensor) -> Tensor:
    if mask.dtype is not _types.bool_:
        raise RuntimeError(f"{name}: the mask must be bool, but got {mask.dtype}")
    return mask


def _require_dtype(name: str, input: Tensor, source: Tensor) -> None:
    _require_tensor(name, "source", source)
    if source.dtype is not input.dtype:
        raise RuntimeError(f"{name}: the source must be {input.dtype}, but got {source.dtype}")


def _with_a_dimension(*operands: Any) -> list[Any]:
    return [x[None] if isinstance(x, _C.TensorBase) and x.ndim == 0 else x for x in operands]


@takes_axis
def gather(
    input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False, out: Tensor | None = None
) -> Tensor:
    """For each element of `index`, that of `input` in its place but at that position in `dim`."""
    if sparse_grad:
        raise NotImplementedError("gather: there are no sparse gradients; pass sparse_grad=False")
    if _is_empty("gather", input, dim, index):
        return store(ops.clone(input.flatten()[:0]).view(index.shape), out)
    if _positions("gather", index).ndim and input.ndim:
        return store(ops.take_along(input, index, dim), out)
    return store(ops.take_along(*_with_a_dimension(input, index), dim).view(index.shape), out)


@takes_axis
def take_along_dim(
    input: Tensor, indices: Tensor, dim: int | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`gather` with broadcasting, or with no `dim` on the flattened tensors."""
    _long_positions("take_along_dim", indices)
    if dim is None:
        return gather(input.flatten(), 0, indices.flatten(), out=out)
    if input.ndim != indices.ndim:
        raise RuntimeError(f"take_along_dim: got {input.ndim} and {indices.ndim} dimensions")
    dim = _C.wrap_dim(dim, input.ndim)
    sizes = list(
        views.broadcast_shapes(
            *((*x.shape[:dim], 1, *x.shape[dim + 1 :]) for x in (input, indices))
        )
    )
    sizes[dim] = -1
    size = input.size(dim)
    indices = ops.where((indices < 0) & (indices >= -size), indices + size, indices)
    return gather(input.expand(sizes), dim, indices.expand(sizes), out=out)


def take(input: Tensor, index: Tensor) -> Tensor:
    """Elements of the flattened tensor, in the shape of `index`."""
    return input.flatten()[_long_positions("take", index).flatten()].view(index.shape)


def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with the elements of `source` written or added where `take` would read."""
    _long_positions("put", index)
    _require_dtype("put", input, source)
    if source.numel() != index.numel():
        raise IndexError(f"put: got {source.numel()} elements for {index.numel()} positions")
    flat = index_put(input.flatten(), (index.flatten(),), source.flatten(), accumulate)
    return flat.view(input.shape)


@takes_axis
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The slices at these positions along `dim`."""
    index = _from_the_front("index_select", index)
    dim = _C.wrap_dim(dim, input.ndim)
    return store(input[along(dim, index)] if input.ndim else input[None][index].view(()), out)


def _scattered(
    op: Any, input: Tensor, index: Tensor, source: Operand, dim: int, how: bool | str
) -> Tensor:
    if _is_empty("scatter", input, dim, index):
        return ops.clone(input)
    result: Tensor = op(*_with_a_dimension(input, _positions("scatter", index), source), dim, how)
    return result if input.ndim else result[0]


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Writes `src`, a tensor or a number, where `gather` would read; or adds or multiplies it."""
    source = value if src is None else src
    if source is None:
        raise TypeError("scatter: needs src or value")
    if isinstance(source, _C.TensorBase):
        _require_dtype("scatter", input, source)
    else:
        source = as_element(source, input.dtype)
    if reduce is None:
        return store(_scattered(ops.put_along, input, index, source, dim, False), out)
    if reduce not in ("add", "multiply"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', but got {reduce!r}")
    if not isinstance(source, _C.TensorBase):
        source = input.new_full(index.shape, source)
    return scatter_reduce(input, dim, index, source, "sum" if reduce == "add" else "prod", out=out)


def scatter_add(
    input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """Adds `src` where `gather` would read. Repeated positions add up."""
    _require_dtype("scatter_add", input, src)
    total = _scattered(ops.put_along, widened(input), index, widened(src), dim, True)
    return store(cast(total, input.dtype), out)


def _identity(reduce: str, dtype: _types.dtype) -> float:
    if reduce not in ("amax", "amin"):
        return reduce == "prod"
    if dtype.is_floating_point:
        most = math.inf if dtype._traits.specials == "ieee" else _types.finfo(dtype).max
        return -most if reduce == "amax" else most
    if dtype is _types.bool_:
        return reduce == "amin"
    return _types.iinfo(dtype).min if reduce == "amax" else _types.iinfo(dtype).max


def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """Reduces what `scatter` sends to each place, by "sum", "prod", "mean", "amax" or "amin"."""
    reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        raise RuntimeError(f"scatter_reduce: there is no reduction {reduce!r}")
    _require_dtype("scatter_reduce", input, src)
    if not include_self:
        input = scatter(input, dim, index, _identity(reduce, input.dtype))
    if reduce == "sum":
        return scatter_add(input, dim, index, src, out=out)
    if reduce != "mean":
        return store(_scattered(ops.scatter_reduce, input, index, src, dim, reduce), out)
    total = scatter_add(widened(input), dim, index, widened(src))
    own = input.new_full(input.shape, include_self, dtype=_types.int64)
    count = _scattered(ops.put_along, own, index, 1, dim, True).clamp_min(1)
    mean = total / count if is_inexact(input.dtype) else total // count
    return store(cast(mean, input.dtype), out)


def _slices(
    name: str,
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    if_miscounted: type[Exception] = RuntimeError,
) -> tuple[int, Tensor]:
    """Checks that `source` has a slice of `input` for each position."""
    dim, index = _C.wrap_dim(dim, input.ndim), _from_the_front(name, index)
    _require_dtype(name, input, source)
    expected = [*input.shape[:dim], index.numel(), *input.shape[dim + 1 :]]
    given = list(source.shape or (1,))
    if given != expected:
        is_miscounted = len(given) != len(expected) or given[dim] != expected[dim]
        kind = if_miscounted if is_miscounted else RuntimeError
        raise kind(f"{name}: the source must be {expected}, but got {list(source.shape)}")
    return dim, index


def index_add(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """Adds `alpha` times each slice of `source` at its position along `dim`."""
    dim, index = _slices("index_add", input, dim, index, source)
    require_rank("index_add", input.ndim, source)
    terms = widened(source) if alpha == 1 else widened(source) * as_element(alpha, input.dtype)
    total = ops.add_at(*_with_a_dimension(widened(input), terms), index, (dim,))
    return store(cast(total if input.ndim else total[0], input.dtype), out)


def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """As `index_add`, but reduces the slices by "prod", "mean", "amax" or "amin"."""
    if reduce not in ("prod", "mean", "amax", "amin"):
        raise RuntimeError(f"index_reduce: there is no reduction {reduce!r}")
    dim, index = _slices("index_reduce", input, dim, index, source)
    require_rank("index_reduce", input.ndim, source)
    places = index.view([-1 if each == dim else 1 for each in range(source.ndim)])
    return scatter_reduce(
        input, dim, places.expand(source.shape), source, reduce, include_self=include_self, out=out
    )


def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Writes each slice of `source` at its position along `dim`."""
    _long_positions("index_copy", index)
    dim, index = _slices("index_copy", self, dim, index, source, IndexError)
    _with_a_dimension(self)[0][along(dim, index)] = source
    return self


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy with each slice of `source` at its position along `dim`."""
    return index_copy_(ops.clone(input), dim, index, source)


def index_fill_(self: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """Fills the slices at these positions along `dim`."""
    index = _vector("index_fill", _long_positions("index_fill", index, IndexError), RuntimeError)
    subscript = along(_C.wrap_dim(dim, self.ndim), index)
    _with_a_dimension(self)[0][subscript] = as_checked_element(value, self.dtype)
    return self


def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """A copy with the slices at these positions along `dim` filled."""
    return index_fill_(ops.clone(input), dim, index, value)


def index_put_(
    self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """`self[indices] = values`; or adds them, also where positions repeat."""
    if not isinstance(indices, (tuple, list)):
        raise TypeError(f"index_put: expected a tuple of indices, but got {type(indices).__name__}")
    if not indices:
        raise RuntimeError("index_put: needs at least one index")
    for index in indices:
        _require_tensor("index_put", "index", index)
    _require_dtype("index_put", self, values)
    if not accumulate:
        self[tuple(indices)] = values
        return self
    positions: list[Tensor] = []
    for index in indices:
        if index.dtype in (_types.int64, _types.int32):
            positions.append(index)
        elif index.dtype not in (_types.bool_, _types.uint8):
            raise IndexError(
                f"index_put: an index must be int64, int32 or a mask, not {index.dtype}"
            )
        elif index.shape == self.shape[len(positions) : len(positions) + index.ndim]:
            positions += nonzero(index, as_tuple=True)
        else:
            raise IndexError(f"a mask of {list(index.shape)} does not match {list(self.shape)}")
    if len(positions) > self.ndim:
        raise IndexError(f"too many indices for {list(self.shape)}: got {len(positions)}")
    dims = tuple(range(len(positions)))
    _C.copy_(self, ops.add_at(widened(self), widened(values), *positions, dims))
    return self


def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy with `values` written or added at `indices`."""
    return index_put_(ops.clone(input), indices, values, accumulate)


def masked_fill(
    input: Tensor, mask: Tensor, value: Operand, *, out: Tensor | None = None
) -> Tensor:
    """`value` where the mask is true, and `input` elsewhere."""
    element = as_checked_element(value, input.dtype)
    return apply(ops.where, out, _mask("masked_fill", mask), element, input)


def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements where the mask is true, as a vector."""
    input, mask = views.broadcast_tensors(*_with_a_dimension(input, _mask("masked_select", mask)))
    return store(input[mask], out)


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Elements of `source` in turn where the mask is true, and `input` elsewhere."""
    _require_dtype("masked_scatter", input, source)
    input, mask = views.broadcast_tensors(input, _mask("masked_scatter", mask))
    turns = mask.flatten().cumsum(0)
    check(turns <= source.numel(), "masked_scatter: the source has too few elements for the mask")
    if source.numel() == 0:
        return ops.clone(input)
    taken = source.flatten()[(turns - 1).clamp(0, source.numel() - 1)]
    return ops.where(mask, taken.view(mask.shape), input)


@overload
def nonzero(
    input: Tensor, *, as_tuple: Literal[False] = False, out: Tensor | None = None
) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    """The positions of the elements that are not zero: as rows, or as a vector per dimension."""
    if not as_tuple:
        return store(_C.nonzero(input), out)
    if out is not None:
        raise TypeError("nonzero: out cannot be used with as_tuple")
    positions = _C.nonzero(*_with_a_dimension(input))
    return tuple(positions[:, dim] for dim in range(max(input.ndim, 1)))


def argwhere(input: Tensor) -> Tensor:
    """The positions of the elements that are not zero, as rows."""
    return _C.nonzero(input)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(
    condition: Tensor, input: Operand, other: Operand, *, out: Tensor | None = None
) -> Tensor: ...
def where(
    condition: Tensor,
    input: Operand | None = None,
    other: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """`input` where the condition holds and `other` elsewhere; with neither, where it holds."""
    if input is None and other is None and out is None:
        return nonzero(condition, as_tuple=True)
    require_storable_beside(input, other)
    require_storable_beside(other, input)
    if isinstance(condition, _C.TensorBase) and condition.dtype is _types.uint8:
        condition = cast(condition, _types.bool_)
    return apply(ops.where, out, condition, input, other)
