"""Tensors of a module that are computed from other tensors each time that they are read."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from lamina._core._marks import pure
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn.modules.container import ModuleDict, ModuleList
from lamina.nn.modules.module import Module
from lamina.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]


def _require_like(what: str, value: object, model: Tensor, *, same_shape: bool = True) -> Tensor:
    if not isinstance(value, Tensor):
        raise ValueError(f"{what} must return a tensor, but gave {type(value).__name__}")
    if value.dtype != model.dtype:
        raise ValueError(f"{what} may not change the dtype {model.dtype}, but gave {value.dtype}")
    if same_shape and value.shape != model.shape:
        raise ValueError(
            f"{what} may not change the shape {list(model.shape)}, but gave {list(value.shape)}; "
            "unsafe=True allows that"
        )
    return value


def _inverse_if_any(parametrization: Module, value: Any) -> Any:
    if hasattr(parametrization, "right_inverse"):
        with contextlib.suppress(NotImplementedError):
            return parametrization.right_inverse(value)
    return value


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


class ParametrizationList(ModuleList):
    """The parametrizations of one tensor, in order, and what the first computes from.

    That is `original`, or `original0`, `original1`, ... if its `right_inverse` gives several.
    """

    def __init__(
        self, modules: Sequence[Module], original: Tensor | Parameter, unsafe: bool = False
    ) -> None:
        if not modules:
            raise ValueError("ParametrizationList requires one or more modules")
        super().__init__(modules)
        self.unsafe = unsafe
        before = original.detach()
        start: Any = original
        with no_grad():
            for module in reversed(modules):
                start = _inverse_if_any(module, start)
        self.is_tensor = isinstance(start, Tensor)
        parts = [start] if self.is_tensor else start
        if not isinstance(parts, Sequence) or not all(isinstance(each, Tensor) for each in parts):
            raise ValueError(
                "right_inverse must return a tensor or a sequence of tensors, "
                f"but gave {type(start).__name__}"
            )
        self.ntensors = len(parts)
        if self.is_tensor:
            # It stays the same object, so an optimizer still has it.
            original.data = _require_like("right_inverse", start, before, same_shape=False)
            _register(self, "original", original)
        else:
            kind = Parameter if isinstance(original, Parameter) else Tensor
            for name, part in zip(self._original_names(), parts, strict=True):
                _register(self, name, Tensor._make_subclass(kind, part, original.requires_grad))
        if not unsafe:
            try:
                _require_like("a parametrization", self.forward(), before)
            except BaseException:
                original.data = before
                raise

    def _original_names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def forward(self) -> Tensor:
        first, *others = self
        value: Tensor = first(*[getattr(self, name) for name in self._original_names()])
        for parametrization in others:
            value = parametrization(value)
        return value

    def right_inverse(self, value: Any) -> None:
        """Sets the originals to what gives `value`."""
        with no_grad():
            for module in reversed(list(self)):
                if not hasattr(module, "right_inverse"):
                    raise RuntimeError(
                        f"parametrization {type(module).__name__} does not implement right_inverse"
                    )
                value = module.right_inverse(value)
        parts = [value] if self.is_tensor else value
        if not isinstance(parts, Sequence) or len(parts) != self.ntensors:
            raise ValueError(f"right_inverse must return a sequence of {self.ntensors} tensors")
        originals = [getattr(self, name) for name in self._original_names()]
        for original, part in zip(originals, parts, strict=True):
            _require_like("right_inverse", part, original, same_shape=False)
        for original, part in zip(originals, parts, strict=True):
            original.data = part


class _Caches(threading.local):
    def __init__(self) -> None:
        # An entry for each open `cached` block. They share the first.
        self.blocks: list[dict[Module, Tensor]] = []


_caches = _Caches()


class cached(contextlib.ContextDecorator):
    """In this block each parametrized tensor is computed once, as suits a recurrent weight."""

    @pure
    def __enter__(self) -> None:
        _caches.blocks.append({})

    @pure
    def __exit__(self, *exception: object) -> None:
        _caches.blocks.pop()


def _property(name: str) -> property:
    def read(module: Module) -> Tensor:
        parametrizations = module.parametrizations[name]
        if not _caches.blocks:
            return parametrizations()  # type: ignore[no-any-return]
        cache = _caches.blocks[0]
        if parametrizations not in cache:
            cache[parametrizations] = parametrizations()
        return cache[parametrizations]

    def write(module: Module, value: Tensor) -> None:
        module.parametrizations[name].right_inverse(value)

    return property(read, write)


def _reduce(module: Module, protocol: object) -> tuple[Any, ...]:
    recipe = (type_before_parametrizations(module), list(module.parametrizations))
    return _new_parametrized, recipe, module.__getstate__()


def _new_parametrized(base: type[Module], names: Iterable[str]) -> Module:
    return object.__new__(_parametrized_class(base, names))


def _parametrized_class(base: type[Module], names: Iterable[str]) -> type[Module]:
    """A subclass with a property for each name. It never changes, so copies can share it."""
    members = {name: _property(name) for name in names}
    return type(f"Parametrized{base.__name__}", (base,), {**members, "__reduce_ex__": _reduce})


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module is parametrized, or any if none is named."""
    lists = vars(module).get("parametrizations")
    if not isinstance(lists, ModuleDict):
        return False
    return len(lists) > 0 if tensor_name is None else tensor_name in lists


