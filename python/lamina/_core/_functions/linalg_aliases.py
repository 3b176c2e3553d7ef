"""The older spellings of `linalg`'s functions, which are at the top level and methods."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lamina._core import _types
from lamina._core._functions import linalg
from lamina._core._functions.statistics import vector_norm
from lamina._core._functions.support import Dims

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = ["det", "inverse", "logdet", "norm"]


def inverse(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`linalg.inv`."""
    return linalg.inv(input, out=out)


def det(input: Tensor) -> Tensor:
    """`linalg.det`."""
    return linalg.det(input)


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant, which is NaN if that is negative."""
    sign, logabsdet = linalg.slogdet(input)
    return logabsdet + sign.log()


def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims | None = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """The vector norm of order `p`, where "fro" is 2; or with "nuc" the nuclear norm."""
    if p == "nuc":
        return linalg.norm(input, p, dim, keepdim, out=out, dtype=dtype)
    order = 2 if p is None or p == "fro" else p
    if isinstance(order, str):
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', but got {p!r}")
    return vector_norm(input, order, dim, keepdim, dtype=dtype, out=out)
