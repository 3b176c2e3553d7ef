"""What the transforms share in calling a function, and in reading its arguments and results."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina import _C
from lamina._capture._staging import callee
from lamina._core._marks import unwatched
from lamina._core._tensor import Tensor
from lamina.utils._pytree import tree_flatten

type Function = Callable[..., Any]
type Argnums = int | tuple[int, ...]


def staged(function: Function) -> Function:
    """The function as a compiled call would run it if the user's code called it directly."""
    return callee(function) if _C.is_tracing() else function


@unwatched
def named_like(function: Function, transformed: Function) -> Function:
    """Gives the new function the name and description of the one that it was made from."""
    transformed.__name__ = getattr(function, "__name__", type(function).__name__)
    transformed.__doc__ = function.__doc__
    return transformed


def name_of(function: Function) -> str:
    return getattr(function, "__name__", type(function).__name__)


def spread(prefix: Any, tree: Any, *, exact: bool = False) -> list[Any] | None:
    """For each leaf of `tree`, the leaf of `prefix` at or above its place. None if they differ."""
    if not isinstance(prefix, tuple | list | dict):
        if exact and isinstance(tree, tuple | list | dict):
            return None
        return [prefix] * len(tree_flatten(tree)[0])
    if isinstance(prefix, dict):
        if not isinstance(tree, dict) or prefix.keys() != tree.keys():
            return None
        pairs = [(prefix[key], item) for key, item in tree.items()]
    elif isinstance(tree, tuple if isinstance(prefix, tuple) else list) and len(prefix) == len(
        tree
    ):
        pairs = list(zip(prefix, tree, strict=True))
    else:
        return None
    leaves = []
    for part, item in pairs:
        found = spread(part, item, exact=exact)
        if found is None:
            return None
        leaves += found
    return leaves


def tensors_in(tree: Any, api: str, what: str) -> tuple[list[Tensor], Any]:
    """The leaves, which must be tensors and at least one, and the structure."""
    leaves, structure = tree_flatten(tree)
    if not leaves:
        raise RuntimeError(f"{api}: Expected {what} to hold at least one Tensor, got {tree!r}")
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise RuntimeError(f"{api}: Expected {what} to only contain Tensors, got {type(leaf)}")
    return leaves, structure


def split_aux(result: Any, has_aux: bool, api: str) -> tuple[Any, Any]:
    """What is differentiated, and what is only passed on."""
    if not has_aux:
        return result, None
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(
            f"{api}: output of function f should be a tuple: (output, aux) if has_aux is True"
        )
    return result


def _positions(argnums: Argnums, count: int) -> list[int]:
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    if not given:
        raise RuntimeError("argnums must be non-empty")
    for argnum in given:
        if not isinstance(argnum, int):
            raise RuntimeError(f"argnums must be int or Tuple[int, ...], got: {type(argnum)}")
        if not -count <= argnum < count:
            raise RuntimeError(f"Got argnum={argnum}, but only {count} positional inputs")
    positions = [argnum % count for argnum in given]
    if len(set(positions)) != len(positions):
        raise RuntimeError(f"argnums elements must be unique, got {argnums}")
    return positions


def of_chosen(
    function: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Function, tuple[Any, ...]]:
    """The call as a function of just the arguments that `argnums` names, and those arguments."""
    positions = _positions(argnums, len(args))

    def partial(*chosen: Any) -> Any:
        complete = list(args)
        for position, argument in zip(positions, chosen, strict=True):
            complete[position] = argument
        return staged(function)(*complete, **kwargs)

    return partial, tuple([args[position] for position in positions])
