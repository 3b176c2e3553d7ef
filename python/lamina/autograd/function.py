"""Ops whose gradient is written in Python."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from lamina import _C
from lamina._C import transforms
from lamina._core._functions.creation import zeros
from lamina._core._tensor import Tensor
from lamina.autograd._function_transforms import (
    apply_batched,
    batches_a_tangent_alone,
    push_tangents,
    tangents_of,
)
from lamina.autograd.grad_mode import no_grad

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """Carries values from `forward` to `backward`. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: tuple[Tensor | None, ...] = ()
        self._for_forward: tuple[Tensor | None, ...] = ()
        self._unpacked: tuple[Tensor | None, ...] | None = None
        self._dirty: tuple[Tensor, ...] = ()
        self._non_differentiable: tuple[Tensor, ...] = ()
        self._materializes_grads = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`. Changing one before `backward` is an error."""
        for position, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(
                    "save_for_backward can only save tensors, but argument "
                    f"{position} is of type {type(tensor).__name__}"
                )
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors` inside `jvp`."""
        self._for_forward = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given. Available inside `backward`."""
        if self._unpacked is None:
            raise RuntimeError("saved_tensors can be read only inside backward")
        return self._unpacked

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declares the inputs that `forward` changes in place, which it must also return."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declares the outputs that have no gradient."""
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None instead of zeros for an output that was not used."""
        self._materializes_grads = value


class Function:
    """An op with a gradient of its own. Subclass it, and call `apply`.

    Define the static methods `forward(ctx, *inputs)` and `backward(ctx, *output_grads)`, the latter
    giving a gradient or None for each input. Or let `forward` take no `ctx`, and fill it in
    `setup_context(ctx, inputs, output)`. In graph mode, both are traced like any other Python.

    Under `lamina.vmap` both are batched like any other Python too, unless the class defines `vmap`.
    Forward derivatives need `jvp`.
    """

    generate_vmap_rule = False  # Accepted for PyTorch's sake: a rule is generated in any case.

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Computes the outputs. No gradients are recorded meanwhile."""
        raise NotImplementedError("a custom autograd.Function must implement forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Fills `ctx`, for a `forward` that does not take it."""
        raise NotImplementedError("setup_context is not implemented")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Computes the gradient of each input from that of each output."""
        raise NotImplementedError("a custom autograd.Function must implement backward")

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """Computes the tangent of each output from that of each input."""
        raise NotImplementedError(
            "You must implement the jvp function for custom autograd.Function to use it with "
            "forward mode AD."
        )

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Any) -> tuple[Any, Any]:
        """Computes all samples at once. Returns the output, and the dimension that they are in."""
        raise NotImplementedError("this autograd.Function has no vmap staticmethod")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, and records `backward` as the gradient of its outputs."""
        takes_context = cls.setup_context is Function.setup_context
        if not takes_context:
            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        elif kwargs:
            raise TypeError("apply() takes no keyword arguments")
        tangents = tangents_of(args)
        compute = cls.forward
        if cls.vmap is not Function.vmap and transforms.in_vmap():
            if takes_context or not batches_a_tangent_alone(args, tangents):
                return apply_batched(cls.apply, cls.vmap, args)
            compute = cls.apply  # For the values alone. Their derivatives stay inside the `vmap`.
        inputs = [arg if isinstance(arg, Tensor) else None for arg in args]
        ctx = FunctionCtx(tuple(tensor is not None and tensor.requires_grad for tensor in inputs))

        def forward() -> Any:
            with no_grad():
                output = compute(ctx, *args) if takes_context else compute(*args)
                if not takes_context:
                    cls.setup_context(ctx, args, output)
            return output

        output = transforms.call_outside_dual_level(0, forward) if tangents else forward()
        for_forward, ctx._for_forward = ctx._for_forward, ()
        has_gradient = _C.is_grad_enabled() and any(ctx.needs_input_grad)
        if not (has_gradient or tangents):
            return output
        results = _Results(ctx, inputs, output if isinstance(output, tuple) else (output,))
        writes = bool(ctx._dirty)
        if has_gradient:
            _record(cls, ctx, inputs, results)
        if tangents:
            ctx._unpacked = tuple(results.replaced(for_forward))
            push_tangents(
                functools.partial(cls.jvp, ctx),
                args,
                tangents,
                results.differentiable,
                materializes=ctx._materializes_grads,
                writes=writes,
            )
            ctx._unpacked = None
        return results.outputs if isinstance(output, tuple) else results.outputs[0]


def _is_among(tensor: object, tensors: tuple[Tensor, ...]) -> bool:
    return any(tensor is other for other in tensors)


def _alias(tensor: Tensor) -> Tensor:
    alias = tensor.detach()
    if attributes := vars(tensor):
        vars(alias).update(attributes)
    return alias


class _Results:
    """What `forward` has returned, as tensors that can be given derivatives."""

    def __init__(self, ctx: FunctionCtx, inputs: list[Tensor | None], raw: tuple[Any, ...]) -> None:
        # An output may be an input or a view of one, whose own derivatives must stay as they are.
        self.outputs = tuple(
            _alias(item) if isinstance(item, Tensor) and not _is_among(item, ctx._dirty) else item
            for item in raw
        )
        self.differentiable = [
            output
            if isinstance(item, Tensor)
            and (item.dtype.is_floating_point or item.dtype.is_complex)
            and not _is_among(item, ctx._non_differentiable)
            else None
            for item, output in zip(raw, self.outputs, strict=True)
        ]
        self._replacements = {id(item): new for item, new in zip(raw, self.outputs, strict=True)}
        self._replacements |= {id(tensor): tensor for tensor in inputs}

    def replaced(self, saved: tuple[Tensor | None, ...]) -> list[Tensor | None]:
        """With the new outputs in place of those that `forward` saw."""
        return [self._replacements.get(id(tensor), tensor) for tensor in saved]


def _record(
    function: type[Function], ctx: FunctionCtx, inputs: list[Tensor | None], results: _Results
) -> None:
    """Gives the outputs their history."""
    outputs, differentiable = results.outputs, results.differentiable
    saved = results.replaced(ctx._to_save)
    # The node holds `ctx`, so `ctx` must not hold the node's outputs.
    ctx._to_save = ctx._dirty = ctx._non_differentiable = ()
    types = [(t.shape, t.dtype, t.device) if isinstance(t, Tensor) else None for t in outputs]
    input_count = len(inputs)

    def backward(grads: list[Tensor | None], unpacked: list[Tensor | None]) -> list[Tensor | None]:
        for position, output_type in enumerate(types):
            if grads[position] is None and output_type is not None and ctx._materializes_grads:
                shape, dtype, device = output_type
                grads[position] = zeros(shape, dtype=dtype, device=device)
        ctx._unpacked = tuple(unpacked)
        try:
            results = function.backward(ctx, *grads)
        finally:
            ctx._unpacked = None
        results = list(results) if isinstance(results, tuple | list) else [results]
        # As in PyTorch, there may be spare Nones for arguments that were left at their defaults.
        while len(results) > input_count and results[-1] is None:
            results.pop()
        return results

    _C.record_function(f"{function.__name__}Backward", inputs, differentiable, saved, backward)


class _NoSecondDerivative(Function):
    @staticmethod
    def forward(ctx: Any, *grads: Any) -> Any:
        return grads

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise RuntimeError(
            "trying to differentiate twice a function that was marked with @once_differentiable"
        )


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that cannot itself be differentiated, so that trying to raises."""

    @functools.wraps(backward)
    def wrapper(ctx: FunctionCtx, *grad_outputs: Any) -> Any:
        with no_grad():
            grads = backward(ctx, *grad_outputs)
        if not _C.is_grad_enabled():
            return grads
        return _NoSecondDerivative.apply(
            *(
                grad.detach().requires_grad_() if isinstance(grad, Tensor) else grad
                for grad in (grads if isinstance(grads, tuple) else (grads,))
            )
        )

    return wrapper
