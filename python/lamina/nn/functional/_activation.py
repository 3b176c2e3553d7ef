"""Activation functions. With `inplace`, the result is written to the input."""

from __future__ import annotations

import warnings

from lamina import _core
from lamina._core import _types
from lamina._core._functions.support import Op, apply, as_element, cast, ops
from lamina._core._tensor import Tensor

__all__ = [
    "celu",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softsign",
    "tanh",
    "threshold",
]

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def _run(op: Op, inplace: bool, input: Tensor, *settings: float) -> Tensor:
    return apply(op, input if inplace else None, input, *settings)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`"""
    if not inplace:
        return ops.relu(input)
    ops.relu.into(input, input)
    return input


def relu_(input: Tensor) -> Tensor:
    """`relu` in place."""
    return relu(input, True)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`clamp(x, 0, 6)`"""
    return hardtanh(input, 0, 6, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and else `negative_slope * x`."""
    return _run(ops.leaky_relu, inplace, input, negative_slope)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu` in place."""
    return leaky_relu(input, negative_slope, True)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learned slope: a single one, or one for each channel."""
    if weight.numel() == 1:
        return ops.leaky_relu(input, weight.reshape(()))
    if input.ndim < 2 or weight.shape != input.shape[1:2]:
        raise RuntimeError(
            f"prelu: the weight needs one value, or one for each channel of {list(input.shape)}, "
            f"but got shape {list(weight.shape)}"
        )
    return ops.leaky_relu(input, weight.reshape(-1, *[1] * (input.ndim - 2)))


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`clamp(x, min_val, max_val)`"""
    if min_val > max_val:
        raise ValueError(f"min_val ({min_val}) cannot be greater than max_val ({max_val})")
    return _run(ops.hardtanh, inplace, input, min_val, max_val)


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`hardtanh` in place."""
    return hardtanh(input, min_val, max_val, True)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` where it is above `threshold`, and else `value`."""
    as_element(value, input.dtype)  # It raises unless the value fits.
    return _run(ops.threshold, inplace, input, threshold, value)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`clamp(x + 3, 0, 6) / 6`"""
    return _run(ops.hardsigmoid, inplace, input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`"""
    return _run(ops.hardswish, inplace, input)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and else `alpha * (exp(x) - 1)`."""
    return _run(ops.elu, inplace, input, alpha, 1.0, 1.0)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu` in place."""
    return elu(input, alpha, True)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and else `alpha * (exp(x / alpha) - 1)`."""
    if alpha == 0:
        raise RuntimeError("celu: alpha must not be 0")
    return _run(ops.elu, inplace, input, alpha, 1.0, 1 / alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`1.0507 * elu(x, 1.6733)`, which keeps a mean of 0 and a variance of 1."""
    return _run(ops.elu, inplace, input, _SELU_ALPHA, _SELU_SCALE, 1.0)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x` times the normal CDF at `x`, or with `approximate="tanh"` an estimate of it."""
    if approximate == "none":
        return ops.gelu(input)
    if approximate != "tanh":
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', but got {approximate!r}")
    return ops.gelu_tanh(input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`"""
    return _run(ops.silu, inplace, input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`"""
    return _run(ops.mish, inplace, input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""
    return ops.softplus(input, beta, threshold)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`"""
    return ops.sigmoid(input)


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`"""
    return ops.log_sigmoid(input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return ops.tanh(input)


def softsign(input: Tensor) -> Tensor:
    """`x / (1 + abs(x))`"""
    return input / (input.abs() + 1)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """`a * sigmoid(b)`, where `a` and `b` are the halves of the input along `dim`."""
    if input.ndim == 0 or input.size(dim) % 2:
        raise RuntimeError(f"glu: dimension {dim} must be even, but got shape {list(input.shape)}")
    half = input.size(dim) // 2
    return input.narrow(dim, 0, half) * input.narrow(dim, half, half).sigmoid()


def _softmax_arguments(
    input: Tensor, dim: int | None, dtype: _types.dtype | None
) -> tuple[Tensor, int]:
    if dim is None:
        warnings.warn("softmax without `dim` guesses a dimension; pass one", stacklevel=3)
        dim = 0 if input.ndim in (0, 1, 3) else 1
    return cast(input, dtype), dim


def softmax(input: Tensor, dim: int | None = None, *, dtype: _types.dtype | None = None) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`, after casting to `dtype`."""
    return cast(ops.softmax(*_softmax_arguments(input, dim, dtype)), dtype)


def softmin(input: Tensor, dim: int | None = None, *, dtype: _types.dtype | None = None) -> Tensor:
    """`softmax(-x)`"""
    return softmax(-input, dim, dtype=dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, *, dtype: _types.dtype | None = None
) -> Tensor:
    """`log(softmax(x))`, which stays finite where the softmax underflows."""
    return cast(ops.log_softmax(*_softmax_arguments(input, dim, dtype)), dtype)


def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, *, dim: int = -1) -> Tensor:
    """A differentiable sample of a class. With `hard` it is one-hot, with the soft gradient."""
    uniform = _core.rand(logits.shape, dtype=_types.float32, device=logits.device)
    noise = -(-uniform.log()).log()
    soft = softmax((logits + noise.to(logits.dtype)) / tau, dim)
    if not hard:
        return soft
    chosen = _core.zeros_like(soft).scatter(dim, soft.argmax(dim, keepdim=True), 1.0)
    return chosen + (soft - soft.detach())
