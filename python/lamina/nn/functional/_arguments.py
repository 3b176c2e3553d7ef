"""Checks and conversions that several families of functions share."""

from __future__ import annotations

from collections.abc import Sequence

from lamina import _C
from lamina._core import _types
from lamina._core._symbolic import as_index
from lamina._core._tensor import Tensor

# One value for all spatial dimensions, or one for each.
type Ints = int | Sequence[int]


def per_dimension(value: Ints, count: int, name: str) -> tuple[int, ...]:
    """`value` as a tuple of `count` integers."""
    if isinstance(value, (tuple, list)):
        if len(value) == count:
            return tuple(value)
        if len(value) == 1:
            return tuple(value) * count
        raise RuntimeError(f"{name} must be one integer or {count} of them, but got {value}")
    return (as_index(value),) * count


def is_batched(input: Tensor, spatial: int, function: str) -> bool:
    """Whether `input` is [batch, channel, ...] rather than [channel, ...]."""
    if input.ndim - spatial not in (1, 2):
        raise RuntimeError(
            f"Expected {spatial + 1}D (unbatched) or {spatial + 2}D (batched) input to "
            f"{function}{spatial}d, but got input of size: {list(input.shape)}"
        )
    return input.ndim == spatial + 2


def narrowed(result: Tensor, like: Tensor) -> Tensor:
    """Undoes `widened(like)`, except under autocast, where norms and losses stay float32."""
    is_half = like.dtype in (_types.float16, _types.bfloat16)
    return result.to(like.dtype) if is_half and not _C.get_autocast(like.device.type) else result
