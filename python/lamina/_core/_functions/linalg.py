"""Linear algebra on batches of matrices.

Factorizations run on the host in double precision, whatever the tensor's device and dtype.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from lamina import _C
from lamina._core import _types
from lamina._core._functions import products, views
from lamina._core._functions.products import matmul
from lamina._core._functions.statistics import vector_norm
from lamina._core._functions.support import (
    Dims,
    Operand,
    cast,
    is_inexact,
    ops,
    store,
    widened,
    wrap_dims,
)

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "LinAlgError", "cholesky", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "lu",
    "lu_factor", "lu_solve", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "multi_dot",
    "norm", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals", "vecdot",
    "vector_norm",
]  # fmt: skip

# A matrix is found to be singular while a graph runs, which raises plain RuntimeError.
LinAlgError = RuntimeError


class QR(NamedTuple):
    """`A = Q @ R`."""

    Q: Tensor
    R: Tensor


class LU(NamedTuple):
    """`A = P @ L @ U`."""

    P: Tensor
    L: Tensor
    U: Tensor


class LUFactor(NamedTuple):
    """`L` and `U` in one matrix, and the row, counted from 1, that each step has exchanged."""

    LU: Tensor
    pivots: Tensor


class SVD(NamedTuple):
    """`A = U @ diag(S) @ Vh`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class Eigh(NamedTuple):
    """Eigenvalues in ascending order, and an eigenvector in each column."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class Slogdet(NamedTuple):
    """`det(A) = sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


def _outs[T: tuple[Tensor, ...]](
    kind: Callable[..., T], results: Sequence[Tensor], out: Sequence[Tensor] | None
) -> T:
    """Honours `out=` for several results."""
    targets = [None] * len(results) if out is None else out
    return kind(*[store(result, target) for result, target in zip(results, targets, strict=True)])


def _choice(name: str, value: str, *allowed: str) -> str:
    if value not in allowed:
        raise RuntimeError(f"linalg.{name} must be one of {allowed}, but got {value!r}")
    return value


def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """The `X` with `A @ X = B`, or with `X @ A = B` if not `left`. `B` may hold vectors."""
    if not left:
        return store(ops.solve(A.mT, B.mT).mT, out)
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    return store(ops.solve(A, B[..., None])[..., 0] if is_vector else ops.solve(A, B), out)


def solve_triangular(
    A: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`solve` with one triangle of `A`, and with ones on the diagonal if `unitriangular`."""
    return store(ops.solve_triangular(A, B, upper, unitriangular, left), out)


def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse. A singular matrix raises."""
    return store(ops.inv(A), out)


def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant."""
    return store(_C.ops.det(A)[0], out)


def slogdet(A: Tensor, *, out: Sequence[Tensor] | None = None) -> Slogdet:
    """The determinant's sign, and the logarithm of its magnitude."""
    _, logarithm, sign = _C.ops.det(A)
    return _outs(Slogdet, (sign, logarithm), out)


def cholesky(A: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangular `L` with `A = L @ L.mH`, or its adjoint."""
    return store(ops.cholesky(A.mT).mT if upper else ops.cholesky(A), out)


def lu(A: Tensor, *, pivot: bool = True, out: Sequence[Tensor] | None = None) -> LU:
    """A permutation, a lower and an upper triangular factor. Without `pivot`, `P` is empty."""
    P, L, U = _C.ops.lu(A, pivot)
    return _outs(LU, (P if pivot else A.new_empty(0), L, U), out)


def lu_factor(A: Tensor, *, pivot: bool = True, out: Sequence[Tensor] | None = None) -> LUFactor:
    """What `lu_solve` takes. A singular matrix raises."""
    return _outs(LUFactor, _C.ops.lu_factor(A, pivot), out)


def lu_solve(
    LU: Tensor,
    pivots: Tensor,
    B: Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`solve` for the matrix that `lu_factor` has factored, or for its adjoint."""
    LU = LU.conj() if adjoint else LU
    if left:
        return store(ops.lu_solve(LU, pivots, B, adjoint), out)
    return store(ops.lu_solve(LU, pivots, B.mT, not adjoint).mT, out)


def qr(A: Tensor, mode: str = "reduced", *, out: Sequence[Tensor] | None = None) -> QR:
    """An orthogonal and an upper triangular factor. "complete" makes Q square; "r" omits it."""
    Q, R = _C.ops.linalg_qr(A, _choice("qr: mode", mode, "reduced", "complete", "r") == "complete")
    return _outs(QR, (A.new_empty(0) if mode == "r" else Q, R), out)


def svd(A: Tensor, full_matrices: bool = True, *, out: Sequence[Tensor] | None = None) -> SVD:
    """The singular value decomposition; with `full_matrices`, U and Vh are square."""
    return _outs(SVD, _C.ops.linalg_svd(A, full_matrices), out)


def svdvals(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The singular values, in descending order."""
    return store(svd(A, full_matrices=False).S, out)


def eigh(A: Tensor, UPLO: str = "L", *, out: Sequence[Tensor] | None = None) -> Eigh:
    """The eigendecomposition of the Hermitian matrix with the lower or "U"pper triangle of `A`."""
    is_lower = _choice("eigh: UPLO", UPLO.upper(), "L", "U") == "L"
    return _outs(Eigh, _C.ops.linalg_eigh(A if is_lower else A.mH), out)


def eigvalsh(A: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    """The eigenvalues of a Hermitian matrix, in ascending order."""
    return store(eigh(A, UPLO).eigenvalues, out)


def _tolerances(A: Tensor, atol: Operand | None, rtol: Operand | None) -> tuple[Operand, Operand]:
    """By default, what rounding may have made of zero is left out, unless `atol` is positive."""
    if rtol is None:
        rounding = (
            _types.finfo(A.dtype).eps * max(A.shape[-2:])
            if A.ndim > 1 and is_inexact(A.dtype)
            else 0
        )
        rtol = rounding if atol is None else (atol <= 0) * rounding
    return 0 if atol is None else atol, rtol


def matrix_rank(A: Tensor, *, atol: Operand | None = None, rtol: Operand | None = None) -> Tensor:
    """How many singular values exceed both `atol` and `rtol` times the largest."""
    return ops.matrix_rank(A, *_tolerances(A, atol, rtol))


def pinv(A: Tensor, *, atol: Operand | None = None, rtol: Operand | None = None) -> Tensor:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts."""
    return ops.pinv(A, *_tolerances(A, atol, rtol))


def matrix_power(A: Tensor, n: int) -> Tensor:
    """The product of `n` copies of the matrix, or for negative `n` of its inverse."""
    return ops.matrix_power(A, n)


def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of several matrices, from left to right."""
    if len(tensors) < 2:
        raise RuntimeError(f"linalg.multi_dot: expected at least 2 tensors, but got {len(tensors)}")
    return functools.reduce(matmul, tensors)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """Inner products along `dim`."""
    return cast((widened(x).conj() * widened(y)).sum(dim), _C.result_type(x, y))


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product along `dim`."""
    return products.cross(input, other, dim)


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal of each matrix."""
    return views.diagonal(A, offset, dim1, dim2)


def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The norm "fro", "nuc", or the one that the vector norm 1, 2 or inf induces.

    The negative orders take the least column sum, singular value or row sum instead.
    """
    A = cast(A, dtype)
    if A.ndim < 2 or not is_inexact(A.dtype):
        raise RuntimeError(
            f"linalg.matrix_norm: expected floating-point matrices, but got {A.dtype} of shape "
            f"{list(A.shape)}"
        )
    if ord == "fro":
        return vector_norm(A, 2, dim, keepdim, out=out)
    if len(dim) != 2 or ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"linalg.matrix_norm: there is no order {ord!r} over {dim}")
    matrices = widened(A).movedim(dim, (-2, -1))
    if ord in ("nuc", 2, -2):
        parts = svdvals(matrices)
    else:
        parts = matrices.abs().sum(-2 if ord in (1, -1) else -1)
    result = (
        parts.sum(-1) if isinstance(ord, str) else parts.amax(-1) if ord > 0 else parts.amin(-1)
    )
    if keepdim:
        dims = wrap_dims(dim, A.ndim)
        result = result.view([1 if d in dims else size for d, size in enumerate(A.shape)])
    return store(cast(result, A.dtype.to_real()), out)


def norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """`vector_norm` over one dimension or `matrix_norm` over two; by default the 2-norm of all."""
    if ord is None:
        return vector_norm(A, 2, dim, keepdim, dtype=dtype, out=out)
    dims = wrap_dims(range(A.ndim) if dim is None else dim, A.ndim)
    if len(dims) == 1 and not isinstance(ord, str):
        return vector_norm(A, ord, dims, keepdim, dtype=dtype, out=out)
    if len(dims) != 2:
        raise RuntimeError(f"linalg.norm: there is no order {ord!r} over {len(dims)} dimensions")
    return matrix_norm(A, ord, dims, keepdim, dtype=dtype, out=out)
