"""Initializers. Each fills a tensor in place, unseen by autograd, and returns it."""

from __future__ import annotations

import contextlib
import contextvars
import math
import warnings
from collections.abc import Iterator

from lamina import _core, linalg
from lamina._core import _overrides
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.random import Generator

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_LINEAR = ("linear", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)))
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


_is_drawing = contextvars.ContextVar("is_drawing", default=True)


@contextlib.contextmanager
def _without_draws() -> Iterator[None]:
    """Leaves random weights unset, for a model that is about to load all of them."""
    token = _is_drawing.set(False)
    try:
        yield
    finally:
        _is_drawing.reset(token)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through a nonlinearity. `param` is a leaky slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"negative_slope {slope} not a valid number")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"Unsupported nonlinearity {nonlinearity}")
    return _GAINS[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fills with `val`."""
    with no_grad():
        return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Fills with 1."""
    return constant_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fills with 0."""
    return constant_(tensor, 0)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws uniformly from [a, b)."""
    with no_grad():
        return tensor.uniform_(a, b, generator=generator) if _is_drawing.get() else tensor


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws from a normal distribution."""
    with no_grad():
        return tensor.normal_(mean, std, generator=generator) if _is_drawing.get() else tensor


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draws from the part of a normal distribution that lies in [a, b], by inverting its CDF."""
    if not a - 2 * std <= mean <= b + 2 * std:
        warnings.warn("the mean is more than 2 std from [a, b], so draws are coarse", stacklevel=2)
    width = std * math.sqrt(2)
    # In a narrower type, the ends of the range would be drawn often, and map to the bounds.
    quantiles = _core.empty(tensor.shape, dtype=_core.float64, device=tensor.device)
    uniform_(quantiles, math.erf((a - mean) / width), math.erf((b - mean) / width), generator)
    with no_grad():
        return tensor.copy_((quantiles.erfinv() * width + mean).clamp(a, b))


def eye_(tensor: Tensor) -> Tensor:
    """Makes a matrix the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ takes a matrix, but got shape {tensor.shape}")
    ones_(zeros_(tensor).detach().diagonal())
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Makes a convolution's weight pass on as many channels of each group as it can."""
    if tensor.ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError(
            f"dirac_ takes the weight of a convolution with {groups} groups, but got {tensor.shape}"
        )
    centers = zeros_(tensor).detach()[(..., *(size // 2 for size in tensor.shape[2:]))]
    for group in centers.chunk(groups):
        eye_(group)
    return tensor


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """How many inputs feed one output of a weight [out, in, ...], and the reverse."""
    if tensor.ndim < 2:
        raise ValueError(f"fan in and fan out need 2 or more dimensions, but got {tensor.shape}")
    taps = math.prod(tensor.shape[2:])
    return tensor.shape[1] * taps, tensor.shape[0] * taps


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"Mode {mode} not supported, please use 'fan_in' or 'fan_out'")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(max(_calculate_correct_fan(tensor, mode), 1))


def _uniform_with_std(tensor: Tensor, std: float, generator: Generator | None) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws uniformly, with a deviation of `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draws normally, with a deviation of `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draws uniformly, with a deviation of `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draws normally, with a deviation of `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Makes the rows or the columns of `tensor.flatten(1)` orthogonal, each of length `gain`."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_ needs 2 or more dimensions, but got {tensor.shape}")
    if tensor.numel() == 0:
        return tensor
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    dtype = _core.promote_types(tensor.dtype, _core.float32)
    tall = _core.empty(max(rows, columns), min(rows, columns), dtype=dtype, device=tensor.device)
    q, r = linalg.qr(normal_(tall, generator=generator))
    # Fixing the signs makes the draw uniform over orthogonal matrices.
    q = q * (r.diagonal().sign() * gain)
    with no_grad():
        return tensor.copy_((q.t() if rows < columns else q).reshape(tensor.shape))


_overrides.allow_in(globals(), __all__)
