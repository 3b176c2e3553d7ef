"""Pooling of [N, C, ...] or [C, ...], and the windows that it slides."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from lamina._core._functions.support import ops
from lamina._core._symbolic import is_symbolic
from lamina._core._tensor import Tensor
from lamina.nn.functional._arguments import Ints, is_batched, per_dimension
from lamina.nn.functional._padding import pad

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "fold",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "unfold",
]

# A size that is None stays as it is in the input.
type OutputSize = int | Sequence[int | None]


def _sliding(
    spatial: int, kernel: Ints, stride: Ints | None, padding: Ints, dilation: Ints, ceil_mode: bool
) -> tuple[Any, ...]:
    """The attributes of sliding windows."""
    return (
        per_dimension(kernel, spatial, "kernel_size"),
        per_dimension(
            kernel if stride is None or stride in ((), []) else stride, spatial, "stride"
        ),
        per_dimension(padding, spatial, "padding"),
        per_dimension(dilation, spatial, "dilation"),
        bool(ceil_mode),
    )


def _output_size(input: Tensor, spatial: int, output_size: OutputSize) -> tuple[int, ...]:
    is_batched(input, spatial, "adaptive_pool")
    given: Sequence[int | None] = per_dimension(output_size, spatial, "output_size")  # type: ignore[arg-type]
    sizes = input.shape[-spatial:]
    return tuple(old if new is None else new for old, new in zip(sizes, given, strict=True))


def _adaptive(input: Tensor, counts: tuple[int, ...]) -> tuple[Any, ...]:
    """The attributes of a pooling op with `counts` windows. Equal ones make a simpler kernel."""
    pairs = list(zip(input.shape[-len(counts) :], counts, strict=True))
    is_static = not any(map(is_symbolic, itertools.chain(*pairs)))
    if is_static and all(0 < count <= size and size % count == 0 for size, count in pairs):
        kernel = [size // count for size, count in pairs]
        return *_sliding(len(counts), kernel, None, 0, 1, False), ()
    return (), (), (), (), False, counts


def _maxima(input: Tensor, windows: tuple[Any, ...], return_indices: bool) -> Any:
    values = ops.max_pool(input, *windows)
    return (values, ops.max_pool_indices(input.detach(), *windows)) if return_indices else values


def _has_dynamic_windows(windows: tuple[Any, ...]) -> bool:
    """Whether their size follows from a program's dynamic sizes, and `_each_window` takes them."""
    kernel, stride, padding, dilation, ceil_mode = windows
    return (
        any(map(is_symbolic, kernel + stride + padding))
        and not ceil_mode
        and all(spacing == 1 for spacing in dilation)
        and all(0 <= 2 * margin <= size for size, margin in zip(kernel, padding, strict=True))
    )


def _each_window(
    op: Any, input: Tensor, windows: tuple[Any, ...], filler: float, *settings: Any
) -> Tensor:
    """Pools a view of each window as a whole, since an op's own windows have a constant size."""
    kernel, stride, padding = windows[:3]
    if any(is_symbolic(margin) or margin for margin in padding):
        input = pad(input, [margin for margin in reversed(padding) for _ in range(2)], value=filler)
    for dim, size, step in zip(itertools.count(input.ndim - len(kernel)), kernel, stride):
        input = input.unfold(dim, size, step)
    pooled: Tensor = op(input, (), (), (), (), False, (1,) * len(kernel), *settings)
    return pooled[(..., *[0] * len(kernel))]


def _max_pool(input: Tensor, windows: tuple[Any, ...], return_indices: bool) -> Any:
    is_batched(input, len(windows[0]), "max_pool")
    if not return_indices and _has_dynamic_windows(windows) and input.is_floating_point():
        return _each_window(ops.max_pool, input, windows, -math.inf)
    return _maxima(input, (*windows, ()), return_indices)


