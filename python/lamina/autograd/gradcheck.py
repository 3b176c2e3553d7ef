"""Checks gradients against finite differences."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from lamina import _core
from lamina._core._backward import grad
from lamina._core._functions.support import is_inexact
from lamina._core._tensor import Tensor
from lamina.autograd.grad_mode import enable_grad

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A gradient differs from its finite-difference estimate."""


def _arguments(inputs: Tensor | Sequence[Any]) -> list[Any]:
    return [inputs] if isinstance(inputs, Tensor) else list(inputs)


def _is_variable(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _float_outputs(func: Callable[..., Any], arguments: Sequence[Any]) -> list[Tensor]:
    outputs = _arguments(func(*arguments))
    return [out for out in outputs if isinstance(out, Tensor) and is_inexact(out.dtype)]


def _as_real(tensor: Tensor) -> Tensor:
    """A complex tensor counts as its two parts, and its gradient as those of the parts."""
    return _core.view_as_real(tensor) if tensor.is_complex() else tensor


def _flat_output(func: Callable[..., Any], arguments: Sequence[Any]) -> Tensor:
    return _core.cat(
        [_as_real(out).reshape(-1).double() for out in _float_outputs(func, arguments)]
    )


def _numerical_jacobian(evaluate: Callable[[], Tensor], variable: Tensor, eps: float) -> Tensor:
    """Changes the variable in place, since `evaluate` may reach it by other ways than arguments."""
    data, original = _as_real(variable.data), _as_real(variable.detach()).clone()
    columns = []
    try:
        for step in _core.eye(data.numel(), dtype=data.dtype, device=data.device) * eps:
            data.copy_(original + step.view(data.shape))
            above = evaluate().detach()
            data.copy_(original - step.view(data.shape))
            columns.append((above - evaluate().detach()) / (2 * eps))
    finally:
        data.copy_(original)
    return _core.stack(columns, dim=1)


def _analytical_jacobian(output: Tensor, variable: Tensor) -> Tensor:
    if not output.requires_grad:
        return output.new_zeros(output.numel(), _as_real(variable).numel())
    rows = [grad(item, variable, retain_graph=True, materialize_grads=True)[0] for item in output]
    return _core.stack([_as_real(row).reshape(-1) for row in rows]).to(output)


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compares the Jacobian of `func` by each input that requires grad with central differences.

    The inputs should be float64 or complex128. A mismatch raises `GradcheckError` or gives False.
    """
    arguments = _arguments(inputs)
    if not any(map(_is_variable, arguments)):
        raise ValueError("gradcheck needs at least one input that requires grad")
    output = _flat_output(func, arguments)
    for position, variable in enumerate(arguments):
        if not _is_variable(variable) or variable.numel() == 0 or output.numel() == 0:
            continue
        if variable.dtype.to_real() != _core.float64:
            warnings.warn(f"input {position} is not float64, so the check may fail", stacklevel=3)
        analytical = _analytical_jacobian(output, variable)
        numerical = _numerical_jacobian(lambda: _flat_output(func, arguments), variable, eps)
        if _core.allclose(analytical, numerical, rtol=rtol, atol=atol):
            continue
        if not raise_exception:
            return False
        raise GradcheckError(
            f"Jacobian mismatch for input {position},\n"
            f"numerical:\n{numerical}\nanalytical:\n{analytical}"
        )
    return True


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """`gradcheck` of the gradient of `func`, for `grad_outputs` that are random by default."""
    arguments = _arguments(inputs)
    if grad_outputs is None:
        outputs = filter(_is_variable, _float_outputs(func, arguments))
        grad_outputs = [_core.randn_like(out).requires_grad_() for out in outputs]

    def gradient(*values: Any) -> tuple[Tensor, ...]:
        given, weights = values[: len(arguments)], values[len(arguments) :]
        outputs = filter(_is_variable, _float_outputs(func, given))
        variables = filter(_is_variable, given)
        return grad(outputs, variables, weights, create_graph=True, materialize_grads=True)

    return gradcheck(
        gradient,
        arguments + _arguments(grad_outputs),
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
    )
