"""Defining an op by its schema, and registering its kernels and other rules."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from lamina._core import _types
from lamina.library._gradient import Gradient
from lamina.library._operator import OPERATORS, OpOverload
from lamina.library._schema import parse_schema

type Function = Callable[..., Any]

# The entry in `OpOverload.rules` for each of PyTorch's dispatch keys.
_RULES = {
    "CPU": "cpu",
    "CUDA": "cuda",
    "Meta": "meta",
    "CompositeExplicitAutograd": "default",
    "CompositeImplicitAutograd": "composite",
    "": "composite",
    "Autograd": "autograd",
}


def _rule_for(key: str, devices: Sequence[str] = ()) -> str:
    if key not in _RULES and key not in devices:
        raise NotImplementedError(f"a kernel can be for {[*devices, *_RULES]}, but not for {key!r}")
    return _RULES.get(key, key)


def split_name(qualname: str) -> tuple[str, str]:
    """The two parts of "namespace::name"."""
    namespace, _, name = qualname.partition("::")
    if not (namespace.isidentifier() and name) or "::" in name:
        raise ValueError(f"an op's name must look like 'namespace::name', but got {qualname!r}")
    return namespace, name


def find_op(op: Any) -> OpOverload:
    """From its name, a `CustomOpDef`, or what `lamina.ops` has."""
    if not isinstance(op, str):
        found = getattr(op, "_opoverload", getattr(op, "default", op))
        if not isinstance(found, OpOverload):
            raise ValueError(f"expected an op or its name, but got {op!r}")
        return found
    split_name(op)
    name, _, overload = op.partition(".")
    if (overload or "default") not in OPERATORS.get(name, {}):
        raise RuntimeError(f"operator {op} does not exist")
    return OPERATORS[name][overload or "default"]


def _take_back(entries: list[tuple[dict[str, Any], str, Any, Any]]) -> None:
    while entries:
        table, key, value, earlier = entries.pop()
        if table.get(key) is not value:
            continue
        del table[key]
        if earlier is not None:
            table[key] = earlier


class Library:
    """Registers ops and kernels in a namespace, which last for as long as this object does.

    Args:
        ns: The namespace.
        kind: "DEF" or "FRAGMENT" to define ops and give them kernels; "IMPL" for only the latter.
        dispatch_key: The default for `impl`.
    """

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"the kind must be 'DEF', 'FRAGMENT' or 'IMPL', but got {kind!r}")
        self.ns = ns
        self.kind = kind
        self.dispatch_key = dispatch_key
        self._entries: list[tuple[dict[str, Any], str, Any, Any]] = []
        weakref.finalize(self, _take_back, self._entries)

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})"

    def define(self, schema: str) -> str:
        """Defines an op, as in `"scale(Tensor x, float by) -> Tensor"`, and gives its name."""
        if self.kind == "IMPL":
            raise RuntimeError(f"a library of kind 'IMPL' cannot define {schema!r}")
        return _define(self.ns, schema, self).name().partition("::")[2].partition(".")[0]

    def impl(
        self, op_name: Any, fn: Function, dispatch_key: str = "", *, allow_override: bool = True
    ) -> None:
        """Registers a kernel for "CPU", "CUDA", "CompositeExplicitAutograd" (both) or "Meta".

        Without a key, the function is made of other ops, which autograd and graphs look into. One
        for "Autograd" is called when an argument requires a gradient.
        """
        if isinstance(op_name, str) and "::" not in op_name:
            op_name = f"{self.ns}::{op_name}"
        rule = _rule_for(dispatch_key or self.dispatch_key)
        _register(find_op(op_name), [rule], fn, self, allow_override)

    def _destroy(self) -> None:
        _take_back(self._entries)


def _put(table: dict[str, Any], key: str, value: Any, lib: Library | None) -> None:
    if lib is not None:
        lib._entries.append((table, key, value, table.get(key)))
    table[key] = value


def _define(namespace: str, schema: str, lib: Library | None) -> OpOverload:
    op = OpOverload(parse_schema(namespace, schema))
    overloads = OPERATORS.setdefault(op._schema.name, {})
    if op.overload_name in overloads:
        raise RuntimeError(f"cannot define {op._schema}: there is an op of that name already")
    _put(overloads, op.overload_name, op, lib)
    return op


def _register(
    op: OpOverload,
    rules: Sequence[str],
    function: Function | None,
    lib: Library | None,
    allow_override: bool = True,
) -> Any:
    """Gives the function, or without one a decorator."""
    if function is None:
        return lambda given: _register(op, rules, given, lib, allow_override)
    if not callable(function):
        raise TypeError(f"a kernel must be callable, but got {type(function).__name__}")
    for rule in rules:
        if rule in op.rules and not allow_override:
            raise RuntimeError(f"{op.name()} has a kernel for {rule!r} already")
        _put(op.rules, rule, function, lib)
    return function


def define(qualname: str, schema: str, *, lib: Library | None = None) -> None:
    """Defines "namespace::name", with a schema such as `"(Tensor x) -> Tensor"`."""
    namespace, name = split_name(qualname)
    if not schema.lstrip().startswith("("):
        raise ValueError(f"the schema must start with its arguments, but got {schema!r}")
    _define(namespace, name + schema, lib)


def impl(
    qualname: str | Library,
    types: str | Sequence[str],
    func: Any = None,
    *,
    lib: Library | None = None,
) -> Any:
    """`register_kernel`, which also takes dispatch keys and `impl(library, name, key)`."""
    if isinstance(qualname, Library):
        op = find_op(f"{qualname.ns}::{types}")
        return _register(op, [_rule_for(func or qualname.dispatch_key)], None, qualname)
    return register_kernel(qualname, types, func, lib=lib)


def register_kernel(
    op: Any,
    device_types: str | Sequence[str] | None,
    func: Function | None = None,
    /,
    *,
    lib: Library | None = None,
) -> Any:
    """Registers the kernel for "cpu", "cuda", or with None for both. Also a decorator."""
    keys = [device_types] if isinstance(device_types, str) else device_types or ["default"]
    rules = [_rule_for(key, ("cpu", "cuda", "meta", "default")) for key in keys]
    return _register(find_op(op), rules, func, lib)


def register_fake(
    op: Any,
    func: Function | None = None,
    /,
    *,
    lib: Library | None = None,
    allow_override: bool = True,
) -> Any:
    """Registers the op's type rule, which lets it run inside a graph. Also a decorator.

    It takes the op's arguments, where tensors have no values, and returns tensors of the right
    shape, dtype, device and strides, such as `lamina.empty_like(x)`.
    """
    return _register(find_op(op), ["meta"], func, lib, allow_override)


def register_autograd(
    op: Any,
    backward: Function,
    /,
    *,
    setup_context: Function | None = None,
    lib: Library | None = None,
) -> None:
    """Registers the op's gradient, as the two functions of an `autograd.Function`.

    `setup_context(ctx, inputs, output)` also gets `keyword_only_inputs`, if the op has any.
    `backward(ctx, *grads)` returns a gradient or None for each of the other arguments.
    """
    found = find_op(op)
    schema = found._schema
    if schema.is_mutable or any(each.type.alias for each in schema.returns):
        raise RuntimeError(f"an op that writes or returns its arguments has no gradient: {schema}")
    if any(each.kwarg_only and each.type.kind == "Tensor" for each in schema.arguments):
        raise NotImplementedError(f"a keyword-only tensor can have no gradient: {schema}")
    _put(found.rules, "gradient", Gradient(backward, setup_context), lib)


def register_vmap(op: Any, func: Function | None = None, /, *, lib: Library | None = None) -> Any:
    """Registers the op's rule for `vmap`, in place of a call for each sample. Also a decorator.

    `func(info, in_dims, *args, **kwargs)` returns `(output, out_dims)`, as `Function.vmap` does.
    """
    return _register(find_op(op), ["vmap"], func, lib)


def register_autocast(
    op: Any, device_type: str, cast_inputs: _types.dtype, /, *, lib: Library | None = None
) -> None:
    """Under autocast, converts the op's floating-point tensors, and runs it with autocast off."""
    if device_type not in ("cpu", "cuda"):
        raise ValueError(f"the device type must be 'cpu' or 'cuda', but got {device_type!r}")
    _put(find_op(op).rules, f"autocast {device_type}", cast_inputs, lib)
