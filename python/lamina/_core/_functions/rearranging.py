"""Functions that copy elements to new places: joining, repeating, flipping and masking by place."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lamina import _C
from lamina._core import _types
from lamina._core._functions import views
from lamina._core._functions.settings import is_tensor
from lamina._core._functions.support import (
    Dims,
    along,
    apply,
    check,
    integers,
    ops,
    require_rank,
    store,
    takes_axis,
    wrap_dims,
)

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "block_diag", "cartesian_prod", "cat", "column_stack", "concat", "concatenate", "diag",
    "diag_embed", "diff", "dstack", "flip", "fliplr", "flipud", "hstack", "repeat_interleave",
    "roll", "rot90", "row_stack", "stack", "tile", "tril", "triu", "vstack",
]  # fmt: skip


def _parts(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{name}: expected a list or tuple, but got {type(tensors).__name__}")
    for part in tensors:
        if not isinstance(part, _C.TensorBase) and not is_tensor(part):
            raise TypeError(f"{name}: expected tensors, but got {type(part).__name__}")
    return tensors


@takes_axis
def cat(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Joins tensors along a dimension that they have."""
    if not _parts("cat", tensors):
        raise ValueError("cat: expected at least one tensor")
    return store(apply(ops.cat, None, *tensors, dim), out)


