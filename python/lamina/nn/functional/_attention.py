"""Attention."""

from __future__ import annotations

import math

from lamina import _core
from lamina._core import _types
from lamina._core._functions.support import ops
from lamina._core._random import _next_seed_and_offset
from lamina._core._symbolic import as_float, real_function
from lamina._core._tensor import Tensor
from lamina.nn.functional._dropout import _check_probability, dropout
from lamina.nn.functional._linear import linear
from lamina.nn.functional._padding import pad

__all__ = ["multi_head_attention_forward", "scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`, for [..., L, E], [..., S, E], [..., S, V].

    A bool mask is True where a key takes part, and `is_causal` hides the keys after each query's
    position. A query that sees no key gives zeros. `scale` defaults to `1 / sqrt(E)`. With
    `enable_gqa`, several query heads share each head of key and value.
    """
    if scale is None:
        scale = 1 / real_function("sqrt", max(query.size(-1), 1))
    operands = [query, key, value, as_float(scale), 0 if attn_mask is None else attn_mask]
    if dropout_p != 0:
        _check_probability(dropout_p)
        operands += [*_next_seed_and_offset(None, query.device), float(dropout_p)]
    return ops.scaled_dot_product_attention(*operands, bool(is_causal), bool(enable_gqa))


def _additive(mask: Tensor, name: str, like: Tensor) -> Tensor:
    """A mask to add to the scores. Here a bool mask is True where a key is hidden."""
    if mask.dtype == _types.bool_:
        return like.new_zeros(()).expand(mask.shape).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise AssertionError(f"{name} must be bool or floating point, but got {mask.dtype}")
    return mask


def _merged_mask(
    attn_mask: Tensor | None, key_padding_mask: Tensor | None, heads: Tensor, keys: int
) -> Tensor | None:
    """Both masks as one that broadcasts to the scores of the query's `heads`, [N, H, L, E]."""
    batch, count, queries, _ = heads.shape
    merged = None
    if attn_mask is not None:
        if attn_mask.shape not in ((queries, keys), (batch * count, queries, keys)):
            raise RuntimeError(
                f"attn_mask must have shape {[queries, keys]} or "
                f"{[batch * count, queries, keys]}, but got {list(attn_mask.shape)}"
            )
        merged = _additive(attn_mask, "attn_mask", heads)
        if merged.ndim == 3:
            merged = merged.reshape(batch, count, queries, keys)
    if key_padding_mask is not None:
        if key_padding_mask.shape != (batch, keys):
            raise AssertionError(
                f"key_padding_mask must have shape {[batch, keys]}, "
                f"but got {list(key_padding_mask.shape)}"
            )
        padding = _additive(key_padding_mask, "key_padding_mask", heads)[:, None, None]
        merged = padding if merged is None else merged + padding
    return merged


def _project(
    inputs: tuple[Tensor, Tensor, Tensor], weights: Tensor | list[Tensor], bias: Tensor | None
) -> list[Tensor]:
    """Query, key and value. Self-attention with one packed weight takes one product."""
    if isinstance(weights, Tensor):
        if inputs[0] is inputs[1] is inputs[2]:
            return list(linear(inputs[0], weights, bias).chunk(3, dim=-1))
        weights = list(weights.chunk(3))
    biases = [None] * 3 if bias is None else bias.chunk(3)
    return [linear(*each) for each in zip(inputs, weights, biases, strict=True)]


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    *,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The computation of `nn.MultiheadAttention`, on [length, batch, width] or [length, width]."""
    if query.ndim not in (2, 3) or key.ndim != query.ndim or key.shape[:-1] != value.shape[:-1]:
        raise AssertionError(
            "query, key and value must all be 2D or all be 3D, with one value for each key, but "
            f"got {list(query.shape)}, {list(key.shape)} and {list(value.shape)}"
        )
    width = query.shape[-1]
    if width != embed_dim_to_check or width % num_heads:
        raise AssertionError(
            f"was expecting an embedding dimension of {embed_dim_to_check} that {num_heads} heads "
            f"divide, but got {width}"
        )
    if is_causal and attn_mask is None:
        raise RuntimeError("is_causal is only a hint that attn_mask is causal: pass the mask too")
    given = (
        [q_proj_weight, k_proj_weight, v_proj_weight]
        if use_separate_proj_weight
        else [in_proj_weight]
    )
    weights = [weight for weight in given if weight is not None]
    if len(weights) != len(given) or (bias_k is None) != (bias_v is None):
        raise AssertionError("a projection weight is missing, or one of bias_k and bias_v")

    batched = query.ndim == 3
    if key_padding_mask is not None and not batched:
        key_padding_mask = key_padding_mask[None]

    def split_heads(x: Tensor) -> Tensor:
        x = x if x.ndim == 3 else x[:, None]
        return x.unflatten(2, (num_heads, width // num_heads)).permute(1, 2, 0, 3)

    packed = weights if use_separate_proj_weight else weights[0]
    q, k, v = map(split_heads, _project((query, key, value), packed, in_proj_bias))
    mask = _merged_mask(attn_mask, key_padding_mask, q, key.shape[0])
    if bias_k is not None and bias_v is not None:
        k = _core.cat([k, split_heads(bias_k).expand(k.shape[0], -1, -1, -1)], dim=2)
        v = _core.cat([v, split_heads(bias_v).expand(len(v), -1, -1, -1)], dim=2)
    if add_zero_attn:
        k, v = pad(k, (0, 0, 0, 1)), pad(v, (0, 0, 0, 1))
    if mask is not None and k.shape[2] > key.shape[0]:
        mask = pad(mask, (0, k.shape[2] - key.shape[0]))

    dropout_p = dropout_p if training else 0.0
    attention = None
    if need_weights:
        scale = 1 / real_function("sqrt", q.shape[-1])
        attention = ops.attention_weights((q * scale) @ k.mT, 1, 0 if mask is None else mask, False)
        attention = dropout(attention, dropout_p)
        mixed = attention @ v
        attention = attention.mean(1) if average_attn_weights else attention
        attention = attention if batched else attention[0]
    else:
        mixed = scaled_dot_product_attention(q, k, v, mask, dropout_p)
    output = linear(mixed.permute(2, 0, 1, 3).flatten(2), out_proj_weight, out_proj_bias)
    return output if batched else output[:, 0], attention
