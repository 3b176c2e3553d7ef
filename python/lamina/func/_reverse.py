"""Derivatives in reverse mode, on autograd's own graph."""

from collections.abc import Sequence
from typing import Any

from lamina import _C
from lamina._C import transforms
from lamina._core._functions.creation import zeros_like
from lamina._core._functions.rearranging import cat
from lamina._core._tensor import Tensor
from lamina.autograd.grad_mode import enable_grad
from lamina.func._arguments import (
    Argnums,
    Function,
    named_like,
    of_chosen,
    split_aux,
    spread,
    staged,
    tensors_in,
)
from lamina.func._jacobians import nested_blocks, require_real, starts_of, unit_vectors
from lamina.func._vmap import vmap
from lamina.utils._pytree import tree_flatten, tree_unflatten


class _ForwardPass:
    """A call of a function, recorded from variables of its own that stand for the primals.

    Results keep their history only if it leads to something else that needs a gradient, such as a
    parameter or the variable of an enclosing transform.
    """

    def __init__(self, func: Function, primals: tuple[Any, ...], has_aux: bool, api: str) -> None:
        given, self.structure = tree_flatten(primals)
        for primal in given:
            if not isinstance(primal, Tensor):
                raise ValueError(
                    f"Thing passed to transform API must be Tensor, got {type(primal)} in {api}"
                )
        self._leaves: list[Tensor] = []
        with enable_grad():
            self.variables = [self._variable(primal) for primal in given]
            histories = [variable.grad_fn for variable in self.variables]
            result = staged(func)(*tree_unflatten(self.variables, self.structure))
        for variable, history in zip(self.variables, histories, strict=True):
            if variable.grad_fn is not history:
                raise RuntimeError(
                    f"{api}: the function has changed in place an argument that it is "
                    "differentiated by; clone that first"
                )
        self.output, aux = split_aux(result, has_aux, api)
        self._roots = [leaf for leaf in tree_flatten(self.output)[0] if isinstance(leaf, Tensor)]
        self._leads_outside = transforms.depends_on_other_leaves(self._roots, self._leaves)
        self.value = _released(self.output, self._leads_outside)
        in_aux = [leaf for leaf in tree_flatten(aux)[0] if isinstance(leaf, Tensor)]
        self.aux = _released(aux, transforms.depends_on_other_leaves(in_aux, self._leaves))
        self._track(False)

    def _variable(self, primal: Tensor) -> Tensor:
        if primal.requires_grad:
            return _C.expand(primal, primal.shape)
        leaf = transforms.without_history(primal)
        leaf.requires_grad = True
        self._leaves.append(leaf)
        return leaf

    def _track(self, enabled: bool) -> None:
        """Between backward passes the leaves need no gradient, so that no other pass sees them."""
        for leaf in self._leaves:
            leaf.requires_grad = enabled

    def pull_back(
        self, cotangents: Sequence[Tensor | None], retain_graph: bool, create_graph: bool | None
    ) -> tuple[Any, ...]:
        """The gradient of each primal. A cotangent of None is 1."""
        if create_graph is None:
            create_graph = _C.is_grad_enabled() and (
                self._leads_outside
                or transforms.depends_on_other_leaves([c for c in cotangents if c is not None], [])
            )
        self._track(True)
        pairs = [
            pair for pair in zip(self._roots, cotangents, strict=True) if pair[0].requires_grad
        ]
        found: Sequence[Tensor | None] = [None] * len(self.variables)
        if pairs and self.variables:
            roots, weights = [root for root, _ in pairs], [weight for _, weight in pairs]
            keeps = retain_graph or create_graph
            found = _C.backward(roots, weights, self.variables, keeps, create_graph, False)
        self._track(False)
        gradients = [
            zeros_like(variable) if gradient is None else gradient
            for gradient, variable in zip(found, self.variables, strict=True)
        ]
        return tree_unflatten(gradients, self.structure)  # type: ignore[no-any-return]


