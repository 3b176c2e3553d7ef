"""The two ways to run a backward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, cast

from lamina import _C
from lamina._core import _overrides
from lamina._core._functions.creation import zeros_like

if TYPE_CHECKING:
    from lamina._C import Tensor

type _Tensors = Tensor | Iterable[Tensor]
type _Gradients = Tensor | Iterable[Tensor | None] | None


def _listed[T](tensors: Tensor | Iterable[T]) -> list[T]:
    return [cast("T", tensors)] if isinstance(tensors, _C.TensorBase) else list(tensors)


def _run(
    roots: _Tensors,
    gradients: _Gradients,
    inputs: _Tensors | None,
    retain_graph: bool | None,
    create_graph: bool,
    *,
    accumulate: bool,
) -> list[Tensor | None]:
    roots = _listed(roots)
    if gradients is None:
        gradients = [None] * len(roots)
    wanted = [] if inputs is None else _listed(inputs)
    if inputs is not None and not wanted:
        raise RuntimeError("`inputs` must not be empty")
    return _C.backward(
        roots,
        _listed(gradients),
        wanted,
        create_graph if retain_graph is None else retain_graph,
        create_graph,
        accumulate,
    )


def _for_each_row(
    run: Callable[[_Gradients], list[Tensor | None]], gradients: _Gradients
) -> list[Tensor | None]:
    listed = [] if gradients is None else _listed(gradients)
    batches = [each for each in listed if each is not None and each.ndim > 0]
    if not batches or len(batches) != len(listed):
        raise RuntimeError("is_grads_batched needs a batch of gradients for each output")
    found: list[Tensor | None] = []

    def run_rows(rows: list[Tensor]) -> list[Tensor]:
        found.extend(run(rows))
        return [each for each in found if each is not None]

    results = iter(_C.transforms.map_samples(batches[0].shape[0], "error", batches, run_rows))
    return [None if each is None else next(results) for each in found]


def backward(
    tensors: _Tensors,
    grad_tensors: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: _Tensors | None = None,
) -> None:
    """Adds the gradient of `tensors` to `.grad` of each leaf, or of each of `inputs`.

    `grad_tensors` weights the elements of each tensor, and may be left out for a scalar. With
    `create_graph`, the gradients can be differentiated in turn.
    """
    _run(tensors, grad_tensors, inputs, retain_graph, create_graph, accumulate=True)


def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """Returns the gradient of `outputs` by each of `inputs`, and leaves `.grad` alone.

    An input that the outputs do not depend on raises, unless `allow_unused` makes its gradient None
    or `materialize_grads` makes it zeros. With `is_grads_batched`, `grad_outputs` and the results
    have a first dimension more, which is mapped over as by `vmap`.
    """
    if not only_inputs:
        raise NotImplementedError("only_inputs=False is not supported; use backward()")
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True needs allow_unused to be True or left out")
    inputs = _listed(inputs)

    def run(gradients: _Gradients) -> list[Tensor | None]:
        return _run(outputs, gradients, inputs, retain_graph, create_graph, accumulate=False)

    results = _for_each_row(run, grad_outputs) if is_grads_batched else run(grad_outputs)
    for position, result in enumerate(results):
        if result is None and materialize_grads:
            results[position] = zeros_like(inputs[position], requires_grad=create_graph)
        elif result is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {position} appears to not have been used in "
                "the graph. Set allow_unused=True if this is the desired behavior."
            )
    return tuple(results)  # type: ignore[arg-type]


_overrides.allow_in(globals(), ["backward", "grad"])