@takes_axis
def stack(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Joins tensors of one shape along a new dimension."""
    if not _parts("stack", tensors):
        raise RuntimeError("stack: expected at least one tensor")
    shape = tensors[0].shape
    for number, part in enumerate(tensors):
        if part.shape != shape:
            raise RuntimeError(
                f"stack: tensors must have one shape, but got {list(shape)} at entry 0 and "
                f"{list(part.shape)} at entry {number}"
            )
    dim = _C.wrap_dim(dim, len(shape) + 1)
    new_axis = along(dim, None)
    return store(apply(ops.cat, None, *(part[new_axis] for part in tensors), dim), out)


def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Joins vectors end to end, and other tensors along dimension 1."""
    parts = views.atleast_1d(_parts("hstack", tensors))
    return cat(parts, 1 if parts and parts[0].ndim > 1 else 0, out=out)


def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Joins along dimension 0, with vectors as rows."""
    return cat(views.atleast_2d(_parts("vstack", tensors)), 0, out=out)


def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Joins along dimension 2, which is added where it is missing."""
    return cat(views.atleast_3d(_parts("dstack", tensors)), 2, out=out)


def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Joins along dimension 1, with vectors as columns."""
    parts = _parts("column_stack", tensors)
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in parts], 1, out=out)


def repeat(self: Tensor, *counts: Dims, repeats: Sequence[int] | None = None) -> Tensor:
    """Copies of the whole tensor, so many along each dimension. Extra counts add leading ones."""
    repeats = integers(counts, repeats)
    if len(repeats) < self.ndim or any(count < 0 for count in repeats):
        raise RuntimeError(f"repeat: cannot repeat {list(self.shape)} by {list(repeats)}")
    pairs = list(zip(repeats, (1,) * (len(repeats) - self.ndim) + self.shape, strict=True))
    spaced = _C.view(self, [n for _, size in pairs for n in (1, size)])
    copies = _C.expand(spaced, [n for pair in pairs for n in pair])
    dense = copies.clone(memory_format=_types.contiguous_format)
    return _C.view(dense, [count * size for count, size in pairs])


def tile(input: Tensor, *counts: Dims, dims: Sequence[int] | None = None) -> Tensor:
    """As `Tensor.repeat`, but missing leading counts are 1."""
    dims = integers(counts, dims)
    return repeat(input, (*[1] * (input.ndim - len(dims)), *dims))


def _owners(repeats: Tensor, total: int | None) -> Tensor:
    """Each position of `repeats`, as many times as it says."""
    require_rank("repeat_interleave", 1, repeats)
    if repeats.dtype not in (_types.int32, _types.int64):
        raise RuntimeError(f"repeat_interleave: repeats must be integers, but got {repeats.dtype}")
    check(repeats >= 0, "repeat_interleave: repeats must not be negative")
    if total is None:
        total = int(repeats.sum())
    else:
        check(repeats.sum() == total, "repeat_interleave: output_size must be the sum of repeats")
    return ops.searchsorted(repeats.cumsum(0), ops.iota((total,), 0, repeats.device), True)


def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeats each element along `dim`, or of the flattened tensor, right after itself.

    A lone argument is the counts, and the positions are what is repeated.
    """
    if repeats is None:
        return _owners(input, output_size).to(input.dtype)
    if dim is None:
        input, dim = input.flatten(), 0
    dim = _C.wrap_dim(dim, input.ndim)
    length = input.size(dim)
    if isinstance(repeats, _C.TensorBase):
        if repeats.ndim > 1 or repeats.numel() not in (1, length):
            raise RuntimeError(f"repeat_interleave: got {list(repeats.shape)} counts for {length}")
        return input[along(dim, _owners(repeats.expand(length), output_size))]
    if repeats < 0 or output_size not in (None, length * repeats):
        raise RuntimeError(f"repeat_interleave: cannot repeat {length} elements {repeats} times")
    sizes = list(input.shape)
    sizes.insert(dim + 1, repeats)
    copies = _C.expand(input.unsqueeze(dim + 1), sizes)
    return copies.clone(memory_format=_types.contiguous_format).flatten(dim, dim + 1)


def flip(input: Tensor, *axes: Dims, dims: Dims | None = None) -> Tensor:
    """Reverses the order along some dimensions."""
    return ops.flip(input, integers(axes, (dims,) if isinstance(dims, int) else dims))


def fliplr(input: Tensor) -> Tensor:
    """Reverses the order along dimension 1."""
    return flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    """Reverses the order along dimension 0."""
    return flip(input, 0)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turns `k` times by a quarter, from the first of two dimensions toward the second."""
    first, second = wrap_dims(dims, input.ndim)
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return flipped.transpose(first, second) if k % 2 else flipped


def roll(input: Tensor, shifts: Dims, dims: Dims | None = None) -> Tensor:
    """Shifts along dimensions, or else along the flattened tensor, wrapping around."""
    if dims is None or (isinstance(dims, Sequence) and not dims):
        return roll(input.flatten(), shifts, 0).view(input.shape)
    shifts, dims = integers((shifts,)), integers((dims,))
    if len(shifts) != len(dims):
        raise RuntimeError(f"roll: got {len(shifts)} shifts for {len(dims)} dimensions")
    for shift, dim in zip(shifts, dims, strict=True):
        input = ops.roll(input, operator.index(shift), dim)
    return input


def tril(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Zeroes each matrix above a diagonal; a positive one is above the main one."""
    return apply(ops.triangle, out, input, operator.index(diagonal), False)


def triu(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Zeroes each matrix below a diagonal; a positive one is above the main one."""
    return apply(ops.triangle, out, input, operator.index(diagonal), True)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices that have the last dimension of `input` on a diagonal, and zeros elsewhere."""
    size = input.size(-1) + abs(offset)
    matrices = input.new_zeros((*input.shape[:-1], size, size))
    _C.copy_(views.diagonal(matrices, offset, -2, -1), input)
    return views.movedim(matrices, (-2, -1), (dim1, dim2))


def diag(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """A matrix with a vector on a diagonal, or a copy of that diagonal of a matrix."""
    if input.ndim == 1:
        return store(diag_embed(input, diagonal), out)
    require_rank("diag", 2, input)
    return apply(ops.clone, out, views.diagonal(input, diagonal))


def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The differences between neighbours along `dim`, taken `n` times."""
    if input.ndim == 0 or n < 0:
        raise RuntimeError(f"diff: cannot take {n} differences of shape {list(input.shape)}")
    if n == 0:
        return apply(ops.clone, out, input)
    dim = _C.wrap_dim(dim, input.ndim)
    if prepend is not None or append is not None:
        input = cat([part for part in (prepend, input, append) if part is not None], dim)
    subtract = ops.ne if input.dtype is _types.bool_ else ops.sub
    for _ in range(n):
        input = subtract(input[along(dim, slice(1, None))], input[along(dim, slice(-1))])
    return store(input, out)


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these matrices along its diagonal, and zeros elsewhere."""
    blocks = views.atleast_2d(_parts("block_diag", tensors))
    require_rank("block_diag", 2, *blocks)
    width, start, rows = sum(block.size(1) for block in blocks), 0, []
    for block in blocks:
        rows.append(block.new_zeros(block.size(0), width))
        _C.copy_(rows[-1].narrow(1, start, block.size(1)), block)
        start += block.size(1)
    return cat(rows)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Every way to pick one element of each vector, as rows."""
    require_rank("cartesian_prod", 1, *tensors)
    if len(tensors) == 1:
        return tensors[0]
    return stack([grid.flatten() for grid in views.meshgrid(*tensors)], 1)


concat = cat
concatenate = cat
row_stack = vstack
