"""Derivatives of whole functions, by backward passes. `lamina.func` has those that nest freely.

Inputs and outputs are tensors or tuples of them. With `create_graph`, results can be differentiated
in turn. With `strict`, an output that does not depend on an input raises; otherwise it gives zeros.
"""

from collections.abc import Callable, Sequence
from typing import Any

from lamina import _core
from lamina._core._backward import grad
from lamina._core._tensor import Tensor
from lamina.autograd.grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

type _Tensors = Tensor | tuple[Tensor, ...]
type _Function = Callable[..., Any]


def _as_tuple(given: Any, what: str) -> tuple[Tensor, ...]:
    items = given if isinstance(given, tuple) else (given,)
    for item in items:
        if not isinstance(item, Tensor):
            raise TypeError(f"{what} must be a tensor or a tuple of them, but has a {type(item)}")
    return items


def _like(structure: _Tensors, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(structure, tuple) else items[0]


class _Evaluation:
    """A call of a function, recorded from variables of its own."""

    def __init__(self, func: _Function, inputs: _Tensors, create_graph: bool, strict: bool) -> None:
        self._create_graph, self._strict = create_graph, strict
        self.variables = [
            x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _as_tuple(inputs, "the inputs")
        ]
        self.result = func(*self.variables)
        self.outputs = _as_tuple(self.result, "the function's result")

    def released(self, structure: _Tensors, tensors: Sequence[Tensor]) -> Any:
        return _like(structure, tensors if self._create_graph else [x.detach() for x in tensors])

    def pull_back(
        self,
        roots: Sequence[Tensor],
        weights: Sequence[Tensor],
        leaves: Sequence[Tensor],
        *,
        differentiable: bool = False,
        batched: bool = False,
    ) -> list[Tensor]:
        followed = [pair for pair in zip(roots, weights, strict=True) if pair[0].requires_grad]
        found: Sequence[Tensor | None] = [None] * len(leaves)
        if followed:
            found = grad(
                [root for root, _ in followed],
                leaves,
                [weight for _, weight in followed],
                retain_graph=True,
                create_graph=differentiable or self._create_graph,
                allow_unused=True,
                is_grads_batched=batched,
            )
        if self._strict and (len(followed) < len(roots) or any(each is None for each in found)):
            raise RuntimeError("strict=True, but an output is independent of an input")
        leading = weights[0].shape[:1] if batched else ()
        return [
            leaf.new_zeros((*leading, *leaf.shape)) if each is None else each
            for each, leaf in zip(found, leaves, strict=True)
        ]


def _vectors(v: _Tensors | None, like: Sequence[Tensor]) -> Sequence[Tensor]:
    if v is None:
        if len(like) != 1 or like[0].numel() != 1:
            raise RuntimeError("v can be left out only where it would have a single element")
        return [_core.ones_like(like[0])]
    vectors = _as_tuple(v, "v")
    given, expected = ([tuple(x.shape) for x in each] for each in (vectors, like))
    if given != expected:
        raise RuntimeError(f"v must have the shapes {expected}, but has {given}")
    return vectors


@enable_grad()
def vjp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and the product of `v` with its Jacobian."""
    call = _Evaluation(func, inputs, create_graph, strict)
    products = call.pull_back(call.outputs, _vectors(v, call.outputs), call.variables)
    return call.released(call.result, call.outputs), call.released(inputs, products)


@enable_grad()
def jvp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and the product of its Jacobian with `v`, as the gradient of a `vjp`."""
    call = _Evaluation(func, inputs, create_graph, strict)
    unknowns = [_core.zeros_like(each, requires_grad=True) for each in call.outputs]
    linear = call.pull_back(call.outputs, unknowns, call.variables, differentiable=True)
    products = call.pull_back(linear, _vectors(v, call.variables), unknowns)
    return call.released(call.result, call.outputs), call.released(call.result, products)


@enable_grad()
def jacobian(
    func: _Function,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """A block for each output and input, with the shape of the one and then that of the other.

    `vectorize` computes all rows of a block in one pass. Either `strategy` goes by rows.
    """
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}")
    call = _Evaluation(func, inputs, create_graph, strict)

    def blocks(output: Tensor) -> Any:
        flat = output.reshape(-1)
        if vectorize or len(flat) == 0:
            units = _core.eye(len(flat), dtype=flat.dtype, device=flat.device)
            found = call.pull_back([flat], [units], call.variables, batched=True)
        else:
            rows = [call.pull_back([item], [flat.new_ones(())], call.variables) for item in flat]
            found = [_core.stack(each) for each in zip(*rows, strict=True)]
        return call.released(inputs, [x.reshape((*output.shape, *x.shape[1:])) for x in found])

    return _like(call.result, [blocks(output) for output in call.outputs])


class _Gradient:
    """That of a function with one element, as a function. It keeps the last value."""

    def __init__(self, func: _Function, inputs: _Tensors, strict: bool) -> None:
        self._func, self._inputs, self._strict = func, inputs, strict

    def __call__(self, *variables: Tensor) -> Any:
        self.value, gradients = vjp(self._scalar, variables, None, True, self._strict)
        return _like(self._inputs, gradients)

    def _scalar(self, *variables: Tensor) -> Tensor:
        value = self._func(*variables)
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise RuntimeError("a Hessian needs a function that returns a tensor of one element")
        return value


def hessian(
    func: _Function,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The `jacobian` of the gradient of a function with one element."""
    gradient = _Gradient(func, inputs, strict)
    return jacobian(gradient, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


def _hessian_product(
    product: _Function,
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None,
    create_graph: bool,
    strict: bool,
) -> tuple[Tensor, Any]:
    gradient = _Gradient(func, inputs, strict)
    products = product(gradient, inputs, v, create_graph, strict)[1]
    return gradient.value if create_graph else gradient.value.detach(), products


def vhp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensor, Any]:
    """`func(*inputs)`, which has one element, and the product of `v` with its Hessian."""
    return _hessian_product(vjp, func, inputs, v, create_graph, strict)


def hvp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensor, Any]:
    """As `vhp`, with `v` on the right. It is slower, and the same for a smooth function."""
    return _hessian_product(jvp, func, inputs, v, create_graph, strict)
