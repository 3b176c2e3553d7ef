"""The user's functions of single positions, and their values on a whole grid of positions."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence

from lamina import _core
from lamina._capture._staging import callee
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.func import vmap

type MaskMod = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
type ScoreMod = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]
# The positions along the batch, the heads, the queries and the keys, each a vector.
type Grid = Sequence[Tensor]


def noop_mask(batch: Tensor, head: Tensor, token_q: Tensor, token_kv: Tensor) -> Tensor:
    """The `mask_mod` that hides nothing."""
    return batch.new_ones((), dtype=_types.bool_)


def _joined(
    mask_mods: Sequence[MaskMod], join: Callable[[Tensor, Tensor], Tensor], of_none: bool
) -> MaskMod:
    if not all(map(callable, mask_mods)):
        raise RuntimeError(f"All inputs should be callable mask_mods, but got {mask_mods}")

    def joined(batch: Tensor, head: Tensor, q_idx: Tensor, kv_idx: Tensor) -> Tensor:
        result = batch.new_full((), of_none, dtype=_types.bool_)
        for mask_mod in mask_mods:
            result = join(result, callee(mask_mod)(batch, head, q_idx, kv_idx))
        return result

    return joined


def and_masks(*mask_mods: MaskMod) -> MaskMod:
    """The `mask_mod` that shows a key where all of these do."""
    return _joined(mask_mods, operator.and_, True)


def or_masks(*mask_mods: MaskMod) -> MaskMod:
    """The `mask_mod` that shows a key where any of these does."""
    return _joined(mask_mods, operator.or_, False)


def is_score_mod(function: Callable[..., Tensor]) -> bool:
    """Tells the two kinds apart by the number of their arguments."""
    parameters = inspect.signature(function).parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return False
    count = sum(each.default is each.empty and each.kind < each.KEYWORD_ONLY for each in parameters)
    if count not in (4, 5):
        raise AssertionError(
            f"a mask_mod takes 4 arguments and a score_mod 5, but {function!r} takes {count}"
        )
    return count == 5


def _on_grid(name: str, function: Callable[..., Tensor], grid: Grid, *scores: Tensor) -> Tensor:
    def at_one_position(*arguments: Tensor) -> Tensor:
        result = callee(function)(*arguments)
        if not isinstance(result, Tensor) or result.numel() != 1:
            got = f"shape {list(result.shape)}" if isinstance(result, Tensor) else repr(result)
            raise ValueError(f"{name} must return a tensor of one element, but gave {got}")
        return result.reshape(()) if result.ndim else result

    mapped: Callable[..., Tensor] = at_one_position
    for axis in reversed(range(4)):
        dims = [0] * len(scores) + [0 if each == axis else None for each in range(4)]
        mapped = vmap(mapped, tuple(dims))
    return mapped(*scores, *grid)


def modified_scores(score_mod: ScoreMod, scores: Tensor, grid: Grid) -> Tensor:
    """`score_mod` of each of the `scores`, which have the grid's shape."""
    return _on_grid("score_mod", score_mod, grid, scores).to(scores.dtype)


def mask_on(mask_mod: MaskMod, grid: Grid) -> Tensor:
    """A bool mask of the grid's shape, but with one batch or head if it does not depend on them."""
    mask = _on_grid("mask_mod", mask_mod, grid)
    if mask.dtype != _types.bool_:
        raise ValueError(f"mask_mod must return a bool tensor, but gave {mask.dtype}")
    return mask[tuple(slice(1 if mask.stride(dim) == 0 else None) for dim in (0, 1))]


def whole_grid(sizes: Sequence[int], device: _types.DeviceLike | None) -> list[Tensor]:
    """Every position within four sizes."""
    return [_core.arange(size, device=device) for size in sizes]


def create_mask(
    mod_fn: MaskMod | ScoreMod,
    B: int | None,
    H: int | None,
    Q_LEN: int,
    KV_LEN: int,
    device: _types.DeviceLike | None = None,
) -> Tensor:
    """The dense bool mask `[B, H, Q_LEN, KV_LEN]`, where None counts as 1.

    A `score_mod` hides the keys for which it turns a score of 0 into minus infinity.
    """
    shape = (1 if B is None else B, 1 if H is None else H, Q_LEN, KV_LEN)
    grid = whole_grid(shape, device)
    function: Callable[..., Tensor] = mod_fn
    if is_score_mod(function):
        return modified_scores(function, _core.zeros(shape, device=device), grid) != -float("inf")
    return mask_on(function, grid).expand(shape)
