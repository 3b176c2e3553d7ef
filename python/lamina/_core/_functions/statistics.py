"""Spreads, norms and distances."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Unpack

from lamina._core import _types
from lamina._core._functions.reductions import reduced_over
from lamina._core._functions.support import Dims, NumpyNames, cast, ops, store, widened

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = ["cdist", "dist", "std", "std_mean", "var", "var_mean"]


def _variance_arguments(
    input: Tensor,
    dim: Any,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
    names: NumpyNames,
) -> tuple[Any, ...]:
    """What follows the input in a call of the `var` op."""
    if isinstance(dim, bool):  # As in `x.var(False)`.
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError("give unbiased or correction, but not both")
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    return correction, *reduced_over(input, dim, keepdim, names)


def var(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The sum of squared deviations from the mean, over the count less `correction` (default 1)."""
    arguments = _variance_arguments(input, dim, unbiased, keepdim, correction, names)
    return store(ops.var(input, *arguments), out)


def std(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The square root of `var`."""
    variance = var(widened(input), dim, unbiased, keepdim, correction=correction, **names)
    return store(cast(ops.root(variance), input.dtype.to_real()), out)


def var_mean(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    **names: Unpack[NumpyNames],
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`."""
    correction, *over = _variance_arguments(input, dim, unbiased, keepdim, correction, names)
    return ops.var(input, correction, *over), ops.mean(input, *over)


def std_mean(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    **names: Unpack[NumpyNames],
) -> tuple[Tensor, Tensor]:
    """`std` and `mean`."""
    wide = widened(input)
    variance, mean = var_mean(wide, dim, unbiased, keepdim, correction=correction, **names)
    return cast(ops.root(variance), input.dtype.to_real()), cast(mean, input.dtype)


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)`, or its limit; order 0 counts what is not zero."""
    x = cast(x.abs(), dtype and dtype.to_real()) if x.dtype.is_complex else cast(x, dtype)
    if not x.dtype.is_floating_point:
        raise RuntimeError(f"norm: the input must be floating point, but got {x.dtype}")
    over = reduced_over(x, dim, keepdim, {})
    if ord == 2:
        result = ops.euclidean_norm(x, *over)
    elif ord == 1:
        result = ops.sum(ops.abs(x), *over)
    elif ord == 0:
        result = cast(ops.sum(x != 0, *over), x.dtype)
    elif math.isinf(ord):
        result = ops.abs(x).amax(*over) if ord > 0 else ops.abs(x).amin(*over)
    else:
        result = ops.p_norm(x, ord, *over)
    return store(result, out)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The norm of the difference."""
    return vector_norm(input - other, p)


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The distance from each row of `x1` to each row of `x2`: `[..., P, M], [..., R, M]`.

    Euclidean distances among more than 25 rows come from a matrix product, which is faster but
    cancels for near rows; "use_mm_for_euclid_dist" and "donot_use_mm_for_euclid_dist" choose.
    """
    if min(x1.ndim, x2.ndim) < 2 or not p >= 0:
        raise RuntimeError(f"cdist: cannot compare {list(x1.shape)} and {list(x2.shape)}, p={p}")
    uses_product = {
        "use_mm_for_euclid_dist_if_necessary": max(x1.size(-2), x2.size(-2)) > 25,
        "use_mm_for_euclid_dist": True,
        "donot_use_mm_for_euclid_dist": False,
    }.get(compute_mode)
    if uses_product is None:
        raise ValueError(f"cdist: there is no compute_mode {compute_mode!r}")
    norm = {0: "0", 1: "1", 2: "product" if uses_product else "2", math.inf: "inf"}.get(p, "p")
    return ops.cdist(x1, x2, p, norm)
