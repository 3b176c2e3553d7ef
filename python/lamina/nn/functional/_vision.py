"""Resizing, warping and rearranging images."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lamina import _core
from lamina._core import _types
from lamina._core._functions.support import ops, widened
from lamina._core._symbolic import as_index, is_symbolic
from lamina._core._tensor import Tensor
from lamina.nn.functional._arguments import narrowed
from lamina.nn.functional._pooling import _adaptive_avg_pool
from lamina.nn.functional._resize_bytes import resize_bytes

__all__ = [
    "affine_grid",
    "grid_sample",
    "interpolate",
    "pixel_shuffle",
    "pixel_unshuffle",
    "upsample",
]

# The filter of each interpolating mode, and how many dimensions it resizes.
_FILTERS = {
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
}
_GRID_TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}


def _per_resized[T](value: T | Sequence[T], input: Tensor, name: str) -> Sequence[T]:
    if not isinstance(value, Sequence):
        return [value] * (input.ndim - 2)
    if len(value) != input.ndim - 2:
        raise ValueError(
            f"interpolate: {name} must have an entry for each dimension after the channels of "
            f"{list(input.shape)}, but got {value}"
        )
    return value


def _check_mode(input: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if align_corners is not None and mode in ("nearest", "nearest-exact", "area"):
        raise ValueError(f"align_corners can only be set with the modes {', '.join(_FILTERS)}")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError("antialias can only be set with the modes bilinear and bicubic")
    if mode in _FILTERS:
        is_supported = input.ndim - 2 == _FILTERS[mode][1]
    else:
        is_supported = mode in ("nearest", "nearest-exact", "area") and 3 <= input.ndim <= 5
    if not is_supported:
        raise NotImplementedError(f"interpolate: a {input.ndim}D input has no mode {mode!r}")


def _step(old: int, new: int, scale: float | None, align_corners: bool | None) -> float:
    """The distance in the input between neighbouring results."""
    if align_corners:
        return (old - 1) / (new - 1) if new > 1 else 0.0
    return old / new if scale is None else 1 / scale


def _is_multiple(new: int, old: int, ratios: tuple[int, ...], scale: float) -> bool:
    """Whether `new`, which is `old * scale` rounded down, is `old` times one of the ratios."""
    return any(ratio <= scale and new == old * ratio for ratio in ratios)


def _only_repeats(old: int, new: int, scale: float | None) -> bool:
    """Whether nearest-neighbour resizing takes each pixel a constant number of times."""
    factor = new // old
    if is_symbolic(factor) or new != factor * old or scale not in (None, factor):
        return False
    # Positions are multiples of 1 / factor in float32, as in PyTorch. Where that is rounded down
    # too far, as for 41, a pixel's first copy is its neighbour's.
    one = 1 << (23 + (factor - 1).bit_length())
    step = (2 * one + factor) // (2 * factor)
    return (one - step * factor) << 25 < one


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dimensions of [N, C, ...] after the channels, to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear" or "bicubic".
    Positions follow `scale_factor` itself, or with `recompute_scale_factor` the rounded sizes.
    """
    _check_mode(input, mode, align_corners, antialias)
    olds = input.shape[2:]
    scales: Sequence[float | None] = [None] * len(olds)
    if size is not None and scale_factor is None and not recompute_scale_factor:
        news = [as_index(new) for new in _per_resized(size, input, "size")]
    elif size is None and scale_factor is not None:
        factors = _per_resized(scale_factor, input, "scale_factor")
        news = [math.floor(old * factor) for old, factor in zip(olds, factors, strict=True)]
        scales = scales if recompute_scale_factor else factors
    else:
        raise ValueError(
            "interpolate takes either size, or scale_factor with or without recompute_scale_factor"
        )
    if any(each < 1 for each in (*olds, *news)):
        raise RuntimeError(f"interpolate: sizes must be positive, but got {list(olds)} to {news}")
    if mode == "area":
        return _adaptive_avg_pool(input, len(news), news)

    # As in PyTorch, the scale factor yields to the sizes where they make these simple ratios.
    ratios = (1, 2) if mode == "nearest" else (1,) if antialias or "linear" in mode else ()
    axes = [
        (old, new, None if scale and _is_multiple(new, old, ratios, scale) else scale)
        for old, new, scale in zip(olds, news, scales, strict=True)
    ]
    if mode not in _FILTERS and all(_only_repeats(*axis) for axis in axes):
        return ops.repeat_pixels(input, [new // old for old, new, _ in axes])
    steps = [_step(*axis, align_corners) for axis in axes]
    kind = _FILTERS[mode][0] if mode in _FILTERS else mode
    settings = (*steps, news, kind, bool(align_corners), bool(antialias))
    if mode in ("bilinear", "bicubic") and input.dtype == _types.uint8:
        return resize_bytes(input, steps, news, mode == "bicubic", bool(align_corners), antialias)
    if mode in _FILTERS and input.dtype == _types.uint8:
        return ops.resample(input.float(), *settings).round().clamp(0, 255).to(input.dtype)
    return ops.resample(input, *settings)


upsample = interpolate  # Its older name.


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Samples [N, C, H, W] at a grid [N, H', W', 2] of (x, y), where -1 and 1 are the borders.

    Volumes work alike. `padding_mode` is "zeros", "border" or "reflection".
    """
    if mode not in _GRID_TAPS:
        raise ValueError(f"grid_sample: mode must be one of {list(_GRID_TAPS)}, but got {mode!r}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(
            "grid_sample: padding_mode must be 'zeros', 'border' or 'reflection', "
            f"but got {padding_mode!r}"
        )
    return ops.grid_sample(input, grid, _GRID_TAPS[mode], padding_mode, bool(align_corners))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """A grid for `grid_sample`: each pixel of `size`, mapped by `theta` [N, 2, 3] or [N, 3, 4]."""
    spatial = len(size) - 2
    if spatial not in (2, 3):
        raise NotImplementedError(f"affine_grid takes a 4D or 5D size, but got {list(size)}")
    if not theta.is_floating_point() or theta.shape != (size[0], spatial, spatial + 1):
        raise ValueError(
            f"affine_grid: size {list(size)} needs a floating-point theta of shape "
            f"{[size[0], spatial, spatial + 1]}, but got {theta.dtype} of {list(theta.shape)}"
        )
    if any(each < 1 for each in size):
        raise ValueError(f"affine_grid: sizes must be positive, but got {list(size)}")
    columns = widened(theta).reshape(size[0], *[1] * spatial, spatial, spatial + 1).unbind(-1)
    grid = columns[-1]
    for axis, count in enumerate(reversed(size[2:])):
        end = 1.0 if align_corners and count > 1 else (count - 1) / count
        positions = _core.linspace(-end, end, count, dtype=grid.dtype, device=grid.device)
        grid = grid + columns[axis] * positions.reshape(count, *[1] * (axis + 1))
    return narrowed(grid, theta)


def _rearranged(blocks: Tensor, order: Sequence[int], shape: Sequence[int]) -> Tensor:
    """A copy with the last five dimensions in `order`, merged to `shape`."""
    lead = blocks.ndim - 5
    moved = blocks.permute(*range(lead), *(lead + dim for dim in order))
    return moved.clone(memory_format=_types.contiguous_format).view(*blocks.shape[:lead], *shape)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Rearranges [..., C * r * r, H, W] to [..., C, H * r, W * r]."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % (r * r):
        raise RuntimeError(
            f"pixel_shuffle: the square of a positive factor ({r}) must divide the channels of "
            f"[..., C, H, W], but got {list(input.shape)}"
        )
    *lead, channels, height, width = input.shape
    channels //= r * r
    blocks = input.reshape(*lead, channels, r, r, height, width)
    return _rearranged(blocks, (0, 3, 1, 4, 2), (channels, height * r, width * r))


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Rearranges [..., C, H * r, W * r] to [..., C * r * r, H, W]."""
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        raise RuntimeError(
            f"pixel_unshuffle: a positive factor ({r}) must divide the height and width of "
            f"[..., C, H, W], but got {list(input.shape)}"
        )
    *lead, channels, height, width = input.shape
    blocks = input.reshape(*lead, channels, height // r, r, width // r, r)
    return _rearranged(blocks, (0, 2, 4, 1, 3), (channels * r * r, height // r, width // r))
