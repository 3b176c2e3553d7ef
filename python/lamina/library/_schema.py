"""An op's schema, such as `scale(Tensor x, float by=2.0) -> Tensor`, and calls that fit it.

Arguments and results are handled as *values*: a list with an entry for each, which is either a
*leaf* (a tensor, a number, None and so on) or a list of leaves.
"""

import ast
import numbers
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lamina._core import _types
from lamina._core._tensor import Tensor

type Values = list[Any]


def leaves(values: Values) -> list[Any]:
    """In order."""
    return [leaf for value in values for leaf in (value if isinstance(value, list) else [value])]


def tensors_in(values: Values) -> list[Tensor]:
    """In order."""
    return [leaf for leaf in leaves(values) if isinstance(leaf, Tensor)]


def map_leaves(function: Callable[[Any], Any], values: Values) -> Values:
    """The same structure, with the function's results."""
    return [
        [function(leaf) for leaf in value] if isinstance(value, list) else function(value)
        for value in values
    ]


def with_tensors(values: Values, function: Callable[[Tensor], Any]) -> Values:
    """As `map_leaves`, but other leaves stay."""
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, values)


def structure_of(values: Values) -> Values:
    """With None for each leaf."""
    return map_leaves(lambda leaf: None, values)


def unflattened(flat: Sequence[Any], structure: Values) -> Values:
    """The inverse of `leaves`."""
    remaining = iter(flat)
    return map_leaves(lambda leaf: next(remaining), structure)


class _Missing:
    """The default of an argument that has none, and a value that does not fit its type."""


def _as_number(value: Any) -> Any:
    if isinstance(value, Tensor) and value.ndim == 0:
        return value.item()
    if isinstance(value, numbers.Integral):
        return value if isinstance(value, bool) else int(value)
    return float(value) if isinstance(value, numbers.Real) else _Missing


def _as_leaf(kind: str, value: Any) -> Any:
    """What the kernel gets for a value of that type, or `_Missing`."""
    if kind in _CLASSES:
        return value if isinstance(value, _CLASSES[kind]) else _Missing
    if kind == "Device":
        return _types.device(value) if isinstance(value, str | _types.device) else _Missing
    number = _as_number(value)
    if kind == "Scalar" or number is _Missing:
        return number
    if kind == "float":
        return float(number)
    if isinstance(number, float):
        return _Missing
    return bool(number) if kind == "bool" else int(number)


_CLASSES: dict[str, type] = {"Tensor": Tensor, "str": str, "ScalarType": _types.dtype}
_KINDS = (*_CLASSES, "Device", "Scalar", "float", "bool", "int", "SymInt")


class Type(NamedTuple):
    """Such as `Tensor(a!)?[]`."""

    kind: str
    alias: str  # What is in the parentheses.
    is_optional: bool
    is_list: bool
    length: int | None  # A single item stands for a list of this length.
    has_optional_items: bool

    def convert(self, value: Any) -> Any:
        """The value as the kernel gets it, or `_Missing`."""
        if value is None and self.is_optional:
            return None
        if not self.is_list:
            return _as_leaf(self.kind, value)
        if not isinstance(value, list | tuple):
            if self.length is None:
                return _Missing
            value = [value] * self.length
        items = [
            None if item is None and self.has_optional_items else _as_leaf(self.kind, item)
            for item in value
        ]
        return _Missing if any(item is _Missing for item in items) else items


class Argument(NamedTuple):
    """Or a result, whose name may be empty."""

    name: str
    type: Type
    default: Any
    kwarg_only: bool


