"""An op from an annotated function."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

from lamina._core import _types
from lamina.library import _registration
from lamina.library._infer_schema import infer_schema
from lamina.library._operator import OPERATORS, OpOverload
from lamina.library._registration import Function
from lamina.library._schema import parse_schema

type DeviceTypes = str | Sequence[str] | None


class CustomOpDef:
    """What `custom_op` makes of a function. Its methods are those of `lamina.library`."""

    def __init__(self, op: OpOverload, function: Function) -> None:
        self._opoverload = op
        self.__doc__ = function.__doc__

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._opoverload.name()})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload(*args, **kwargs)

    def register_kernel(self, device_types: DeviceTypes, fn: Function | None = None, /) -> Any:
        """Registers the kernel for a kind of device. Also a decorator."""
        return _registration.register_kernel(self, device_types, fn)

    def register_fake[F: Function](self, fn: F, /) -> F:
        """Registers the type rule, which lets the op run inside a graph. A decorator."""
        _registration.register_fake(self, fn)
        return fn

    def register_autograd(
        self, backward: Function, /, *, setup_context: Function | None = None
    ) -> None:
        """Registers the gradient."""
        _registration.register_autograd(self, backward, setup_context=setup_context)

    def register_vmap(self, func: Function | None = None) -> Any:
        """Registers the rule for `vmap`. Also a decorator."""
        return _registration.register_vmap(self, func)

    def register_autocast(self, device_type: str, cast_inputs: _types.dtype) -> None:
        """Registers the dtype that the op runs in under autocast."""
        _registration.register_autocast(self, device_type, cast_inputs)


@overload
def custom_op(
    name: str,
    fn: Function,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
) -> CustomOpDef: ...
@overload
def custom_op(
    name: str,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
) -> Callable[[Function], CustomOpDef]: ...
def custom_op(
    name: str,
    fn: Function | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
) -> Any:
    """Makes a function an op, which neither autograd nor graph mode looks into. Also a decorator.

    Args:
        name: "namespace::name". An earlier op of that name is replaced.
        fn: The kernel. Its results must be new tensors.
        mutates_args: The names of the arguments that it writes to, or "unknown" for all tensors.
        device_types: Those that the kernel is for; by default, all.
        schema: Such as `"(Tensor x) -> Tensor"`. By default it follows from the annotations.
    """
    namespace, own_name = _registration.split_name(name)

    def define(function: Function) -> CustomOpDef:
        written = mutates_args if isinstance(mutates_args, str) else set(mutates_args)
        text = infer_schema(function, mutates_args=written) if schema is None else schema
        op = OpOverload(parse_schema(namespace, own_name + text), refuses_aliases=True)
        declared = {each.name for each in op._schema.arguments if "!" in each.type.alias}
        if written not in ("unknown", declared):
            raise ValueError(f"mutates_args is {written}, but the schema writes to {declared}")
        _registration.register_kernel(op, device_types, function)
        OPERATORS.setdefault(op._schema.name, {})[op.overload_name] = op
        return CustomOpDef(op, function)

    return define if fn is None else define(fn)