def _released(tree: Any, leads_outside: bool) -> Any:
    """Results as the caller gets them."""
    if leads_outside and _C.is_grad_enabled():
        return tree
    leaves, structure = tree_flatten(tree)
    plain = [
        transforms.without_history(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves
    ]
    return tree_unflatten(plain, structure)


def _record_outputs(
    func: Function, primals: tuple[Any, ...], has_aux: bool, api: str
) -> tuple[_ForwardPass, list[Tensor], Any]:
    forward = _ForwardPass(func, primals, has_aux, api)
    outputs, structure = tensors_in(forward.output, api, "the output of f")
    for output in outputs:
        if not (output.dtype.is_floating_point or output.dtype.is_complex):
            raise RuntimeError(
                f"{api}: All outputs of f must be floating-point or complex Tensors, "
                f"got Tensor with dtype {output.dtype}"
            )
    return forward, outputs, structure


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `func(*primals)`, and a function from its cotangents to those of the primals.

    With `has_aux`, `func` returns `(output, aux)`, and `aux` is returned third.
    """
    forward, _, structure = _record_outputs(func, primals, has_aux, "vjp(f, *primals)")

    def pull_back(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> tuple[Any, ...]:
        weights = spread(cotangents, structure, exact=True)
        if weights is None:
            raise RuntimeError(
                "Expected pytree structure of cotangents to be the same as pytree structure of "
                f"outputs to the function, which is {structure}, "
                f"but got {tree_flatten(cotangents)[1]}"
            )
        return forward.pull_back(weights, retain_graph, create_graph)

    return (forward.value, pull_back, forward.aux) if has_aux else (forward.value, pull_back)


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the new function returns the gradient and then all that `func` returns."""

    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        api = "grad_and_value(f)(*args)"
        forward = _ForwardPass(*of_chosen(func, argnums, args, kwargs), has_aux, api)
        value = forward.value
        if not isinstance(value, Tensor):
            raise RuntimeError(f"{api}: Expected f(*args) to return a Tensor, got {type(value)}")
        if value.ndim != 0:
            raise RuntimeError(
                f"{api}: Expected f(*args) to return a scalar Tensor, got tensor with {value.ndim} "
                "dims. Maybe you wanted to use the vjp or jacrev APIs instead?"
            )
        gradients = forward.pull_back([None], False, None)
        return (
            gradients if isinstance(argnums, tuple) else gradients[0],
            (value, forward.aux) if has_aux else value,
        )

    return named_like(func, differentiated)


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the gradient of `func`, a scalar, by the arguments `argnums`.

    With `has_aux`, `func` returns `(output, aux)`, and the new function `(gradient, aux)`.
    """
    with_value = grad_and_value(func, argnums, has_aux)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, value = with_value(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return named_like(func, differentiated)


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """The function that gives the Jacobian of `func`, row by row: best for few outputs.

    A block has the shape of an output and then that of an input. `chunk_size` limits how many rows
    are computed at once.
    """
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError("jacrev: `chunk_size` should be greater than 0.")

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        partial, primals = of_chosen(func, argnums, args, kwargs)
        forward, outputs, structure = _record_outputs(partial, primals, has_aux, "jacrev")
        require_real("jacrev", "inputs", forward.variables)
        require_real("jacrev", "outputs", outputs)

        def pull_back(cotangents: list[Tensor]) -> list[Tensor]:
            return tree_flatten(forward.pull_back(cotangents, True, None))[0]

        starts = starts_of(outputs)
        count = starts[-1]
        step = chunk_size or max(count, 1)
        chunks = [
            vmap(pull_back)(unit_vectors(outputs, first, min(first + step, count)))
            for first in range(0, max(count, 1), step)
        ]
        rows = chunks[0] if len(chunks) == 1 else [cat(part) for part in zip(*chunks, strict=True)]
        result = nested_blocks(
            lambda i, j: rows[j][starts[i] : starts[i + 1]],
            ([each.shape for each in outputs], structure),
            ([each.shape for each in forward.variables], forward.structure),
            not isinstance(argnums, tuple),
        )
        return (result, forward.aux) if has_aux else result

    return named_like(func, jacobian)
