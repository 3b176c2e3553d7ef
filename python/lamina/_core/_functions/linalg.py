"""Linear algebra on batches of matrices.

Factorizations run on the host in double precision, whatever the tensor's device and dtype.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from lamina import _C
from lamina._core import _types
from lamina._core._functions import products, views
from lamina._core._functions.creation import eye
from lamina._core._functions.products import matmul
from lamina._core._functions.rearranging import cat
from lamina._core._functions.statistics import vector_norm
from lamina._core._functions.support import Dims, cast, ops, store, widened, wrap_dims

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "LinAlgError", "cholesky", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "matmul",
    "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet",
    "solve", "solve_triangular", "svd", "svdvals", "vecdot", "vector_norm",
]  # fmt: skip

# A matrix is found to be singular while a graph runs, which raises plain RuntimeError.
LinAlgError = RuntimeError


class QR(NamedTuple):
    """`A = Q @ R`."""

    Q: Tensor
    R: Tensor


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


def _sizes(name: str, A: Tensor, square: bool = False) -> tuple[int, int]:
    if A.ndim < 2 or not A.dtype.is_floating_point or (square and A.size(-1) != A.size(-2)):
        raise RuntimeError(
            f"linalg.{name}: expected {'square ' * square}floating-point matrices, but got "
            f"{A.dtype} of shape {list(A.shape)}"
        )
    return A.size(-2), A.size(-1)


def _identity_like(A: Tensor) -> Tensor:
    return eye(A.size(-1), dtype=A.dtype, device=A.device).expand(A.shape)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """A product of equally long batches that autocast leaves alone."""
    return ops.gemm(a, b)


def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """The `X` with `A @ X = B`, or with `X @ A = B` if not `left`. `B` may hold vectors."""
    _sizes("solve", A, square=True)
    if not left:
        return store(solve(A.mT, B.mT).mT, out)
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    columns = B[..., None] if is_vector else B
    batch = views.broadcast_shapes(A.shape[:-2], columns.shape[:-2])
    X = ops.solve(A.expand(*batch, -1, -1), columns.expand(*batch, -1, -1))
    return store(X[..., 0] if is_vector else X, out)


def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve` with one triangle of `A`, and with ones on the diagonal if `unitriangular`."""
    _sizes("solve_triangular", B)
    A = A.triu(int(unitriangular)) if upper else A.tril(-int(unitriangular))
    A = A + _identity_like(A) if unitriangular else A
    batch = views.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    return solve(A, B.expand(*batch, -1, -1), left=left)


def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse. A singular matrix raises."""
    _sizes("inv", A, square=True)
    return store(ops.solve(A, _identity_like(A)), out)


def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant. Its gradient at a singular matrix raises."""
    return store(_C.ops.determinant(A)[0][..., 0], out)


def slogdet(A: Tensor) -> Slogdet:
    """The determinant's sign, and the logarithm of its magnitude."""
    both, sign = _C.ops.determinant(A)
    return Slogdet(sign, both[..., 1])


def cholesky(A: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangular `L` with `A = L @ L.mT`, or its transpose."""
    return store(ops.cholesky(A.mT).mT if upper else ops.cholesky(A), out)


def _completed(basis: Tensor) -> Tensor:
    """Adds orthonormal columns until the matrix is square. They carry no gradient."""
    return cat([basis, ops.complete_basis(basis.detach())[..., basis.size(-1) :]], -1)


def qr(A: Tensor, mode: str = "reduced") -> QR:
    """An orthogonal and an upper triangular factor. "complete" makes Q square; "r" omits it."""
    rows, columns = _sizes("qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    Q, R = ops.qr(A[..., :rows]).split([rows, min(rows, columns)], -2)
    if columns > rows:
        R = cat([R, _product(Q.mT, A[..., rows:])], -1)
    elif mode == "complete" and rows > columns:
        if Q.requires_grad:
            raise RuntimeError("linalg.qr: the complete Q of a tall matrix is not differentiable")
        Q, R = _completed(Q), cat([R, R.new_zeros((*R.shape[:-2], rows - columns, columns))], -2)
    return QR(A.new_empty(0) if mode == "r" else Q.clone(), R.clone())


def svd(A: Tensor, full_matrices: bool = True) -> SVD:
    """The singular value decomposition; with `full_matrices`, U and Vh are square."""
    rows, columns = _sizes("svd", A)
    if rows < columns:
        V, S, Uh = svd(A.mT, full_matrices)
        return SVD(Uh.mT, S, V.mT)
    U, V, S = (part.clone() for part in ops.svd(A).split([rows, columns, 1], -2))
    return SVD(_completed(U) if full_matrices and rows > columns else U, S[..., 0, :], V.mT)


def svdvals(A: Tensor) -> Tensor:
    """The singular values, in descending order."""
    return svd(A, full_matrices=False).S


def eigh(A: Tensor, UPLO: str = "L") -> Eigh:
    """The eigendecomposition of the symmetric matrix with the lower or "U"pper triangle of `A`."""
    _sizes("eigh", A, square=True)
    if UPLO.upper() not in ("L", "U"):
        raise RuntimeError(f"linalg.eigh: UPLO must be 'L' or 'U', but got {UPLO!r}")
    wide = (A if UPLO.upper() == "L" else A.mT).double()
    # The values come from one triangle, but the gradient is that of a symmetric matrix.
    mean, fixed = (wide + wide.mT) / 2, wide.detach()
    symmetric = fixed.tril() + fixed.tril(-1).mT + (mean - mean.detach()).nan_to_num()
    # Shifted until it is positive-definite, the matrix has its eigenvalues as singular values.
    shift = 2 * vector_norm(symmetric.detach(), dim=(-2, -1), keepdim=True)
    U, S, _ = svd(symmetric + shift * _identity_like(wide))
    return Eigh(cast((S - shift[..., 0]).flip(-1), A.dtype), cast(U.flip(-1), A.dtype))


def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of a symmetric matrix, in ascending order."""
    return eigh(A, UPLO).eigenvalues


def _is_significant(A: Tensor, S: Tensor, atol: float | None, rtol: float | None) -> Tensor:
    if rtol is None:
        rtol = 0 if atol else _types.finfo(A.dtype).eps * max(A.shape[-2:])
    return (S[..., :1] * rtol).clamp_min(atol or 0) < S


def matrix_rank(A: Tensor, *, atol: float | None = None, rtol: float | None = None) -> Tensor:
    """How many singular values exceed both `atol` and `rtol` times the largest."""
    return _is_significant(A, svdvals(A.detach()), atol, rtol).sum(-1)


def pinv(A: Tensor, *, atol: float | None = None, rtol: float | None = None) -> Tensor:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts."""
    U, S, Vh = svd(widened(A), full_matrices=False)
    divisors = S.where(_is_significant(A, S, atol, rtol), math.inf)
    return cast(_product(Vh.mT / divisors[..., None, :], U.mT), A.dtype)


def matrix_power(A: Tensor, n: int) -> Tensor:
    """The product of `n` copies of the matrix, or for negative `n` of its inverse."""
    if A.ndim < 2 or A.size(-1) != A.size(-2):
        raise RuntimeError(f"linalg.matrix_power: expected square matrices, but got {A.shape}")
    if n < 0:
        return matrix_power(inv(A), -n)
    if n < 2:
        return (A if n else _identity_like(A)).clone()
    half = matrix_power(A, n // 2)
    return half @ half @ A if n % 2 else half @ half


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
    _sizes("matrix_norm", A)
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
    return store(cast(result, A.dtype), out)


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
