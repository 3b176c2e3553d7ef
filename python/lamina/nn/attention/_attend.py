"""Attention for one strip of queries."""

from __future__ import annotations

import math
from typing import NamedTuple

from lamina import _core
from lamina._core._functions.support import widened
from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn.attention._mods import Grid, MaskMod, ScoreMod, mask_on, modified_scores, whole_grid
from lamina.nn.attention._strips import Strip


class Masking(NamedTuple):
    """What decides whether a key is seen."""

    mask_mod: MaskMod
    block_size: tuple[int, int]
    # The partial blocks and the full ones, unless they follow from `mask_mod`.
    tables: tuple[Tensor, Tensor] | None

    def on(self, grid: Grid) -> Tensor:
        mask = mask_on(self.mask_mod, grid)
        if self.tables is None:
            return mask
        rows, columns = grid[2] // self.block_size[0], grid[3] // self.block_size[1]
        partial, full = (t.index_select(-2, rows).index_select(-1, columns) for t in self.tables)
        return full | (partial & mask)


class Settings(NamedTuple):
    """What all strips of a call share."""

    scale: float
    masking: Masking | None
    score_mod: ScoreMod | None
    wants_statistics: bool

    @property
    def needs_scores(self) -> bool:
        """The blocked kernel neither shows its scores nor takes changed ones."""
        return self.score_mod is not None or self.wants_statistics


def _within(x: Tensor, dim: int, ranges: tuple[tuple[int, int], ...]) -> Tensor:
    parts = [x.narrow(dim, start, stop - start) for start, stop in ranges or [(0, 0)]]
    return parts[0] if len(parts) == 1 else _core.cat(parts, dim)


def _by_shared_heads(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, where the heads of `left` that share one of `right` are just more rows."""
    batch, heads, rows, depth = left.shape
    shared = right.shape[1]
    product = left.reshape(batch, shared, heads // shared * rows, depth) @ right
    return product.reshape(batch, heads, rows, right.shape[3])


def _from_scores(scores: Tensor, value: Tensor, wants_statistics: bool) -> list[Tensor]:
    peak = scores.detach().amax(-1, keepdim=True)
    sees_nothing = peak == -math.inf
    powers = (scores - _core.where(sees_nothing, 0, peak)).exp()
    total = _core.where(sees_nothing, 1, powers.sum(-1, keepdim=True))
    output = (_by_shared_heads(powers, widened(value)) / total).to(value.dtype)
    return [output, (total.log() + peak)[..., 0], peak[..., 0]] if wants_statistics else [output]


def attend(
    query: Tensor, key: Tensor, value: Tensor, strip: Strip, settings: Settings
) -> list[Tensor]:
    """The output for the strip's queries, and if wanted their log-sum-exp and greatest score.

    `key` and `value` are whole, so that checkpointing this function keeps no copy of their parts.
    """
    batches, heads, queries, keys = whole_grid((*query.shape[:3], key.shape[2]), query.device)
    grid = batches, heads, queries + strip.start, _within(keys, 0, strip.keys)
    key, value = _within(key, 2, strip.keys), _within(value, 2, strip.keys)
    is_empty = not strip.keys or 0 in query.shape[:3]
    masking = settings.masking if strip.is_masked and not is_empty else None
    mask = None if masking is None else masking.on(grid)

    def scores() -> Tensor:
        plain = _by_shared_heads(widened(query) * settings.scale, widened(key).mT)
        if settings.score_mod is None:
            return plain
        return modified_scores(settings.score_mod, plain, grid)

    if is_empty or not settings.needs_scores:
        output = F.scaled_dot_product_attention(
            query, key, value, mask, scale=settings.scale, enable_gqa=True
        )
        if settings.score_mod is not None and not strip.keys:
            # A sum of nothing, so that what `score_mod` reads gets zeros as its gradient.
            output = output + scores().sum(-1, keepdim=True).to(output.dtype)
        if not settings.wants_statistics:
            return [output]
        nothing = widened(query).new_full(query.shape[:3], -math.inf)
        return [output, nothing, nothing]

    seen = scores() if mask is None else _core.where(mask, scores(), -math.inf)
    return _from_scores(seen, value, settings.wants_statistics)