def type_before_parametrizations(module: Module) -> type[Module]:
    """The class that the module would have without its parametrizations."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def _install(module: Module, name: str, parametrizations: ParametrizationList) -> None:
    base = type_before_parametrizations(module)
    if name in vars(module):
        delattr(module, name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[name] = parametrizations
    module.__class__ = _parametrized_class(base, module.parametrizations)


def register_parametrization[M: Module](
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """Makes `module.NAME` give `parametrization(original)`, after any that it already has.

    The parameter or buffer moves to `module.parametrizations.NAME.original`. If the
    parametrization has a method `right_inverse`, that maps the present value, and any that is
    assigned later, to the original, which may be several tensors. Unless `unsafe`, the
    parametrization is called once, to check that it keeps the shape and the dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            before = getattr(module, tensor_name)
            after = _require_like("a parametrization", parametrization(before), before)
            _require_like("right_inverse", _inverse_if_any(parametrization, after), before)
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(
            f"{type(module).__name__} has no parameter, buffer or parametrized tensor "
            f"'{tensor_name}'"
        )
    _install(module, tensor_name, ParametrizationList([parametrization], original, unsafe))
    return module


def remove_parametrizations[M: Module](
    module: M, tensor_name: str, leave_parametrized: bool = True
) -> M:
    """Makes the tensor plain again: with its present value, or else with its original one.

    A single original stays the same object, so an optimizer still has it.
    """
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization on '{tensor_name}'")
    parametrizations = module.parametrizations[tensor_name]
    if parametrizations.is_tensor:
        plain = parametrizations.original
        if leave_parametrized:
            with no_grad():
                plain.data = getattr(module, tensor_name)
    elif leave_parametrized:
        plain, first = getattr(module, tensor_name).detach(), parametrizations.original0
        if isinstance(first, Parameter):
            plain = Parameter(plain, first.requires_grad)
    else:
        raise ValueError(
            f"'{tensor_name}' has several originals, so leave_parametrized must be True"
        )
    base = type_before_parametrizations(module)
    del module.parametrizations[tensor_name]
    if module.parametrizations:
        module.__class__ = _parametrized_class(base, module.parametrizations)  # type: ignore[assignment]
    else:
        del module.parametrizations
        module.__class__ = base  # type: ignore[assignment]
    _register(module, tensor_name, plain)
    return module


def transfer_parametrizations_and_params[M: Module](
    from_module: Module, to_module: M, tensor_name: str | None = None
) -> M:
    """Gives `to_module` the parametrizations and the very originals of one tensor, or of all."""
    if not is_parametrized(from_module):
        return to_module
    for name in list(from_module.parametrizations) if tensor_name is None else [tensor_name]:
        source = from_module.parametrizations[name]
        # Registering anew would call `right_inverse`, which may change a parametrization's state.
        shared = ParametrizationList.__new__(ParametrizationList)
        ModuleList.__init__(shared, source)
        shared.unsafe, shared.is_tensor = source.unsafe, source.is_tensor
        shared.ntensors = source.ntensors
        for original in source._original_names():
            _register(shared, original, getattr(source, original))
        _install(to_module, name, shared)
    return to_module
