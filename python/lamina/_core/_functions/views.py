"""Functions that show a tensor's memory in another shape. Only `reshape` and its kin may copy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lamina import _C
from lamina._core import _types
from lamina._core._functions.support import (
    Dims,
    along,
    integers,
    known_sizes,
    ops,
    takes_axis,
    wrap_dims,
)
from lamina._core._symbolic import as_index, is_symbolic, maximum, minimum

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "as_strided", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "broadcast_tensors",
    "broadcast_to", "chunk", "diagonal", "flatten", "meshgrid", "moveaxis", "movedim", "narrow",
    "permute", "ravel", "reshape", "select", "split", "split_with_sizes", "squeeze", "swapaxes",
    "swapdims", "t", "tensor_split", "transpose", "unbind", "unflatten", "unsqueeze",
]  # fmt: skip


def reshape(input: Tensor, *sizes: Dims, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in another shape, as a view if possible. One size may be -1."""
    return _C.reshape(input, integers(sizes, shape))


def view(
    self: Tensor, *sizes: Any, size: Sequence[int] | None = None, dtype: _types.dtype | None = None
) -> Tensor:
    """The same memory in another shape or as another dtype; raises if the strides do not allow it.

    With a dtype of another item size, the last size changes to match. No gradient passes.
    """
    if sizes and isinstance(sizes[0], _types.dtype):
        if len(sizes) > 1:
            raise TypeError(f"view takes a dtype or sizes, but got {sizes}")
        dtype = sizes[0]
    if dtype is not None:
        return _C.view_as_dtype(self, dtype)
    return _C.view(self, integers(sizes, size))


def expand(self: Tensor, *sizes: Dims, size: Sequence[int] | None = None) -> Tensor:
    """Repeats dimensions of size 1 and adds leading ones, without copying. -1 keeps a size."""
    return _C.expand(self, integers(sizes, size))


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """Repeats the tensor to this shape, without copying."""
    return _C.expand(input, size)