class Schema(NamedTuple):
    """`name` has the namespace, and `overload_name` may be empty."""

    name: str
    overload_name: str
    arguments: tuple[Argument, ...]
    returns: tuple[Argument, ...]
    text: str

    def __str__(self) -> str:
        return self.text

    @property
    def is_mutable(self) -> bool:
        """Whether the op writes to an argument."""
        return any("!" in argument.type.alias for argument in self.arguments)

    def written(self, values: Values) -> list[Tensor]:
        """The tensors among the arguments that the op may write to."""
        pairs = zip(self.arguments, values, strict=True)
        return tensors_in([value for argument, value in pairs if "!" in argument.type.alias])

    def match(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Values | str:
        """The values of a call, or why it does not fit."""
        positional = [each.name for each in self.arguments if not each.kwarg_only]
        if len(args) > len(positional):
            return self._misfit(
                f"takes {len(positional)} positional arguments, but got {len(args)}"
            )
        given = positional[: len(args)]
        for name in kwargs:
            if name in given or all(name != each.name for each in self.arguments):
                return self._misfit(f"got an unknown or repeated argument {name!r}")
        values = []
        for position, (name, expected, default, _) in enumerate(self.arguments):
            value = args[position] if name in given else kwargs.get(name, default)
            if value is _Missing:
                return self._misfit(f"is missing a value for argument {name!r}")
            values.append(expected.convert(value))
            if values[-1] is _Missing:
                return self._misfit(f"cannot take a {type(value).__name__} for argument {name!r}")
        return values

    def _misfit(self, problem: str) -> str:
        return f"{self.name}() {problem}. Its schema is {self}"

    def split(self, values: Values) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword-only arguments."""
        pairs = list(zip(self.arguments, values, strict=True))
        return (
            tuple([value for argument, value in pairs if not argument.kwarg_only]),
            {argument.name: value for argument, value in pairs if argument.kwarg_only},
        )

    def call(self, function: Callable[..., Any], values: Values) -> Values:
        """Calls a kernel, and gives its results as values."""
        args, kwargs = self.split(values)
        returned = function(*args, **kwargs)
        results = [returned] if len(self.returns) == 1 else () if returned is None else returned
        if isinstance(results, list | tuple) and len(results) == len(self.returns):
            pairs = zip(self.returns, results, strict=True)
            converted = [each.type.convert(result) for each, result in pairs]
            if all(each is not _Missing for each in converted):
                return converted
        raise RuntimeError(self._misfit(f"cannot return this {type(returned).__name__}"))


def returned(results: Values) -> Any:
    """Results as a caller gets them."""
    return None if not results else results[0] if len(results) == 1 else tuple(results)


_SCHEMA = re.compile(r"(?:(\w+)::)?(\w+)(?:\.(\w+))?\s*\((.*)\)\s*->\s*(.+)", re.DOTALL | re.ASCII)
_ARGUMENT = re.compile(
    r"(\w+)(?:\(([^()]*)\)|(!))?(\?)?(?:(\[)(\d*)\](\?)?)?(?:\s+(\w+)\s*(?:=\s*(.+))?)?", re.DOTALL
)
# A comma inside quotes or brackets separates nothing.
_ITEM = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\[[^\]]*\]|\([^)]*\)|[^,])+""")
_DTYPE_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "long": "int64"}


def _parse_default(text: str, kind: str) -> Any:
    if kind == "ScalarType" and text != "None":
        return _types.DTYPES.get(_DTYPE_ALIASES.get(text, text), _Missing)
    try:
        return float(text) if text.lstrip("-") in ("inf", "nan") else ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return _Missing


def _parse_arguments(text: str) -> tuple[Argument, ...]:
    arguments = []
    kwarg_only = False
    for item in map(str.strip, _ITEM.findall(text.strip())):
        if item == "*":
            kwarg_only = True
            continue
        parts = _ARGUMENT.fullmatch(item)
        if parts is None or parts[1] not in _KINDS:
            raise RuntimeError(f"cannot read {item!r} in a schema; the types are {_KINDS}")
        kind, alias, written, first, bracket, length, last, name, default = parts.groups("")
        expected = Type(
            kind,
            alias or written,
            is_optional=bool(last if bracket else first),
            is_list=bool(bracket),
            length=int(length) if length else None,
            has_optional_items=bool(bracket and first),
        )
        value = expected.convert(_parse_default(default, kind)) if default else _Missing
        if default and value is _Missing:
            raise RuntimeError(f"the default in {item!r} is not of its type")
        arguments.append(Argument(name, expected, value, kwarg_only))
    return tuple(arguments)


def parse_schema(namespace: str, text: str) -> Schema:
    """Raises RuntimeError unless the text is a schema, of that namespace if it names one."""
    parts = _SCHEMA.fullmatch(text.strip())
    if parts is None or parts[1] not in (None, namespace):
        raise RuntimeError(
            f"a schema of {namespace!r} looks like 'name(Tensor x) -> Tensor', but got {text!r}"
        )
    _, name, overload, inputs, outputs = parts.groups("")
    arguments = _parse_arguments(inputs)
    names = [argument.name for argument in arguments]
    if "" in names or len(set(names)) < len(names):
        raise RuntimeError(f"each argument needs a name of its own, but got {text!r}")
    returns = _parse_arguments(outputs[1:-1] if outputs.startswith("(") else outputs)
    spelled = f"{namespace}::{name}{'.' * bool(overload)}{overload}({inputs}) -> {outputs}"
    return Schema(f"{namespace}::{name}", overload, arguments, returns, spelled)
