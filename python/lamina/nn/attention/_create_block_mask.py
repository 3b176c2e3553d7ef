"""Finds the blocks in which a `mask_mod` shows some keys, or all."""

from __future__ import annotations

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn.attention._block_lists import lists_of
from lamina.nn.attention._block_mask import DEFAULT_BLOCK_SIZE, BlockMask, block_sizes
from lamina.nn.attention._mods import MaskMod, is_score_mod, mask_on, whole_grid

# The mask is evaluated for about this many queries at a time, which keeps memory linear.
_QUERIES = 256


def _count_by_block(mask: Tensor, height: int, width: int) -> Tensor:
    """How many keys `[B, H, queries, keys]` shows in each block."""
    for dim, block in ((-1, width), (-2, height)):
        block = min(block, mask.shape[dim])
        if missing := -mask.shape[dim] % block:
            mask = F.pad(mask, (0, missing) if dim == -1 else (0, 0, 0, missing))
        mask = mask.unflatten(dim, (-1, block)).sum(dim)
    return mask


def create_block_mask(
    mask_mod: MaskMod,
    B: int | None,
    H: int | None,
    Q_LEN: int,
    KV_LEN: int,
    device: _types.DeviceLike | None = None,
    BLOCK_SIZE: int | tuple[int, int] = DEFAULT_BLOCK_SIZE,
    _compile: bool = False,
    separate_full_blocks: bool = True,
) -> BlockMask:
    """The `BlockMask` of `mask_mod(b, h, q_idx, kv_idx)`, which is true where a key is seen.

    Pass None for `B` or `H` if the mask is the same for all batches or heads. `_compile` changes
    nothing, since no more than a strip of the mask ever exists.
    """
    if is_score_mod(mask_mod):
        raise AssertionError(
            f"create_block_mask takes a mask_mod of 4 arguments, but {mask_mod!r} takes 5"
        )
    sizes = (1 if B is None else B, 1 if H is None else H, Q_LEN, KV_LEN)
    if min(sizes) < 1:
        raise ValueError(f"B, H, Q_LEN and KV_LEN must be positive, but got {sizes}")
    height, width = block_sizes(BLOCK_SIZE)
    batches, heads, queries, keys = whole_grid(sizes, device)
    strips = []
    for strip in queries.split(height * max(1, _QUERIES // height)):
        counts = _count_by_block(mask_on(mask_mod, (batches, heads, strip, keys)), height, width)
        strips.append(counts.expand(*sizes[:2], -1, -1))
    counts = _core.cat(strips, 2)

    # As in PyTorch, a block that reaches past the end is never full.
    full = counts == height * width
    partial_lists = lists_of((counts > 0) & ~full if separate_full_blocks else counts > 0)
    full_counts, full_columns = lists_of(full) if separate_full_blocks else (None, None)
    mask = BlockMask.from_kv_blocks(
        *partial_lists, full_counts, full_columns, (height, width), mask_mod, (Q_LEN, KV_LEN)
    )
    mask._made_from = mask_mod, mask._state()
    return mask
