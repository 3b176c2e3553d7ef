"""Derivatives in forward mode."""

from typing import Any

from lamina._C import transforms
from lamina._core._functions.creation import zeros_like
from lamina._core._tensor import Tensor
from lamina.autograd.forward_ad import dual_level, make_dual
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
from lamina.func._reverse import jacrev
from lamina.func._vmap import vmap
from lamina.utils._pytree import tree_flatten, tree_unflatten


def jvp(
    func: Function,
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Returns `func(*primals)`, and its derivative as the primals move along `tangents`.

    With `has_aux`, `func` returns `(output, aux)`, and `aux` is returned third. With `strict`, an
    output that does not depend on the primals raises.
    """
    api = "jvp(f, primals, tangents)"
    if not isinstance(primals, tuple):
        raise RuntimeError(f"{api}: Expected primals to be a tuple, got {type(primals)}")
    inputs, structure = tensors_in(primals, api, "primals")
    directions = spread(tangents, primals, exact=True)
    if directions is None:
        raise RuntimeError(
            f"{api}: Expected primals and tangents to have the same python structure"
        )
    tensors_in(directions, api, "tangents")
    with dual_level() as level:
        duals = [make_dual(*pair) for pair in zip(inputs, directions, strict=True)]
        output, aux = split_aux(staged(func)(*tree_unflatten(duals, structure)), has_aux, api)
        outputs, output_structure = tensors_in(output, api, "the output of f")
        found = [transforms.tangent_of(each, level) for each in outputs]
    slopes = []
    for each, slope in zip(outputs, found, strict=True):
        if slope is None and strict:
            raise RuntimeError(
                "jvp(f, primals, tangents, strict=True): The output of f is independent of the "
                "inputs. This is not allowed with strict=True."
            )
        slopes.append(zeros_like(each) if slope is None else slope)
    derivative = tree_unflatten(slopes, output_structure)
    return (output, derivative, aux) if has_aux else (output, derivative)


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """As `jacrev`, but column by column: best for few inputs. `randomness` is as in `vmap`."""

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        partial, primals = of_chosen(func, argnums, args, kwargs)
        inputs, structure = tensors_in(primals, "jacfwd", "the inputs")
        require_real("jacfwd", "inputs", inputs)

        def push_forward(tangents: list[Tensor]) -> tuple[Any, Any]:
            results = jvp(partial, primals, tree_unflatten(tangents, structure), has_aux=has_aux)
            return results[1], results[2] if has_aux else ()

        starts = starts_of(inputs)
        derivatives, aux = vmap(push_forward, randomness=randomness)(
            unit_vectors(inputs, 0, starts[-1])
        )
        columns, output_structure = tree_flatten(derivatives)
        require_real("jacfwd", "outputs", columns)
        result = nested_blocks(
            lambda i, j: columns[i][starts[j] : starts[j + 1]].movedim(0, -1),
            ([each.shape[1:] for each in columns], output_structure),
            ([each.shape for each in inputs], structure),
            not isinstance(argnums, tuple),
        )
        if not has_aux:
            return result
        extras, aux_structure = tree_flatten(aux)
        return result, tree_unflatten([each[0] for each in extras], aux_structure)

    return named_like(func, jacobian)


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the second derivatives of `func`, as `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(func, argnums), argnums)
