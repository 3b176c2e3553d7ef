"""Traces one call of a model, without running it."""

import inspect
import random as python_random
from collections.abc import Callable, Sequence
from typing import Any

from lamina import _C, _core, autograd, nn
from lamina._core import _random
from lamina._core._tensor import Tensor
from lamina.autograd import set_grad_enabled
from lamina.program._program import named_leaves
from lamina.program._specs import InputSpec, size_names
from lamina.program._steps import Steps

type Invoke = Callable[[nn.Module, list[Any], dict[str, Any]], Any]


class FunctionModule(nn.Module):
    """A function as a module, whose children are the modules and tensors that it may use."""

    def __init__(self, function: Callable[..., Any], surroundings: dict[str, Any]) -> None:
        super().__init__()
        vars(self)["forward"] = function
        for name, value in surroundings.items():
            if isinstance(value, nn.Module):
                self._modules[name] = value
            elif isinstance(value, nn.Parameter):
                self._parameters[name] = value
            elif isinstance(value, Tensor):
                self._buffers[name] = value


def _argument_names(model: nn.Module, inputs: list[InputSpec]) -> list[str]:
    """Raises unless the model takes these arguments."""
    positional = sum(each.keyword is None for each in inputs)
    keywords = [each.keyword for each in inputs if each.keyword]
    if len(set(keywords)) < len(keywords) or any(each.keyword for each in inputs[:positional]):
        raise ValueError("inputs with a keyword must come last, and each keyword only once")
    try:
        signature = inspect.signature(model.forward)
    except ValueError:
        return [f"input{position}" for position in range(positional)] + keywords
    try:
        bound = signature.bind(*range(positional), **dict.fromkeys(keywords))
    except TypeError as error:
        takes = ", ".join(signature.parameters)
        raise ValueError(f"the model takes ({takes}), with one --input each: {error}") from None
    names = {value: name for name, value in bound.arguments.items() if isinstance(value, int)}
    return [names.get(position, f"input{position}") for position in range(positional)] + keywords


def losses_and_outputs(result: Any) -> tuple[list[Tensor], list[Tensor]]:
    """The tensors of a result that have a gradient: those without dimensions, and all of them."""
    outputs = [
        leaf
        for _, leaf in named_leaves(result, "")
        if isinstance(leaf, Tensor) and leaf.requires_grad
    ]
    if not outputs:
        raise ValueError("--train needs a result that depends on a parameter or a float input")
    return [output for output in outputs if output.ndim == 0], outputs


def invoke_plainly(model: nn.Module, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return model(*args, **kwargs)


class Call:
    """A model and the types of its arguments. With `train`, its gradients are results too."""

    def __init__(
        self,
        model: nn.Module,
        inputs: list[InputSpec],
        train: bool = False,
        invoke: Invoke = invoke_plainly,
    ) -> None:
        self.model = model
        self.inputs = inputs
        self.train = train
        self.size_names = size_names(inputs)
        self.names = _argument_names(model, inputs)
        self._invoke = invoke
        self._draws = python_random.Random(0)

    def apply(self, arguments: Sequence[Any]) -> Any:
        """Calls the model with a value for each of `inputs`."""
        pairs = [(spec.keyword, value) for spec, value in zip(self.inputs, arguments, strict=True)]
        # A function may call `backward()` by itself.
        with set_grad_enabled(self.train or isinstance(self.model, FunctionModule)):
            return self._invoke(
                self.model,
                [value for keyword, value in pairs if keyword is None],
                {keyword: value for keyword, value in pairs if keyword},
            )

    def differentiable(self, arguments: Sequence[Any]) -> dict[str, Tensor]:
        """What gets a gradient: a module's parameters, or else all floats that the call may use."""
        own = self.model.state_dict(keep_vars=True)
        tensors = {
            name: each for name, each in own.items() if getattr(each, "requires_grad", False)
        }
        if isinstance(self.model, FunctionModule) or not tensors:
            for name, argument in zip(self.names, arguments, strict=True):
                for path, leaf in named_leaves(argument, name):
                    if leaf.is_floating_point():
                        tensors[path] = leaf.requires_grad_()
        return tensors

    def trace(self, log: _C.program.DecisionLog, fills_caches: bool) -> _C.program.TracedCall:
        """Records a call. What it decides on the dynamic sizes goes into `log`."""
        with _random.fork_rng():
            # Each trace has a stream of its own, which shows the numbers that come from it.
            _random.manual_seed(self._draws.getrandbits(62))
            _random._reserve_draws(self._draws.getrandbits(40))
            return _C.program.trace(self._record, log, fills_caches)

    def _record(self, tracer: _C.program.Tracer) -> None:
        sizes = dict(zip(self.size_names, tracer.symbols(), strict=True))
        seed, first_offset = _random._reserve_draws(0)
        steps = Steps(tracer)
        arguments = [
            spec.build(lambda tensor: tracer.input(tensor.dtype, tensor.shape(sizes)))
            for spec in self.inputs
        ]
        originals = list(map(steps.argument, self.names, arguments))
        differentiable = self.differentiable(arguments) if self.train else {}
        result = self.apply(arguments)
        if self.train:
            result = result, _gradients(result, differentiable, tracer, steps)

        updates = {
            position: steps.update(argument, originals[position])
            for position, argument in enumerate(arguments)
            if steps.has_changed(argument)
        }
        last_seed, last_offset = _random._reserve_draws(0)
        draws = last_offset - first_offset if last_seed == seed else 0
        results = [steps.value(result), *updates.values()]
        tracer.finish(results, list(updates), seed, first_offset, draws)


def _gradients(
    result: Any, tensors: dict[str, Tensor], tracer: _C.program.Tracer, steps: Steps
) -> dict[str, Tensor | None]:
    """Of the sum of the result's scalars. If it has none, the caller weights its tensors."""
    losses, outputs = losses_and_outputs(result)
    weights = None
    if not losses:
        weights = [tracer.input(output.dtype, output.shape) for output in outputs]
        steps.argument("grad_output", weights[0] if len(weights) == 1 else weights)
    roots, leaves = losses or outputs, list(tensors.values())
    try:
        gradients = autograd.grad(roots, leaves, weights, retain_graph=True, allow_unused=True)
    except _C.GraphBreakError:
        # Only some arms of a staged `if` reach a leaf. A run cannot choose None, but it can zeros.
        gradients = _accumulated_on_zeros(roots, leaves, weights)
    return dict(zip(tensors, gradients, strict=True))


def _accumulated_on_zeros(
    roots: list[Tensor], leaves: list[Tensor], weights: list[Tensor] | None
) -> tuple[Any, ...]:
    before = [leaf.grad for leaf in leaves]
    try:
        for leaf in leaves:
            leaf.grad = _core.zeros_like(leaf)
        autograd.backward(roots, weights)
        return tuple(leaf.grad for leaf in leaves)
    finally:
        for leaf, grad in zip(leaves, before, strict=True):
            leaf.grad = grad
