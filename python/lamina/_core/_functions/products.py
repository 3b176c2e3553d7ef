"""Matrix products and other contractions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lamina import _C
from lamina._core._functions.einsum import contract
from lamina._core._functions.support import cast, ops, require_rank, store, wrap_dims

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "addmm", "addmv", "baddbmm", "bmm", "cross", "dot", "inner", "kron", "matmul", "mm",
    "mv", "outer", "tensordot", "trace", "vdot",
]  # fmt: skip


def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`input @ other`: matrix products, with leading dimensions broadcast."""
    return store(ops.matmul(input, other), out)


def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices."""
    require_rank("mm", 2, input, mat2)
    return matmul(input, mat2, out=out)


def _int_mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two int8 matrices, in int32."""
    require_rank("_int_mm", 2, input, mat2)
    return store(ops.widening_gemm(input, mat2), out)


def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long batches of matrices."""
    require_rank("bmm", 3, input, mat2)
    if input.shape[0] != mat2.shape[0]:
        raise RuntimeError(f"bmm: batch sizes must agree, but got {len(input)} and {len(mat2)}")
    return matmul(input, mat2, out=out)


def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    require_rank("mv", 2, input)
    require_rank("mv", 1, vec)
    return matmul(input, vec, out=out)


def dot(input: Tensor, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors."""
    require_rank("dot", 1, input, tensor)
    return matmul(input, tensor, out=out)


def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`dot` of the conjugate of `input` and `other`."""
    return dot(input.conj(), other, out=out)


def outer(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of all products of two vectors' elements."""
    require_rank("outer", 1, input, vec2)
    return store(input[:, None] * vec2, out)


def inner(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Contracts the last dimension of each."""
    if input.ndim == 0 or other.ndim == 0:
        return store(input * other, out)
    return tensordot(input, other, ([-1], [-1]), out=out)


def _accumulated(
    input: Tensor, product: Tensor, beta: float, alpha: float, out: Tensor | None
) -> Tensor:
    is_autocast = _C.get_autocast(input.device.type) is not None
    if input.dtype is not product.dtype and not is_autocast:
        raise RuntimeError(f"the input must be {product.dtype}, but got {input.dtype}")
    term = cast(input, product.dtype).expand(product.shape)
    if beta == 0:  # The input is then ignored, even if it is NaN.
        return store(product * alpha, out)
    return (term if beta == 1 else term * beta).add(product, alpha=alpha, out=out)


def addmm(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`."""
    require_rank("addmm", 2, mat1, mat2)
    if beta == 1 and alpha == 1 and input.shape == mat2.shape[1:]:
        return store(ops.linear(mat1, mat2.t(), input), out)
    return _accumulated(input, ops.matmul(mat1, mat2), beta, alpha, out)


def baddbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`."""
    return _accumulated(input, bmm(batch1, batch2), beta, alpha, out)


def addmv(
    input: Tensor,
    mat: Tensor,
    vec: Tensor,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * mv(mat, vec)`."""
    return _accumulated(input, mv(mat, vec), beta, alpha, out)


def tensordot(a: Tensor, b: Tensor, dims: Any = 2, *, out: Tensor | None = None) -> Tensor:
    """Contracts the last `dims` dimensions of `a` with the first of `b`, or two lists of them."""
    dims = dims.tolist() if isinstance(dims, _C.TensorBase) else dims
    if not isinstance(dims, Sequence):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot: cannot contract {dims} of {a.ndim} and {b.ndim} dims")
        dims = range(-dims, 0), range(dims)
    left, right = wrap_dims(dims[0], a.ndim), wrap_dims(dims[1], b.ndim)
    if len(left) != len(right):
        raise RuntimeError(f"tensordot: cannot pair dimensions {left} with {right}")
    b_labels = [left[right.index(d)] if d in right else a.ndim + d for d in range(b.ndim)]
    output = [label for label in (*range(a.ndim), *b_labels) if label not in left]
    return store(contract("tensordot", [a, b], [list(range(a.ndim)), b_labels], output), out)


def kron(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Kronecker product: a scaled copy of `other` for each element of `input`."""
    rank = max(input.ndim, other.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (input, other))
    blocks = input.reshape([n for size in left for n in (size, 1)])
    within = other.reshape([n for size in right for n in (1, size)])
    return store((blocks * within).reshape([a * b for a, b in zip(left, right, strict=True)]), out)


def cross(
    input: Tensor, other: Tensor, dim: int | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The cross product along `dim`, by default the first dimension of size 3."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else 0
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(
            f"cross: size {dim} must be 3, but got {list(input.shape)} and {list(other.shape)}"
        )
    return store((input * other.roll(-1, dim) - input.roll(-1, dim) * other).roll(-1, dim), out)


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    require_rank("trace", 2, input)
    return input.diagonal().sum()
