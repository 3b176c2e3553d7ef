"""Dropout."""

from __future__ import annotations

from lamina._core._functions.support import ops
from lamina._core._random import _next_seed_and_offset
from lamina._core._tensor import Tensor

__all__ = ["dropout", "dropout1d", "dropout2d", "dropout3d"]


def _check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


def _drop(input: Tensor, p: float, training: bool, inplace: bool, shared: int) -> Tensor:
    """Makes one choice for each block of the last `shared` dimensions."""
    _check_probability(p)
    if not training or p == 0:
        return input
    arguments = (input, *_next_seed_and_offset(None, input.device), float(p), shared)
    if not inplace:
        return ops.dropout(*arguments)[0]
    ops.dropout.into(input, *arguments)
    return input


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p)."""
    return _drop(input, p, training, inplace, 0)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of [N, C, L] or [C, L]."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d takes a 2D or 3D input, but got {list(input.shape)}")
    return _drop(input, p, training, inplace, 1)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of [N, C, ...]."""
    if input.ndim < 2:
        raise RuntimeError(f"dropout2d takes 2 or more dimensions, but got {list(input.shape)}")
    return _drop(input, p, training, inplace, input.ndim - 2)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of [N, C, D, H, W] or [C, D, H, W]."""
    if input.ndim not in (4, 5):
        raise RuntimeError(f"dropout3d takes a 4D or 5D input, but got {list(input.shape)}")
    return _drop(input, p, training, inplace, 3)
