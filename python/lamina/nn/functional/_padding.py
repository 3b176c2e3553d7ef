"""Padding."""

from __future__ import annotations

from collections.abc import Sequence

from lamina._core._functions.support import as_element, ops
from lamina._core._symbolic import as_index, maximum, minimum
from lamina._core._tensor import Tensor

__all__ = ["pad"]

# What to add before and after each padded dimension.
type _Sides = dict[int, tuple[int, int]]


def _crop(input: Tensor, sides: _Sides) -> Tensor:
    """Applies the negative amounts."""
    for dim, (before, after) in sides.items():
        if before < 0 or after < 0:
            length = input.shape[dim] + minimum(before, 0) + minimum(after, 0)
            if length < 0:
                raise RuntimeError(
                    f"pad: ({before}, {after}) removes more than the {input.shape[dim]} elements "
                    f"of dimension {dim}"
                )
            input = input.narrow(dim, -minimum(before, 0), length)
    return input


def _placement(input: Tensor, sides: _Sides) -> tuple[list[int], list[int]]:
    """Where the input starts and the result's shape, for the positive amounts."""
    starts, shape = [0] * input.ndim, list(input.shape)
    for dim, (before, after) in sides.items():
        starts[dim] = maximum(before, 0)
        shape[dim] += maximum(before, 0) + maximum(after, 0)
    return starts, shape


def _extend(input: Tensor, sides: _Sides, mode: str) -> Tensor:
    for dim, amounts in sides.items():
        size = input.shape[dim]
        reach = {"reflect": size - 1, "circular": size}.get(mode, maximum(*amounts))
        if size == 0 or maximum(*amounts) > reach:
            raise RuntimeError(
                f"pad: {amounts} is too much {mode} padding for dimension {dim} of "
                f"{list(input.shape)}"
            )
    return ops.extend(input, *_placement(input, sides), sorted(sides), mode)


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Pads the last dimensions. `pad` lists (before, after) from the last dimension backward.

    `mode` is "constant", "reflect", "replicate" or "circular". A negative amount crops.
    """
    amounts = [as_index(amount) for amount in pad]
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise RuntimeError(
            f"pad: takes two amounts for each of up to {input.ndim} dimensions, but got {amounts}"
        )
    sides = {input.ndim - 1 - i // 2: (amounts[i], amounts[i + 1]) for i in range(0, len(pad), 2)}
    if mode == "constant":
        input = _crop(input, sides)
        filler = 0 if value is None else as_element(value, input.dtype)
        return ops.pad(input, filler, *_placement(input, sides))
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"Unrecognised padding mode {mode}")
    if value:
        raise RuntimeError(f"pad: mode '{mode}' takes no value")
    if mode == "circular":
        return _extend(_crop(input, sides), sides, mode)
    return _crop(_extend(input, sides, mode), sides)
