"""Connects an op's `backward` to autograd, which knows only flat lists of tensors."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lamina._core._tensor import Tensor
from lamina.autograd.function import Function
from lamina.library._schema import (
    Schema,
    Values,
    leaves,
    map_leaves,
    returned,
    structure_of,
    unflattened,
)


class Gradient(NamedTuple):
    """What `register_autograd` was given."""

    backward: Callable[..., Any]
    setup_context: Callable[..., Any] | None


class _Call:
    """One call of an op. It holds no tensor, since autograd's node holds it."""

    def __init__(
        self,
        schema: Schema,
        gradient: Gradient | None,
        compute: Callable[[Values], Values],
        values: Values,
    ) -> None:
        self.schema = schema
        self.gradient = gradient
        self.compute = compute
        self.arguments = structure_of(values)
        self.results: Values = []

    def forward(self, ctx: Any, flat: tuple[Any, ...]) -> tuple[Any, ...]:
        values = unflattened(flat, self.arguments)
        results = self.compute(values)
        self.results = structure_of(results)
        needs = map_leaves(lambda leaf: isinstance(leaf, Tensor) and leaf.requires_grad, values)
        ctx.needs_input_grad = self.schema.split(needs)[0]
        if self.gradient is not None and self.gradient.setup_context is not None:
            inputs, keywords = self.schema.split(values)
            extra = {"keyword_only_inputs": keywords} if keywords else {}
            self.gradient.setup_context(ctx, inputs, output=returned(results), **extra)
        return tuple(leaves(results))

    def backward(self, ctx: Any, flat: tuple[Any, ...]) -> list[Any]:
        if self.gradient is None:
            raise RuntimeError(
                f"Trying to backward through {self.schema.name}, but no autograd formula was "
                "registered. Use register_autograd to add one."
            )
        given = self.gradient.backward(ctx, *unflattened(flat, self.results))
        grads = list(given) if isinstance(given, tuple) else [given]
        count = len(ctx.needs_input_grad)
        if len(grads) != count:
            raise RuntimeError(
                f"the backward of {self.schema.name} must return a gradient or None for each of "
                f"{count} arguments, but returned {len(grads)}"
            )
        grads += [None] * (len(self.arguments) - count)
        for position, (grad, expected) in enumerate(zip(grads, self.arguments, strict=True)):
            if grad is None or isinstance(grad, tuple):
                grads[position] = expected if grad is None else list(grad)
        if structure_of(grads) != self.arguments:
            raise RuntimeError(
                f"the backward of {self.schema.name} must return a list of the same length for "
                "each argument that is a list, and no other list"
            )
        return leaves(grads)


class _OpFunction(Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *flat: Any) -> Any:
        ctx._op_call = call
        return call.forward(ctx, flat)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        return None, *ctx._op_call.backward(ctx, grad_outputs)

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        raise NotImplementedError(
            f"{ctx._op_call.schema.name} has no forward derivative; call it from an "
            "autograd.Function that defines jvp"
        )


class Differentiable:
    """Runs an op under autograd. Without a gradient, it is the backward pass that raises."""

    def __init__(self, schema: Schema, compute: Callable[[Values], Values]) -> None:
        self._schema = schema
        self._compute = compute
        # Its name becomes that of `grad_fn`.
        self._function: type[Function] = type(schema.name, (_OpFunction,), {})

    def __call__(self, gradient: Gradient | None, values: Values) -> Values:
        call = _Call(self._schema, gradient, self._compute, values)
        flat = self._function.apply(call, *leaves(values))
        return unflattened(flat, call.results)
