"""`__torch_function__`: how modes and arguments take over the calls of public functions.

`allow_in` and `allow_on` give functions a native test at their entry, and only a call that is
overridden comes to `_dispatch`. The calls that a function makes are tested too, but by then the
handler has left its mode, unwrapped its arguments or disabled subclasses.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

from lamina import _C
from lamina._C import overrides as core
from lamina._core._marks import pure

type Function = Callable[..., Any]

# They do not compute with tensors, or are about a tensor's class and identity.
_NEVER_OVERRIDDEN = frozenset([
    "__init__", "__iter__", "as_subclass", "calculate_gain", "fork_rng", "from_dlpack",
    "from_numpy", "frombuffer", "get_default_device", "get_default_dtype", "get_num_threads",
    "get_rng_state", "initial_seed", "is_storage", "is_tensor", "manual_seed", "seed",
    "set_default_device", "set_default_dtype", "set_num_threads", "set_printoptions",
    "set_rng_state",
])  # fmt: skip
# They take a tensor as mere data, so that only modes see them.
_ONLY_FOR_MODES = frozenset(["__reduce_ex__", "as_tensor", "asarray", "tensor"])
# PyTorch reports these operators as the methods that do the same.
_OPERATOR_METHODS = {
    "__abs__": "abs", "__add__": "add", "__ge__": "ge", "__gt__": "gt", "__iadd__": "add_",
    "__ifloordiv__": "floor_divide_", "__imod__": "remainder_", "__imul__": "mul_",
    "__ipow__": "pow_", "__isub__": "sub_", "__itruediv__": "div_", "__le__": "le", "__lt__": "lt",
    "__matmul__": "matmul", "__mod__": "remainder", "__mul__": "mul", "__ne__": "ne",
    "__neg__": "neg", "__pow__": "pow", "__radd__": "add", "__rand__": "bitwise_and",
    "__rmul__": "mul", "__ror__": "bitwise_or", "__rxor__": "bitwise_xor", "__sub__": "sub",
    "__truediv__": "div",
}  # fmt: skip
# What these return belongs to the tensor, and keeps its own class.
UNCONVERTED = frozenset([vars(_C.TensorBase)["grad"].__get__])

_reported_as: dict[Function, Function] = {}
_binary_operators: set[Function] = set()
_only_for_modes: set[Function] = set()


class _Switch:
    """A block in which the thread's modes, or what is disabled, differ."""

    @pure
    def __init__(self, modes: tuple[Any, ...] | None = None, disabled: int = core.NOTHING) -> None:
        self._modes, self._disabled = modes, disabled
        self._outer: list[tuple[tuple[Any, ...], int]] = []

    @pure
    def __enter__(self) -> None:
        modes, disabled = core.state()
        self._outer.append((modes, disabled))
        core.set_state(modes if self._modes is None else self._modes, max(disabled, self._disabled))

    @pure
    def __exit__(self, *exception: object) -> None:
        core.set_state(*self._outer.pop())


class DisableTorchFunctionSubclass(_Switch):
    """A block in which no argument's `__torch_function__` is called. Modes still are."""

    @pure
    def __init__(self) -> None:
        super().__init__(disabled=core.SUBCLASSES)


class DisableTorchFunction(_Switch):
    """A block in which no `__torch_function__` is called."""

    @pure
    def __init__(self) -> None:
        super().__init__(disabled=core.EVERYTHING)


class _Exempt:
    """The `__torch_function__` of a subclass that ops treat as a plain tensor. It never binds."""

    def __call__(
        self,
        func: Function,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        with DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


exempt = _Exempt()


def converted(result: Any, cls: type[Any]) -> Any:
    """A function's result, with its tensors as instances of a subclass."""
    if isinstance(result, _C.TensorBase):
        return result if isinstance(result, cls) else _C.as_subclass(result, cls)
    if isinstance(result, tuple | list):
        items = [converted(item, cls) for item in result]
        if any(new is not old for new, old in zip(items, result, strict=True)):
            return items if isinstance(result, list) else tuple.__new__(type(result), items)
    return result


def _in_order_of_asking(values: tuple[Any, ...]) -> list[Any]:
    """One argument of each class that overrides: from left to right, but subclasses first."""
    found: list[Any] = []
    for value in core.overriding(values):
        kinds = [type(each) for each in found]
        if type(value) not in kinds:
            bases = (i for i, kind in enumerate(kinds) if isinstance(value, kind))
            found.insert(min(bases, default=len(found)), value)
    return found


def handle(
    func: Function, relevant: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Asks the innermost mode and then the relevant arguments, until one takes the call."""
    modes, disabled = core.state()
    modes = () if disabled == core.EVERYTHING else modes
    asked = _in_order_of_asking(relevant) if disabled == core.NOTHING else []
    types = tuple(type(each) for each in asked)
    if modes:
        with _Switch(modes[:-1]):
            result = modes[-1].__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    for each in asked:
        result = each.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    names = [type(each).__name__ for each in (*modes[-1:], *asked)]
    raise TypeError(
        f"no implementation found for '{getattr(func, '__qualname__', func)}' on types that "
        f"implement __torch_function__: {names}"
    )


def _dispatch(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function in _only_for_modes and not core.is_overridden(()):
        return exempt(function, (), args, kwargs)
    try:
        return handle(_reported_as.get(function, function), (*args, *kwargs.values()), args, kwargs)
    except TypeError:
        if function in _binary_operators:
            return NotImplemented  # So that Python asks the other operand.
        raise


def _intercept(name: str, function: Function) -> None:
    core.intercept(function, vars(function).get("_op"))
    if name in _ONLY_FOR_MODES:
        _only_for_modes.add(function)


def allow_in(namespace: Mapping[str, Any], names: Iterable[str] | None = None) -> None:
    """Makes the public functions of a module overridable, or those with these names."""
    for name in namespace if names is None else names:
        function = namespace[name]
        if type(function) is FunctionType and name[0] != "_" and name not in _NEVER_OVERRIDDEN:
            _intercept(name, function)


def _as_method(function: Any, name: str) -> FunctionType:
    """A copy, so that a handler can tell `Tensor.add` from `lamina.add`."""
    method = FunctionType(
        function.__code__, function.__globals__, name, function.__defaults__, function.__closure__
    )
    method.__kwdefaults__, method.__doc__ = function.__kwdefaults__, function.__doc__
    method.__annotations__, method.__type_params__ = (
        function.__annotations__,
        function.__type_params__,
    )
    method.__module__, method.__qualname__ = "lamina", f"Tensor.{name}"
    vars(method).update(vars(function))
    _intercept(name, method)
    return method


def allow_on(tensor: type, operators: type) -> None:
    """Makes the public methods and properties of `Tensor` overridable. `operators` is a base."""
    for owner in tensor.__mro__[: tensor.__mro__.index(_C.TensorBase)]:
        for name, member in list(vars(owner).items()):
            if name in _NEVER_OVERRIDDEN or (name[0] == "_" and not name.endswith("__")):
                continue
            if type(member) is FunctionType:
                setattr(owner, name, method := _as_method(member, name))
                if owner is operators and member.__code__.co_argcount == 2:
                    _binary_operators.add(method)
            elif type(member) is property:
                getter = _as_method(member.fget, name)
                setattr(owner, name, member.getter(getter))
                _reported_as[getter] = vars(owner)[name].__get__
    for operator, name in _OPERATOR_METHODS.items():
        _reported_as[getattr(tensor, operator)] = getattr(tensor, name)


core.register(_dispatch, exempt)
