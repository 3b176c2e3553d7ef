"""Gradient clipping. No value is read back, so a compiled step stays one graph.

`foreach` chooses between implementations in PyTorch. Here both values give the same one.
"""

from __future__ import annotations

from collections.abc import Iterable

from lamina import _core, linalg
from lamina._core._functions.support import check, widened
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad

__all__ = ["clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

type _Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: _Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: _Tensors) -> list[Tensor]:
    return [grad for parameter in _listed(parameters) if (grad := parameter.grad) is not None]


def get_total_norm(
    tensors: _Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all elements as one vector, on the first tensor's device; never a half type."""
    tensors = _listed(tensors)
    if not tensors:
        return _core.tensor(0.0)
    order, device = float(norm_type), tensors[0].device
    with no_grad():
        norms = [linalg.vector_norm(widened(each), order).to(device) for each in tensors]
        total: Tensor = linalg.vector_norm(_core.stack(norms), order)
    if error_if_nonfinite:
        message = f"the total norm of order {order} is not finite, so it cannot be clipped"
        check(total.isfinite(), message)
    return total


def clip_grads_with_norm_(
    parameters: _Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scales gradients whose norm is `total_norm` down to `max_norm`, if it is greater."""
    with no_grad():
        factor = (float(max_norm) / (total_norm + 1e-6)).clamp_max(1.0)
        for grad in _gradients(parameters):
            grad.mul_(factor.to(grad.device))


def clip_grad_norm_(
    parameters: _Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`; returns what it was."""
    parameters = _listed(parameters)
    total_norm = get_total_norm(_gradients(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total_norm)
    return total_norm


def clip_grad_value_(parameters: _Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamps each element of each gradient to within `clip_value` of zero."""
    with no_grad():
        for grad in _gradients(parameters):
            grad.clamp_(-float(clip_value), float(clip_value))
