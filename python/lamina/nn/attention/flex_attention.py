"""Attention whose mask and scores are functions of the positions.

The queries are cut into strips, and each strip attends to just the keys that the block mask leaves
for it. A strip's mask and scores are computed again in the backward pass, so memory is linear in
the length.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from lamina import _C, _core
from lamina._core._functions.support import cast_if_eligible
from lamina._core._tensor import Tensor
from lamina.amp.autocast_mode import autocast
from lamina.nn.attention._attend import Masking, Settings, attend
from lamina.nn.attention._block_mask import DEFAULT_BLOCK_SIZE, BlockMask
from lamina.nn.attention._create_block_mask import create_block_mask
from lamina.nn.attention._mods import (
    MaskMod,
    ScoreMod,
    and_masks,
    create_mask,
    noop_mask,
    or_masks,
)
from lamina.nn.attention._strips import Limits, Rows, Strip, plan_strips
from lamina.utils.checkpoint import checkpoint

__all__ = [
    "AuxOutput",
    "AuxRequest",
    "BlockMask",
    "FlexKernelOptions",
    "and_masks",
    "create_block_mask",
    "create_mask",
    "flex_attention",
    "noop_mask",
    "or_masks",
]

FlexKernelOptions = dict[str, Any]

# Libraries import these from PyTorch's module.
_DEFAULT_SPARSE_BLOCK_SIZE = DEFAULT_BLOCK_SIZE
_mask_mod_signature = MaskMod
_score_mod_signature = ScoreMod

# The blocked kernel skips what is hidden within a strip, and a mask is far smaller than the scores.
_WITH_KERNEL = Limits(strips=16, least_height=256, most_full_rows=1024)
_WITH_SCORES = Limits(strips=32, least_height=128, most_full_rows=256)


class AuxRequest(NamedTuple):
    """Which statistics of each query's scores `flex_attention` is to return."""

    lse: bool = False
    max_scores: bool = False


class AuxOutput(NamedTuple):
    """Each is `[B, H, L]`, or None unless requested. Only the log-sum-exp has a gradient."""

    lse: Tensor | None = None
    max_scores: Tensor | None = None


def _check_operands(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> None:
    if not query.is_floating_point() or not query.dtype == key.dtype == value.dtype:
        raise ValueError(
            "flex_attention: query, key and value must have one floating-point dtype, but got "
            f"{query.dtype}, {key.dtype} and {value.dtype}"
        )
    if not (
        query.ndim == key.ndim == value.ndim == 4
        and query.shape[3] == key.shape[3]
        and key.shape[:3] == value.shape[:3]
        and key.shape[0] in (1, query.shape[0])
    ):
        raise ValueError(
            "flex_attention: query, key and value must be [B, Hq, L, E], [B or 1, Hkv, S, E] and "
            f"[B or 1, Hkv, S, V], but got {list(query.shape)}, {list(key.shape)} and "
            f"{list(value.shape)}"
        )
    heads, shared = query.shape[1], key.shape[1]
    if shared == 0 or (heads % shared if enable_gqa else heads != shared):
        raise ValueError(
            "flex_attention: the key's heads must equal the query's, or with enable_gqa=True "
            f"divide them, but got {shared} for {heads}"
        )


def _check_block_mask(mask: BlockMask, scores: tuple[int, ...]) -> None:
    if not isinstance(mask, BlockMask):
        raise TypeError(
            f"flex_attention: block_mask must be a BlockMask, but got {type(mask).__name__}"
        )
    shape = (1, 1, *mask.shape)[-4:]
    if shape[2:] != scores[2:] or shape[0] not in (1, scores[0]) or shape[1] not in (1, scores[1]):
        raise ValueError(
            f"flex_attention: block_mask was created for scores of shape {list(mask.shape)}, but "
            f"they have {list(scores)}; only a batch or head size of 1 is broadcast"
        )
    if (covered := mask.kv_indices.shape[-2] * mask.BLOCK_SIZE[0]) < scores[2]:
        raise ValueError(
            f"flex_attention: block_mask has blocks for {covered} queries, but got {scores[2]}"
        )


def _strips_for(mask: BlockMask | None, queries: int, keys: int, scored: bool) -> list[Strip]:
    if queries == 0 or keys == 0:
        return [Strip(0, queries, (), False)]
    if mask is None and not scored:
        return [Strip(0, queries, ((0, keys),), False)]
    rows = Rows((queries, keys), (1,), (1,)) if mask is None else mask._rows()
    return plan_strips(rows, queries, keys, _WITH_SCORES if scored else _WITH_KERNEL)


def _attend_in_strips(
    query: Tensor, key: Tensor, value: Tensor, strips: list[Strip], settings: Settings
) -> list[Tensor]:
    results = []
    parts = query.split([strip.stop - strip.start for strip in strips], 2)
    for part, strip in zip(parts, strips, strict=True):
        arguments = part, key, value, strip, settings
        # Otherwise the kernel keeps nothing but views of the operands, and its output.
        if strip.keys and (settings.needs_scores or strip.is_masked or len(strip.keys) > 1):
            results.append(checkpoint(attend, *arguments, preserve_rng_state=False))
        else:
            results.append(attend(*arguments))
    if len(results) == 1:
        return results[0]
    return [_core.cat(each, 2) for each in zip(*results, strict=True)]


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: ScoreMod | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: FlexKernelOptions | None = None,
    *,
    return_aux: AuxRequest | None = None,
) -> Any:
    """`softmax(score_mod(query @ key.mT * scale)) @ value`, over the keys that `block_mask` shows.

    The operands are [B, Hq, L, E], [B, Hkv, S, E] and [B, Hkv, S, V]. A query that sees no key
    gives zeros, and minus infinity as its statistics.

    Args:
        score_mod: Maps `(score, b, h, q_idx, kv_idx)`, all 0-d tensors, to a new score. Tensors
            that it captures get gradients. Like a `mask_mod`, it runs again in the backward pass.
        scale: By default `1 / sqrt(E)`.
        enable_gqa: Lets several query heads share each head of key and value.
        return_lse: Also return the log-sum-exp of each query's scores.
        kernel_options: Tuning hints for PyTorch's kernels, which change nothing here.
        return_aux: Also return an `AuxOutput`.
    """
    if return_lse and return_aux is not None:
        raise ValueError("flex_attention: pass either return_lse or return_aux, but not both")
    if (half := _C.get_autocast(query.device.type)) is not None:
        query, key, value = (cast_if_eligible(x, half) for x in (query, key, value))
    _check_operands(query, key, value, enable_gqa)
    masking = None
    if block_mask is not None:
        _check_block_mask(block_mask, (*query.shape[:3], key.shape[2]))
        tables = None if block_mask._follows_from_mask_mod() else block_mask._tables()
        masking = Masking(block_mask.mask_mod, block_mask.BLOCK_SIZE, tables)
    if scale is None:
        scale = 1 / math.sqrt(max(query.shape[3], 1))
    wanted = return_aux or AuxRequest(lse=return_lse)
    settings = Settings(scale, masking, score_mod, wanted.lse or wanted.max_scores)
    strips = _strips_for(block_mask, query.shape[2], key.shape[2], settings.needs_scores)

    # Scores stay wide: rounding one to bfloat16 would change its weight by several percent.
    with autocast(query.device.type, enabled=False):
        output, *statistics = _attend_in_strips(query, key, value, strips, settings)
    if return_aux is None:
        return (output, statistics[0]) if return_lse else output
    return output, AuxOutput(
        statistics[0] if wanted.lse else None, statistics[1] if wanted.max_scores else None
    )
