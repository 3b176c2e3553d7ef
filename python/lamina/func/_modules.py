"""Modules as functions of their parameters and buffers."""

from collections.abc import Mapping, Sequence
from typing import Any

from lamina._core._functions.rearranging import stack
from lamina._core._marks import pure
from lamina._core._tensor import Tensor
from lamina.nn.modules.module import Module

type _Tensors = Mapping[str, Tensor]
# A dict that holds a module's tensor, the key, and the tensor to put there.
type _Change = tuple[dict[str, Any], str, Tensor | None]

_ABSENT = object()


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: _Tensors | Sequence[_Tensors],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls the module with these tensors, by their dotted names, in place of its own.

    With `tie_weights`, a tensor that the module has under several names is replaced under all. With
    `strict`, exactly the module's parameters and buffers must be given. If the module assigns to
    one of the names, the dict gets the new tensor.
    """
    given = _merged(parameter_and_buffer_dicts)
    own = _tensors_of(module, "")
    tensors = _with_ties(given, own) if tie_weights else dict(given)
    if strict:
        _require_same_names(module, tensors, own)
    changes: list[_Change] = []
    places = {}
    for name, tensor in tensors.items():
        if tensor is not None and not isinstance(tensor, Tensor):
            raise TypeError(f"functional_call: `{name}` must be a Tensor, but got {type(tensor)}")
        path, _, key = name.rpartition(".")
        owner = module.get_submodule(path)
        places[name] = vars(owner), key
        # A module mirrors its parameters and buffers in its attributes.
        changes.append((vars(owner), key, tensor))
        changes += [
            (held, key, tensor) for held in (owner._parameters, owner._buffers) if key in held
        ]
    if not isinstance(args, tuple):
        args = () if args is None else (args,)

    def call() -> Any:
        result = module(*args, **(kwargs or {}))
        for name, tensor in list(given.items()):
            attributes, key = places[name]
            if attributes.get(key, tensor) is not tensor:
                given[name] = attributes[key]
        return result

    return _call_with(changes, call)


@pure
def _call_with(changes: list[_Change], call: Any) -> Any:
    before = [(held, key, held.get(key, _ABSENT)) for held, key, _ in changes]
    try:
        for held, key, tensor in changes:
            dict.__setitem__(held, key, tensor)
        return call()
    finally:
        for held, key, old in before:
            if old is _ABSENT:
                dict.pop(held, key, None)
            else:
                dict.__setitem__(held, key, old)


def _merged(dicts: _Tensors | Sequence[_Tensors]) -> dict[str, Tensor]:
    if isinstance(dicts, dict):
        return dicts
    if not isinstance(dicts, tuple | list) or not all([isinstance(d, dict) for d in dicts]):  # noqa: C419
        raise ValueError(
            "Expected parameter_and_buffer_dicts to be a dict, or a list/tuple of dicts, "
            f"but got {type(dicts)}"
        )
    merged: dict[str, Tensor] = {}
    for each in dicts:
        if repeated := [name for name in each if name in merged]:
            raise ValueError(
                f"{repeated} appeared in multiple dictionaries; behavior of functional call is "
                "ambiguous"
            )
        merged.update(each)
    return merged


def _tensors_of(module: Module, prefix: str) -> dict[str, Tensor]:
    """Under every name that each has."""
    found = {
        prefix + key: tensor
        for held in (module._parameters, module._buffers)
        for key, tensor in held.items()
        if tensor is not None
    }
    for key, child in module._modules.items():
        if child is not None:
            found.update(_tensors_of(child, f"{prefix}{key}."))
    return found


def _with_ties(given: _Tensors, own: _Tensors) -> dict[str, Tensor]:
    # A tensor's hash is its identity, and no two in a dict share one.
    first_name: dict[Tensor, str] = {}
    for name, tensor in given.items():
        if name not in own:
            continue
        other = first_name.setdefault(own[name], name)
        if given[other] is not tensor:
            raise ValueError(
                f"functional_call got multiple values for keys {[other, name]}, which are tied. "
                "Consider using tie_weights=False"
            )
    tied = {name: given[first_name[old]] for name, old in own.items() if old in first_name}
    return {**given, **tied}


def _require_same_names(module: Module, given: _Tensors, own: _Tensors) -> None:
    problems = [
        f"\n\t{kind} key(s): {', '.join(map(repr, names))}."
        for kind, names in (
            ("Unexpected", [name for name in given if name not in own]),
            ("Missing", [name for name in own if name not in given]),
        )
        if names
    ]
    if problems:
        raise RuntimeError(
            f"Error(s) in reparametrizing for {type(module).__name__}:{''.join(problems)}"
        )


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of an ensemble, stacked along a new first dimension.

    The parameters are new leaves, to be trained through `vmap` of `functional_call`.
    """
    if len(models) == 0:
        raise RuntimeError("stack_module_state: Expected at least one model, got 0.")
    if any(model.training != models[0].training for model in models):
        raise RuntimeError(
            "stack_module_state: Expected all models to have the same training/eval mode."
        )
    if any(type(model) is not type(models[0]) for model in models):
        raise RuntimeError("stack_module_state: Expected all models to be of the same class.")
    return (
        _stacked([dict(model.named_parameters()) for model in models]),
        _stacked([dict(model.named_buffers()) for model in models]),
    )


def _stacked(states: Sequence[_Tensors]) -> dict[str, Tensor]:
    stacked = {}
    for name, first in states[0].items():
        if any(state[name].requires_grad != first.requires_grad for state in states):
            raise RuntimeError(f"Expected {name} from each model to have the same .requires_grad")
        parts = [state[name].detach() for state in states]
        stacked[name] = stack(parts).requires_grad_(first.requires_grad)
    return stacked
