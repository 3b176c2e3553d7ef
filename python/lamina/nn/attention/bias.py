"""Causal masks that `scaled_dot_product_attention` takes as its `attn_mask`."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn import functional as F

__all__ = ["CausalBias", "CausalVariant", "causal_lower_right", "causal_upper_left"]


class CausalVariant(enum.IntEnum):
    """The corner of the scores in which the diagonal starts or ends."""

    UPPER_LEFT = 1
    LOWER_RIGHT = 2


class CausalBias:
    """Stands for a triangular mask of `[seq_len_q, seq_len_kv]`. It is not a tensor."""

    def __init__(self, variant: CausalVariant, seq_len_q: int, seq_len_kv: int) -> None:
        self.variant = CausalVariant(variant)
        self.seq_len_q = seq_len_q
        self.seq_len_kv = seq_len_kv

    @property
    def _diagonal(self) -> int:
        """The last key that the first query sees."""
        return 0 if self.variant == CausalVariant.UPPER_LEFT else self.seq_len_kv - self.seq_len_q

    def _materialize(self, device: _types.DeviceLike | None = None) -> Tensor:
        last_keys = _core.arange(self.seq_len_q, device=device)[:, None] + self._diagonal
        return _core.arange(self.seq_len_kv, device=device) <= last_keys

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is not F.scaled_dot_product_attention:
            return NotImplemented
        return _attend(*args, **(kwargs or {}))

    def __repr__(self) -> str:
        return repr(self._materialize())


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: CausalBias,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    if is_causal:
        raise ValueError("a CausalBias cannot be combined with is_causal=True")
    lengths = attn_mask.seq_len_q, attn_mask.seq_len_kv
    if lengths != (query.size(-2), key.size(-2)):
        raise ValueError(
            f"the CausalBias is for {lengths[0]} queries and {lengths[1]} keys, "
            f"but got {query.size(-2)} and {key.size(-2)}"
        )
    mask = attn_mask._materialize(query.device) if attn_mask._diagonal else None
    return F.scaled_dot_product_attention(
        query, key, value, mask, dropout_p, mask is None, **options
    )


def causal_upper_left(seq_len_q: int, seq_len_kv: int) -> CausalBias:
    """The first query sees only the first key, as with `is_causal=True`."""
    return CausalBias(CausalVariant.UPPER_LEFT, seq_len_q, seq_len_kv)


def causal_lower_right(seq_len_q: int, seq_len_kv: int) -> CausalBias:
    """The last query sees all keys, as when the queries continue a text whose keys are cached."""
    return CausalBias(CausalVariant.LOWER_RIGHT, seq_len_q, seq_len_kv)
