"""The base class of layers and models."""

from __future__ import annotations

import builtins
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, Self, cast

from lamina import _C, _core
from lamina._capture import _mode
from lamina._capture._function import CompiledFunction
from lamina._capture._staging import callee
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn._map_parameter import drop_or_zero_grad
from lamina.nn.modules._devices import mark_constants
from lamina.nn.modules._global_hooks import *  # noqa: F403 (PyTorch has them here)
from lamina.nn.modules._global_hooks import call_hook_keys, registered
from lamina.nn.modules._hooks import Hooked, call_with_hooks
from lamina.nn.modules._naming import name_tensor
from lamina.nn.modules._registry import Registry
from lamina.nn.modules._state import Stateful
from lamina.nn.parameter import Buffer, Parameter, UninitializedBuffer, is_lazy

__all__ = ["Module"]

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOOK_TABLES = (
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_backward_pre_hooks",
    "_backward_hooks",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


def _indented(text: str) -> str:
    return text.replace("\n", "\n  ")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _converted(parameter: Parameter, fn: Callable[[Tensor], Tensor]) -> Parameter:
    """The same object, unless it would lose the values that another holder of it may want."""
    if is_lazy(parameter):
        parameter.data = fn(parameter.data)
        return cast("Parameter", parameter)
    data, grad = fn(parameter), parameter.grad
    if data.is_meta and not parameter.is_meta:
        parameter = Parameter(data, parameter.requires_grad)
        parameter.grad = None if grad is None else fn(grad)
        return parameter
    if data is not parameter:
        parameter.data = data
    if grad is not None and (converted := fn(grad)) is not grad:
        grad.data = converted
    return parameter


class Module(Hooked, Stateful):
    """A function with state. A subclass defines `forward`, and is called like a function.

    Parameters, buffers and modules that are assigned as attributes are registered: `parameters()`,
    `to()` and `state_dict()` find them through the whole tree.
    """

    training: bool
    _compiled_call_impl: Callable[..., Any] | None = None

    def __init__(self) -> None:
        attributes = vars(self)
        attributes["training"] = True
        attributes["_non_persistent_buffers_set"] = set()
        attributes.update({name: Registry(self, {}) for name in _REGISTRIES})
        attributes.update({name: OrderedDict() for name in _HOOK_TABLES})

    # Calling.

    def _missing_forward(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the module's output. Call the module instead, so that its hooks run."""
        raise NotImplementedError(
            f'Module [{type(self).__name__}] is missing the required "forward" function'
        )

    forward: Callable[..., Any] = _missing_forward

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_call_impl is not None:
            return self._compiled_call_impl(*args, **kwargs)
        if _mode.graph and not _C.is_tracing():
            return _mode.call_compiled(self, self._call_impl, args, kwargs)
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
            or call_hook_keys
        ):
            return call_with_hooks(self, args, kwargs)
        return (callee(self.forward) if _C.is_tracing() else self.forward)(*args, **kwargs)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_with_hooks(self, args, kwargs)

    def compile(self, *, fullgraph: bool = False, dynamic: bool | None = None) -> None:
        """Makes later calls of this very module run in graph mode, as `lamina.compile` would."""
        self._compiled_call_impl = CompiledFunction(self._call_impl, fullgraph, dynamic)

    # Attributes.

    def _check_new_name(self, kind: str, registry: str, name: str) -> None:
        if registry not in vars(self):
            raise AttributeError(f"cannot assign {kind} before Module.__init__() call")
        if not isinstance(name, str):
            raise TypeError(f"{kind} name should be a string. Got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"{kind} name can't be empty or contain '.', but got {name!r}")
        if name not in vars(self)[registry] and hasattr(self, name):
            raise KeyError(f"attribute '{name}' already exists")

    def _check_type(self, kind: str, name: str, value: object, expected: builtins.type) -> None:
        if value is not None and not isinstance(value, expected):
            raise TypeError(
                f"cannot assign '{type(value).__name__}' as {kind} '{name}' "
                f"({expected.__name__} or None expected)"
            )

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter. One that is None is left out of `parameters()` and the state dict."""
        self._check_new_name("parameter", "_parameters", name)
        self._check_type("parameter", name, param, Parameter)
        if param is not None and not param.is_leaf:
            raise ValueError(f"Cannot assign non-leaf Tensor to parameter '{name}'")
        self._parameters[name] = (
            None if param is None else registered("parameter", self, name, param)
        )

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that follows `to()` but is not trained, and is saved if `persistent`."""
        self._check_new_name("buffer", "_buffers", name)
        self._check_type("buffer", name, tensor, Tensor)
        self._buffers[name] = registered("buffer", self, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child."""
        self._check_new_name("module", "_modules", name)
        self._check_type("child module", name, module, Module)
        self._modules[name] = registered("module", self, name, module)

    register_module = add_module

    def _forget(self, name: str, *, keep_in: str = "") -> None:
        """Frees `name` for the registry `keep_in`, where an entry keeps its place in the order."""
        attributes = vars(self)
        if name in attributes.get(keep_in, ()):
            return
        attributes.pop(name, None)
        attributes.get("_non_persistent_buffers_set", set()).discard(name)
        for registry in _REGISTRIES:
            attributes.get(registry, {}).pop(name, None)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if isinstance(value, Parameter) or name in attributes.get("_parameters", ()):
            self._forget(name, keep_in="_parameters")
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in attributes.get("_modules", ()):
            if "_modules" not in attributes:
                raise AttributeError("cannot assign module before Module.__init__() call")
            self._check_type("child module", name, value, Module)
            self._forget(name, keep_in="_modules")
            self._modules[name] = registered("module", self, name, value)
        elif isinstance(value, Buffer | UninitializedBuffer):
            self._forget(name, keep_in="_buffers")
            self.register_buffer(name, value, value.persistent)
        elif name in attributes.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        elif name in _REGISTRIES:
            old = attributes.get(name)
            if isinstance(old, Registry) and old._owner() is self:
                old.release()
            attributes[name] = Registry(self, value)
        else:
            super().__setattr__(name, value)
            mark_constants(value)

    def __delattr__(self, name: str) -> None:
        if any(name in vars(self).get(registry, ()) for registry in _REGISTRIES):
            self._forget(name)
        else:
            super().__delattr__(name)

    def __getattr__(self, name: str) -> Any:
        # Registered names are ordinary attributes too. This serves wrappers that call it directly.
        for registry in _REGISTRIES:
            if name in vars(self).get(registry, ()):
                return vars(self)[registry][name]
        raise AttributeError(
            f"'{type(self).__name__}' object has no attribute '{name}'", name=name, obj=self
        )

    def __dir__(self) -> list[str]:
        return sorted(name for name in super().__dir__() if not name[0].isdigit())

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state.pop("_compiled_call_impl", None)
        for registry in _REGISTRIES:
            state[registry] = dict(state[registry])
            for name in state[registry]:
                state.pop(name, None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        Module.__init__(self)
        for name, value in state.items():
            if name in _REGISTRIES:
                vars(self)[name].update(value)
            else:
                vars(self)[name] = value
                mark_constants(value)

    # The tree.

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each direct child, once, with its name."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """Each direct child, once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first, with their dotted paths."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once, parents first."""
        return (module for _, module in self.named_modules())

    def _named_tensors(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners = (
            self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
            if recurse
            else [(prefix, self)]
        )
        for path, module in owners:
            for name, tensor in vars(module)[registry].items():
                if tensor is not None and id(tensor) not in seen:
                    if remove_duplicate:
                        seen.add(id(tensor))
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter, with its dotted path."""
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter, once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer, with its dotted path."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer, once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _find[T](self, target: str, expected: builtins.type[T]) -> T:
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), name)
        if not isinstance(found, expected):
            raise AttributeError(f"`{name}` is not an nn.{expected.__name__}")
        return found

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path; this one for ""."""
        return self._find(target, Module) if target else self

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts `module` at a dotted path. With `strict`, there must be one there already."""
        if not target or not isinstance(module, Module):
            raise ValueError("set_submodule needs a path that is not empty, and a Module")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self._find(target, Parameter)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if name not in owner._buffers:
            raise AttributeError(f"`{name}` is not a buffer of {type(owner).__name__}")
        buffer: Tensor = getattr(owner, name)
        return buffer

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Sets `training` in the whole tree, which switches dropout and batch statistics."""
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or unfreezes every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops every parameter's gradient, or fills it with zeros."""
        for parameter in self.parameters():
            drop_or_zero_grad(parameter, set_to_none)

    # Dtypes and devices.

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Converts every tensor. Parameters keep their identity, so optimizers still have them."""
        if recurse:
            for child in self.children():
                child._apply(fn)
        with no_grad():
            converted = {id(each): _converted(each, fn) for each in self.parameters(recurse=False)}
        for name, parameter in self._parameters.items():
            if parameter is not None and converted.get(id(parameter), parameter) is not parameter:
                self._parameters[name] = converted[id(parameter)]
        for name, buffer in self._buffers.items():
            if is_lazy(buffer):
                buffer.data = fn(buffer.data)
            elif buffer is not None:
                self._buffers[name] = fn(buffer)
        for value in vars(self).values():
            mark_constants(value)
        return self

    def to(
        self,
        *args: Any,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
        non_blocking: bool = False,
        memory_format: _types.memory_format | None = None,
    ) -> Self:
        """Moves parameters and buffers in place, and casts those that are floating point.

        By position it takes a device, a dtype, both, or a tensor that has both. `memory_format`
        applies to tensors of 4 or 5 dimensions.
        """
        for argument in args:
            if isinstance(argument, Tensor):
                device, dtype = argument.device, argument.dtype
            elif isinstance(argument, _types.dtype):
                dtype = argument
            elif isinstance(argument, bool):
                non_blocking = argument
            elif argument is not None:
                device = _types.device(argument)
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"Module.to only accepts floating-point dtypes, but got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            is_image = memory_format is not None and tensor.ndim in (4, 5)
            # A real dtype would drop the imaginary parts, such as half of a rotary table.
            takes_complex = dtype is not None and dtype.is_complex
            is_cast = tensor.is_floating_point() or (takes_complex and tensor.is_complex())
            return tensor.to(
                device=device,
                dtype=dtype if is_cast else None,
                non_blocking=non_blocking,
                memory_format=memory_format if is_image else _types.preserve_format,
            )

        return self._apply(convert)

    def to_empty(self, *, device: _types.DeviceLike | None, recurse: bool = True) -> Self:
        """Gives every tensor new memory on `device`, with no values set: the way off "meta"."""
        return self._apply(lambda tensor: _core.empty_like(tensor, device=device), recurse)

    def cpu(self) -> Self:
        """Moves the module to the CPU."""
        return self._apply(lambda tensor: tensor.cpu())

    def share_memory(self) -> Self:
        """Moves parameters and buffers to shared memory, so that other processes can train them."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def cuda(self, device: _types.DeviceLike | None = None) -> Self:
        """Moves the module to a GPU, by default the current one."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def type(self, dst_type: Any) -> Self:
        """Casts every parameter and buffer, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def half(self) -> Self:
        """Casts floating-point parameters and buffers to float16."""
        return self.to(_types.float16)

    def bfloat16(self) -> Self:
        """Casts floating-point parameters and buffers to bfloat16."""
        return self.to(_types.bfloat16)

    def float(self) -> Self:
        """Casts floating-point parameters and buffers to float32."""
        return self.to(_types.float32)

    def double(self) -> Self:
        """Casts floating-point parameters and buffers to float64."""
        return self.to(_types.float64)

    # Printing.

    def _get_name(self) -> str:
        return self.__class__.__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {_indented(repr(child))}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings = self.extra_repr().splitlines()
        children = self._child_lines()
        if len(settings) <= 1 and not children:
            return f"{self._get_name()}({''.join(settings)})"
        return "\n  ".join([f"{self._get_name()}(", *settings, *children]) + "\n)"


_C.profiler.set_layer_type(Module)


_C.set_tensor_namer(functools.partial(name_tensor, Module))
