"""Bilinear and bicubic resizing of bytes, in the integer arithmetic that PyTorch uses.

The width is resized first, and each pass rounds and clamps to bytes. A bicubic filter overshoots,
so resizing in floats and rounding once can differ from this by dozens of levels.
"""

import math

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor

# Weights get as many bits after the point as let the largest fit in an int16, up to this many.
_MOST_BITS = 22


def _filter(distance: Tensor, is_cubic: bool, slope: float) -> Tensor:
    """The triangle, or Keys's cubic with that `slope` at a distance of 1."""
    x = distance.abs()
    if not is_cubic:
        return (1 - x).clamp(min=0)
    near = ((slope + 2) * x - (slope + 3)) * x * x + 1
    far = ((slope * x - 5 * slope) * x + 8 * slope) * x - 4 * slope
    return _core.where(x < 1, near, far * (x < 2))


def _antialiased_taps(
    places: Tensor, old: int, step: float, is_cubic: bool
) -> tuple[Tensor, Tensor]:
    stretch = max(step, 1.0)
    reach, centres = (1 + is_cubic) * stretch, step * (places + 0.5)
    offsets = _core.arange(2 * math.ceil(reach) + 1, device=places.device)
    sources = (centres - reach + 0.5).floor().clamp(min=0) + offsets
    is_inside = sources < (centres + reach + 0.5).floor().clamp(max=old)
    weights = _filter((sources - centres + 0.5) * (1 / stretch), is_cubic, -0.5) * is_inside
    return sources, weights / weights.sum(1, keepdim=True)


def _plain_taps(centres: Tensor, old: int, is_cubic: bool) -> tuple[Tensor, Tensor]:
    offsets = _core.arange(4 if is_cubic else 2, device=centres.device)
    first = centres.floor().clamp(max=old - 1) - int(is_cubic)
    weights = _filter(first + offsets - centres, is_cubic, -0.75)
    # Taps beyond the edge add to the edge's own before anything is rounded.
    sources = first.clamp(min=0) + offsets
    coincide = (first + offsets).clamp(0, old - 1)[:, None] == sources[..., None]
    return sources, (weights[:, None] * coincide).sum(2)


def _resized_rows(rows: Tensor, sources: Tensor, weights: Tensor) -> Tensor:
    """Row `i` is the sum over `k` of `weights[i, k]` times row `sources[i, k]`, as a byte."""
    candidates = _core.arange(1, _MOST_BITS + 1, device=rows.device)
    fits = (weights.max() * 2**candidates + 0.5) < 1 << 15
    bits = fits.sum().int()
    whole = (weights.sign() * (weights.abs() * 2**bits + 0.5).floor()).int()
    indices = sources.long().clamp(max=rows.shape[-2] - 1)
    total = 2 ** (bits - 1)
    for tap in range(whole.shape[1]):
        total = total + rows.index_select(-2, indices[:, tap]) * whole[:, tap, None]
    return (total >> bits).clamp(0, 255).to(_types.uint8)


def resize_bytes(
    images: Tensor,
    steps: list[float],
    sizes: list[int],
    is_cubic: bool,
    align_corners: bool,
    antialias: bool,
) -> Tensor:
    """Resizes `[N, C, H, W]`. `steps` are the distances in it between neighbouring results."""
    for step, new in zip(steps[::-1], sizes[::-1], strict=True):
        images = images.mT.contiguous()
        if new == (old := images.shape[-2]):
            continue
        places = _core.arange(new, dtype=_types.float64, device=images.device)[:, None]
        if antialias:
            taps = _antialiased_taps(places, old, step, is_cubic)
        else:
            centres = step * places if align_corners else step * (places + 0.5) - 0.5
            taps = _plain_taps(centres if is_cubic else centres.clamp(min=0), old, is_cubic)
        images = _resized_rows(images, *taps)
    return images
