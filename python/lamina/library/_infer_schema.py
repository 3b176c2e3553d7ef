"""A schema from a function's annotations."""

import inspect
import json
import types
import typing
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lamina._core import _types
from lamina._core._tensor import Tensor

_NAMES: dict[object, str] = {
    Tensor: "Tensor",
    int: "SymInt",
    float: "float",
    bool: "bool",
    str: "str",
    _types.dtype: "ScalarType",
    _types.device: "Device",
}


def _spelled(annotation: Any, alias: str = "") -> str | None:
    """None for a type that no schema has."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        options = set(parts) - {types.NoneType}
        if len(options) > 1:
            name = "Scalar" if options <= {int, float, bool} else None
        else:
            name = _spelled(options.pop(), alias)
        return name and name + "?" * (types.NoneType in parts)
    if origin in (list, Sequence) and parts:
        item = _spelled(parts[0], alias)
        return None if item is None or "[" in item else f"{item}[]"
    name = _NAMES.get(annotation) if isinstance(annotation, type) else None
    return name and name + alias


def _spelled_default(value: Any) -> str | None:
    if isinstance(value, _types.dtype):
        return str(value).rpartition(".")[2]
    if isinstance(value, str | _types.device):
        return json.dumps(str(value), ensure_ascii=False)
    return str(value) if value is None or isinstance(value, int | float) else None


def _argument(position: int, parameter: inspect.Parameter, is_written: bool) -> str:
    name = parameter.name
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ValueError(f"infer_schema: {name} must not be positional-only or variadic")
    if parameter.annotation is parameter.empty:
        raise ValueError(f"infer_schema: parameter {name} must have a type annotation")
    spelled = _spelled(parameter.annotation, f"(a{position}!)" * is_written)
    if spelled is None:
        raise ValueError(
            f"infer_schema: parameter {name} has the unsupported type {parameter.annotation}; use "
            "Tensor, int, float, bool, str, dtype or device, an optional one, or a list of them"
        )
    if is_written and not spelled.startswith("Tensor"):
        raise ValueError(f"infer_schema: {name} is in mutates_args, but holds no tensor")
    if parameter.default is parameter.empty:
        return f"{spelled} {name}"
    default = _spelled_default(parameter.default)
    if default is None:
        raise ValueError(f"infer_schema: {name} has the unsupported default {parameter.default!r}")
    return f"{spelled} {name}={default}"


def _returns(annotation: Any) -> str:
    if annotation in (None, types.NoneType):
        return "()"
    is_tuple = typing.get_origin(annotation) is tuple
    names = [_spelled(each) for each in (typing.get_args(annotation) if is_tuple else [annotation])]
    if None in names:
        raise ValueError(
            "infer_schema: the result must be annotated as None, a tensor, a number, a list of "
            f"tensors or a tuple of those, but got {annotation}"
        )
    listed = ", ".join(map(str, names))
    return listed if len(names) == 1 else f"({listed})"


def infer_schema(
    prototype_function: Callable[..., Any],
    /,
    *,
    mutates_args: str | Iterable[str],
    op_name: str | None = None,
) -> str:
    """The schema of an annotated function, such as `(Tensor x, float by=2.0) -> Tensor`.

    Args:
        prototype_function: Each of its parameters and its result need a type.
        mutates_args: The names of the arguments that it writes to, or "unknown" for all tensors.
        op_name: What to put before the parentheses.
    """
    try:
        signature = inspect.signature(prototype_function, eval_str=True)
    except NameError as error:
        raise ValueError(f"infer_schema: an annotation names no global type: {error}") from error
    parameters = signature.parameters
    if mutates_args == "unknown":
        spelled = {name: _spelled(each.annotation) or "" for name, each in parameters.items()}
        written = {name for name, kind in spelled.items() if kind.startswith("Tensor")}
    elif isinstance(mutates_args, str):
        raise ValueError(f"mutates_args must be a sequence of names or 'unknown': {mutates_args!r}")
    else:
        written = set(mutates_args)
    if unknown := written - parameters.keys():
        raise ValueError(f"infer_schema: {unknown} in mutates_args are not among {signature}")
    arguments: list[str] = []
    for position, parameter in enumerate(parameters.values()):
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in arguments:
            arguments.append("*")
        arguments.append(_argument(position, parameter, parameter.name in written))
    return f"{op_name or ''}({', '.join(arguments)}) -> {_returns(signature.return_annotation)}"