def _avg_pool(
    input: Tensor, windows: tuple[Any, ...], count_include_pad: bool, divisor: int | None
) -> Tensor:
    is_batched(input, len(windows[0]), "avg_pool")
    if divisor == 0:
        raise RuntimeError("divisor_override must not be 0")
    if _has_dynamic_windows(windows) and (count_include_pad or not any(windows[2])):
        return _each_window(ops.avg_pool, input, windows, 0, True, divisor or 0)
    return ops.avg_pool(input, *windows, (), bool(count_include_pad), divisor or 0)


def _adaptive_max_pool(
    input: Tensor, spatial: int, output_size: OutputSize, return_indices: bool
) -> Any:
    windows = _adaptive(input, _output_size(input, spatial, output_size))
    return _maxima(input, windows, return_indices)


def _adaptive_avg_pool(input: Tensor, spatial: int, output_size: OutputSize) -> Tensor:
    counts = _output_size(input, spatial, output_size)
    if counts == (1,) * spatial and 0 not in input.shape:
        return ops.mean(input, tuple(range(-spatial, 0)), True)
    return ops.avg_pool(input, *_adaptive(input, counts), True, 0)


def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window over (L), and with `return_indices` its flat position."""
    windows = _sliding(1, kernel_size, stride, padding, dilation, ceil_mode)
    return _max_pool(input, windows, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window over (H, W), and with `return_indices` its flat position."""
    windows = _sliding(2, kernel_size, stride, padding, dilation, ceil_mode)
    return _max_pool(input, windows, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window over (D, H, W), and with `return_indices` its flat position."""
    windows = _sliding(3, kernel_size, stride, padding, dilation, ceil_mode)
    return _max_pool(input, windows, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window over (L)."""
    windows = _sliding(1, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool(input, windows, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window over (H, W)."""
    windows = _sliding(2, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool(input, windows, count_include_pad, divisor_override)


def avg_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window over (D, H, W)."""
    windows = _sliding(3, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool(input, windows, count_include_pad, divisor_override)


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Max pooling over (L), with the windows that give `output_size`."""
    return _adaptive_max_pool(input, 1, output_size, return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Max pooling over (H, W), with the windows that give `output_size`."""
    return _adaptive_max_pool(input, 2, output_size, return_indices)


def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Max pooling over (D, H, W), with the windows that give `output_size`."""
    return _adaptive_max_pool(input, 3, output_size, return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average pooling over (L), with the windows that give `output_size`."""
    return _adaptive_avg_pool(input, 1, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average pooling over (H, W), with the windows that give `output_size`."""
    return _adaptive_avg_pool(input, 2, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average pooling over (D, H, W), with the windows that give `output_size`."""
    return _adaptive_avg_pool(input, 3, output_size)


def unfold(
    input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Tensor:
    """The patches of [N, C, H, W], as [N, C * patch height * patch width, patches]."""
    is_batched(input, 2, "unfold")
    taps = ops.unfold_windows(input, *_sliding(2, kernel_size, stride, padding, dilation, False))
    return taps.movedim((-4, -3), (-2, -1)).flatten(-2).flatten(-4, -2)


def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Ints = 0,
    stride: Ints = 1,
) -> Tensor:
    """The adjoint of `unfold`: sums patches into an image of `output_size`."""
    sizes = per_dimension(output_size, 2, "output_size")
    windows = _sliding(2, kernel_size, stride, padding, dilation, False)
    kernel = windows[0]
    if min(kernel + windows[1]) < 1:
        raise RuntimeError(f"fold: kernel size and stride must be positive, but got {windows[:2]}")
    counts = [
        (size + 2 * margin - spacing * (taps - 1) - 1) // step + 1
        for size, taps, step, margin, spacing in zip(sizes, *windows[:4], strict=True)
    ]
    area, patches = math.prod(kernel), math.prod(counts)
    if input.ndim not in (2, 3) or input.shape[-2] % area or input.shape[-1] != patches:
        raise RuntimeError(
            f"fold: the input must be [N, C * {area}, {patches}], but got {list(input.shape)}"
        )
    leading = (*input.shape[:-2], input.shape[-2] // area)
    taps = input.reshape(*leading, *kernel, *counts).movedim((-4, -3), (-2, -1))
    return ops.fold_windows(taps, *windows, (*leading, *sizes))
