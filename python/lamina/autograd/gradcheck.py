"""Checks gradients against finite differences."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lamina import _core
from lamina._core._backward import grad
from lamina._core._functions.support import is_inexact
from lamina._core._tensor import Tensor
from lamina.autograd.forward_ad import dual_level, make_dual, unpack_dual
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


def _directions(like: Tensor, is_random: bool) -> Tensor:
    """Unit vectors in the space of a real tensor, as rows: all axes, or one at random."""
    if not is_random:
        return _core.eye(like.numel(), dtype=like.dtype, device=like.device)
    # A generator of its own leaves the caller's random numbers as they are.
    generator = _core.Generator().manual_seed(like.numel())
    row = _core.rand(1, like.numel(), generator=generator, device="cpu").to(like) + 0.5
    return row / row.norm()


class _Jacobian:
    """That of all outputs by one input, between some directions of each, by several methods."""

    def __init__(
        self,
        func: Callable[..., Any],
        arguments: list[Any],
        output: Tensor,
        position: int,
        is_random: bool,
    ) -> None:
        self._func, self._arguments, self._position = func, arguments, position
        self._variable: Tensor = arguments[position]
        self._output = output
        self._rows = _directions(self._output, is_random)
        self._columns = _directions(_as_real(self._variable), is_random)

    def numerical(self, eps: float) -> Tensor:
        """Changes the variable in place, since the function may reach it by other ways too."""
        data = _as_real(self._variable.data)
        original = data.clone()

        def at(step: Tensor) -> Tensor:
            data.copy_(original + step.view(data.shape))
            return _flat_output(self._func, self._arguments).detach()

        try:
            slopes = [(at(step) - at(-step)) / (2 * eps) for step in self._columns * eps]
        finally:
            data.copy_(original)
        return self._from_slopes(slopes)

    def forward(self) -> Tensor:
        return self._from_slopes([self._slope(direction) for direction in self._columns])

    def backward(self, is_batched: bool) -> Tensor:
        def gradient(weights: Tensor) -> Tensor:
            found: Tensor | None = None
            if self._output.requires_grad:
                (found,) = grad(
                    self._output,
                    self._variable,
                    weights,
                    retain_graph=True,
                    allow_unused=True,
                    is_grads_batched=is_batched,
                )
            shape = (*weights.shape[:-1], self._columns.shape[1])
            return (
                self._columns.new_zeros(shape) if found is None else _as_real(found).reshape(shape)
            )

        rows = gradient(self._rows) if is_batched else _core.stack(list(map(gradient, self._rows)))
        return _along(self._columns, rows.t()).t().to(self._output)

    def _slope(self, direction: Tensor) -> Tensor:
        tangent = direction.view(_as_real(self._variable).shape).clone()
        if self._variable.is_complex():
            tangent = _core.view_as_complex(tangent)
        arguments = list(self._arguments)
        with dual_level():
            arguments[self._position] = make_dual(self._variable.clone(), tangent)
            value, slope = unpack_dual(_flat_output(self._func, arguments))
        return _core.zeros_like(value) if slope is None else slope.detach()

    def _from_slopes(self, slopes: list[Tensor]) -> Tensor:
        return _along(self._rows, _core.stack(slopes, dim=1))


def _along(directions: Tensor, matrix: Tensor) -> Tensor:
    """A product with all axes would only spread infinities, and take cubic time."""
    return matrix if len(directions) == len(matrix) else directions @ matrix


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
) -> bool:
    """Compares the Jacobian of `func` by each input that requires grad with central differences.

    The inputs should be float64 or complex128. A mismatch raises `GradcheckError` or gives False.
    `check_batched_grad` and `check_forward_ad` also compute it under `vmap` and in forward mode,
    and `fast_mode` only between two random directions. Two backward passes must agree within
    `nondet_tol`. Autograd itself ensures what `check_undefined_grad` and `check_grad_dtypes` ask.
    """
    arguments = _arguments(inputs)
    if not any(map(_is_variable, arguments)):
        raise ValueError("gradcheck needs at least one input that requires grad")
    if not (check_backward_ad or check_forward_ad):
        raise ValueError("gradcheck needs check_backward_ad or check_forward_ad")

    def analytical(jacobian: _Jacobian) -> Iterator[tuple[str, Tensor]]:
        if check_backward_ad:
            yield "", jacobian.backward(is_batched=False)
        if check_batched_grad:
            yield " under vmap", jacobian.backward(is_batched=True)
        if check_forward_ad:
            yield " in forward mode", jacobian.forward()

    def fail(problem: str) -> bool:
        if raise_exception:
            raise GradcheckError(problem)
        return False

    output = _flat_output(func, arguments)
    for position, variable in enumerate(arguments):
        if not _is_variable(variable) or variable.numel() == 0 or output.numel() == 0:
            continue
        if variable.dtype.to_real() != _core.float64:
            warnings.warn(f"input {position} is not float64, so the check may fail", stacklevel=3)
        jacobian = _Jacobian(func, arguments, output, position, fast_mode)
        computed = list(analytical(jacobian))
        if check_backward_ad:
            first, again = computed[0][1], jacobian.backward(is_batched=False)
            if not _core.allclose(first, again, rtol=0, atol=nondet_tol, equal_nan=True):
                return fail(f"two backward passes to input {position} differ by over {nondet_tol}")
        numerical = jacobian.numerical(eps)
        for method, each in computed:
            if not _core.allclose(each, numerical, rtol=rtol, atol=atol):
                return fail(
                    f"Jacobian mismatch for input {position}{method},\n"
                    f"numerical:\n{numerical}\nanalytical:\n{each}"
                )
    return True


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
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
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        **options,
    )
