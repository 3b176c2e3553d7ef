"""Finds the codes and scales of a matrix. ir/ops/quantized.cc defines what they mean."""

from __future__ import annotations

from typing import NamedTuple

from lamina import _core
from lamina._capture._function import CompiledFunction
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn import functional as F

GROUP = 32
# It has float32's range, so any weights fit, and a checkpoint's dtypes do not depend on its values.
# Its few digits cost next to nothing, since the codes are chosen for the rounded scale.
_SCALE_DTYPE = _types.bfloat16
# Groups in one step of the search. Every step has this many, so that one graph serves all layers.
_CHUNK = 4096


class Format(NamedTuple):
    """The codes of one precision."""

    dtype: _types.dtype
    bytes_per_group: int
    lowest: int
    highest: int
    # The search tries to put a group's largest weight at each of these. A scale takes either sign,
    # so that weight is always on the negative side, where int4 has one more code.
    peaks: tuple[float, ...]


FORMATS = {
    "int8": Format(_types.int8, GROUP, -127, 127, tuple(-127 + 0.75 * i for i in range(8))),
    "int4": Format(_types.uint8, GROUP // 2, -8, 7, tuple(-6.75 - i / 8 for i in range(20))),
}


def precision_of(codes: Tensor) -> str:
    """The key in `FORMATS` of these codes, or else the name of their dtype."""
    names = (name for name, format in FORMATS.items() if format.dtype == codes.dtype)
    return next(names, str(codes.dtype))


def require_finite(weight: Tensor, name: str) -> None:
    """Raises unless every weight has a code."""
    if weight.is_meta:
        return
    for extreme in (weight.detach().amin(), weight.detach().amax()):
        if not extreme.float().isfinite():
            raise ValueError(
                f"quantize: weights must be finite and within float32's range, but {name} "
                f"has {extreme.item()}"
            )


def _encode_groups(groups: Tensor, peaks: Tensor, format: Format, limit: float) -> list[Tensor]:
    """The codes and scales of float32 `[count, GROUP]`. No weight will decode to above `limit`."""

    def steps_of(weights: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
        steps = weights / _core.where(scales == 0, 1, scales)
        return steps, steps.round().clamp(format.lowest, format.highest)

    low, high = groups.amin(1, keepdim=True), groups.amax(1, keepdim=True)
    candidates = (_core.where(high > -low, high, low) / peaks).to(_SCALE_DTYPE).float()
    steps, codes = steps_of(groups[:, None], candidates[:, :, None])
    # Each error counts in proportion to its weight, since models suffer most where large ones are
    # clipped. Both are relative to the largest weight, so that no square leaves float32's range.
    errors = ((steps - codes) * steps).square().sum(2) / peaks.square().square()
    scales = candidates.gather(1, errors.argmin(1, keepdim=True))

    _, codes = steps_of(groups, scales)
    codes = _core.where((codes * scales).abs() > limit, codes - codes.sign(), codes)
    if format.bytes_per_group < GROUP:
        lower, upper = (codes - format.lowest).chunk(2, 1)
        codes = lower + upper * 16
    return [codes.to(format.dtype), scales.to(_SCALE_DTYPE)]


# Fused, the search stores nothing for each candidate but its error.
_encode_chunk = CompiledFunction(_encode_groups, False, False)


@no_grad()
def encode(weight: Tensor, precision: str) -> tuple[Tensor, Tensor]:
    """The codes and scales of a finite matrix whose rows are whole groups."""
    format = FORMATS[precision]
    rows, groups = weight.shape[0], weight.shape[1] // GROUP
    codes = weight.new_empty(rows, groups * format.bytes_per_group, dtype=format.dtype)
    scales = weight.new_empty(rows, groups, dtype=_SCALE_DTYPE)
    if weight.is_meta:
        return codes, scales
    peaks = _core.tensor(format.peaks, dtype=_types.float32, device=weight.device)
    limit = min(_core.finfo(weight.dtype).max, _core.finfo(_types.float32).max)
    tables = weight.reshape(-1, GROUP), codes.view(rows * groups, -1), scales.view(-1, 1)
    for chunk, *targets in zip(*(table.split(_CHUNK) for table in tables), strict=True):
        padded = F.pad(chunk.float(), (0, 0, 0, _CHUNK - len(chunk)))
        results = _encode_chunk(padded, peaks, format, limit)
        for target, result in zip(targets, results, strict=True):
            target.copy_(result[: len(chunk)])
    return codes, scales