def broadcast_shapes(*shapes: Dims) -> _types.Size:
    """The shape that tensors of these shapes broadcast to."""
    backwards = (reversed(shape) if isinstance(shape, Sequence) else (shape,) for shape in shapes)
    result = []
    for sizes in itertools.zip_longest(*backwards, fillvalue=1):
        others = [size for size in sizes if size != 1]
        if any(size != others[0] or size < 0 for size in others):
            raise RuntimeError(f"the shapes {shapes} cannot be broadcast together")
        result.append(others[0] if others else 1)
    return _types.Size(reversed(result))


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Each tensor, repeated to their common shape."""
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(_C.expand(tensor, shape) for tensor in tensors)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the dimensions from `start_dim` to `end_dim` into one."""
    shape = known_sizes(input)
    start, end = _C.wrap_dim(start_dim, len(shape)), _C.wrap_dim(end_dim, len(shape))
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    if shape and start == end:
        return input
    if -1 in shape and (0 in shape or math.prod(shape[start : end + 1]) < -1):
        shape = input.shape
    return _C.reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector."""
    return _C.view(input.contiguous(), (-1,))


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Splits one dimension into several. One size may be -1."""
    dim = _C.wrap_dim(dim, input.ndim)
    length = input.size(dim)
    known = math.prod(size for size in sizes if size != -1)
    parts = [length // known if size == -1 and known else size for size in sizes]
    if not parts or math.prod(parts) != length or list(sizes).count(-1) > 1:
        raise RuntimeError(f"unflatten: sizes {list(sizes)} do not multiply to {length}")
    return _C.view(input, (*input.shape[:dim], *parts, *input.shape[dim + 1 :]))


@takes_axis
def squeeze(input: Tensor, dim: Dims | None = None, *more: int) -> Tensor:
    """Drops the dimensions of size 1: all, or those among `dim`."""
    rank = input.ndim
    dims = range(rank) if dim is None else wrap_dims(integers((dim, *more)), rank)
    return input[tuple(0 if d in dims and input.size(d) == 1 else slice(None) for d in range(rank))]


@takes_axis
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Inserts a dimension of size 1."""
    return input[along(_C.wrap_dim(dim, input.ndim + 1), None)]


def permute(input: Tensor, *order: Dims, dims: Sequence[int] | None = None) -> Tensor:
    """Reorders the dimensions."""
    return _C.permute(input, integers(order, dims))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swaps two dimensions."""
    rank = input.ndim
    first, second = _C.wrap_dim(dim0, rank), _C.wrap_dim(dim1, rank)
    order = list(range(rank))
    if rank:
        order[first], order[second] = second, first
    return _C.permute(input, order)


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. Vectors and scalars stay as they are."""
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dimensions, but got {list(input.shape)}")
    return transpose(input, 0, -1)


def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    """Moves dimensions to new positions; the others keep their order."""
    sources, targets = wrap_dims(source, input.ndim), wrap_dims(destination, input.ndim)
    if len(sources) != len(targets):
        raise RuntimeError(f"movedim: cannot move {source} to {destination}")
    moved = dict(zip(targets, sources, strict=True))
    others = (dim for dim in range(input.ndim) if dim not in sources)
    return _C.permute(input, [moved[d] if d in moved else next(others) for d in range(input.ndim)])


def _cut_dim(name: str, input: Tensor, dim: int) -> int:
    if input.ndim == 0:
        raise RuntimeError(f"{name}: the tensor must have at least one dimension")
    return _C.wrap_dim(dim, input.ndim)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """One position along a dimension, which is dropped."""
    return input[along(_C.wrap_dim(dim, input.ndim), as_index(index))]


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` positions along a dimension, from `start`."""
    dim = _cut_dim("narrow", input, dim)
    size, start = input.size(dim), as_index(start)
    if not -size <= start <= size:
        raise IndexError(f"narrow: start {start} is out of range for size {size}")
    first = start + size if start < 0 else start
    if not 0 <= length <= size - first:
        raise RuntimeError(f"narrow: {length} positions from {start} do not fit in size {size}")
    return input[along(dim, slice(first, first + length))]


@takes_axis
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Each position along a dimension."""
    dim = _C.wrap_dim(dim, input.ndim)
    return tuple(input[along(dim, index)] for index in range(input.size(dim)))


def _pieces(input: Tensor, dim: int, bounds: Sequence[int]) -> tuple[Tensor, ...]:
    return tuple(input[along(dim, slice(*pair))] for pair in itertools.pairwise(bounds))


@takes_axis
def split(tensor: Tensor, split_size_or_sections: Dims, dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts into pieces of one size, of which the last may be smaller, or of the listed sizes."""
    dim = _cut_dim("split", tensor, dim)
    length, sizes = tensor.size(dim), split_size_or_sections
    if isinstance(sizes, Sequence):
        if sum(sizes) != length or min(sizes, default=0) < 0:
            raise RuntimeError(f"split: sizes {list(sizes)} do not add up to {length}")
        return _pieces(tensor, dim, [0, *itertools.accumulate(sizes)])
    if sizes < 0 or (sizes == 0 and length):
        raise RuntimeError(f"split: the size of a piece must be positive, but got {sizes}")
    count = -(-length // sizes) if length else 1
    return _pieces(tensor, dim, [*(piece * sizes for piece in range(count)), length])


@takes_axis
def split_method(self: Tensor, split_size: Dims, dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts into pieces of one size, of which the last may be smaller, or of the listed sizes."""
    return split(self, split_size, dim)


@takes_axis
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts into at most `chunks` pieces of one size, of which the last may be smaller."""
    length = input.size(_cut_dim("chunk", input, dim))
    if chunks <= 0:
        raise RuntimeError(f"chunk: the number of pieces must be positive, but got {chunks}")
    size = -(-length // chunks)
    if is_symbolic(size):
        # These comparisons are simpler conditions than one on `length / size`.
        starts = itertools.takewhile(length.__gt__, (piece * size for piece in range(chunks)))
        return _pieces(input, _C.wrap_dim(dim, input.ndim), [*starts, length])
    return split(input, size if length else [0] * chunks, dim)


def tensor_split(
    input: Tensor, indices_or_sections: Dims | Tensor, dim: int = 0
) -> tuple[Tensor, ...]:
    """Cuts at the listed positions, or into that many pieces whose sizes differ by at most 1."""
    dim = _cut_dim("tensor_split", input, dim)
    given = indices_or_sections
    cuts = given.tolist() if isinstance(given, _C.TensorBase) else given
    if isinstance(cuts, Sequence):
        return _pieces(input, dim, [0, *cuts, input.size(dim)])
    if cuts <= 0:
        raise RuntimeError(f"tensor_split: the number of pieces must be positive, but got {cuts}")
    size, larger = divmod(input.size(dim), cuts)
    return _pieces(input, dim, [i * size + minimum(i, larger) for i in range(cuts + 1)])


def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows of `size` every `step` along a dimension, each laid out in a new last dimension."""
    dim = _C.wrap_dim(dimension, self.ndim)
    if self.ndim == 0:
        return unfold(self[None], 0, size, step)[0]
    sizes, steps = list(self.shape), [1] * self.ndim
    if not 0 <= size <= sizes[dim] or step <= 0:
        raise RuntimeError(f"unfold: cannot take {size} of {sizes[dim]} elements every {step}")
    sizes[dim], steps[dim] = (sizes[dim] - size) // step + 1, step
    return ops.view(self, [*sizes, size], [*range(self.ndim), dim], [*steps, 1], [0] * self.ndim)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A diagonal of two dimensions, as the last one. A positive `offset` is above the main one."""
    rows, columns = wrap_dims((dim1, dim2), input.ndim)
    shape, strides = input.shape, input._strides()
    first_row, first_column = max(-offset, 0), max(offset, 0)
    count = maximum(minimum(shape[rows] - first_row, shape[columns] - first_column), 0)
    start = first_row * strides[rows] + first_column * strides[columns] if count else 0
    others = [dim for dim in range(input.ndim) if dim not in (rows, columns)]
    return _C.as_strided(
        input,
        [*(shape[dim] for dim in others), count],
        [*(strides[dim] for dim in others), strides[rows] + strides[columns]],
        input.storage_offset() + start,
    )


def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A view of the tensor's storage with any sizes and strides that stay within it."""
    offset = input.storage_offset() if storage_offset is None else storage_offset
    return _C.as_strided(input, size, stride, offset)


def _at_least(rank: int, tensors: tuple[Any, ...]) -> Any:
    def padded(tensor: Tensor) -> Tensor:
        for dim in (0, 0, 2)[tensor.ndim : rank]:
            tensor = unsqueeze(tensor, dim)
        return tensor

    if len(tensors) == 1 and not isinstance(tensors[0], Sequence):
        return padded(tensors[0])
    return tuple(map(padded, tensors[0] if len(tensors) == 1 else tensors))


def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """A tensor, or a tuple of several, with scalars as vectors."""
    return _at_least(1, tensors)


def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """A tensor, or a tuple of several, with scalars and vectors as rows."""
    return _at_least(2, tensors)


def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """A tensor, or a tuple of several, with at least three dimensions; the third comes last."""
    return _at_least(3, tensors)


def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: str | None = "ij"
) -> tuple[Tensor, ...]:
    """Repeats vector i along dimension i of a common grid. "xy" swaps the first two dimensions."""
    vectors: Sequence[Any] = integers(tensors)
    if indexing not in ("ij", "xy", None):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', but got {indexing!r}")
    if not vectors or any(v.ndim > 1 or v.dtype is not vectors[0].dtype for v in vectors):
        raise RuntimeError("meshgrid: expected scalars or vectors of one dtype")
    shape = [vector.numel() for vector in vectors]
    grids = tuple(
        _C.expand(_C.view(vector, [shape[dim], *[1] * (len(shape) - dim - 1)]), shape)
        for dim, vector in enumerate(vectors)
    )
    is_swapped = indexing == "xy" and len(grids) > 1
    return tuple(transpose(grid, 0, 1) for grid in grids) if is_swapped else grids


moveaxis = movedim
split_with_sizes = split
swapaxes = transpose
swapdims = transpose
