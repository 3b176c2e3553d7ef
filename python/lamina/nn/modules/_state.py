"""Saving a module's tensors to a flat dict, and loading them from one."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from lamina import _core
from lamina._core import _types
from lamina._core._hooks import RemovableHandle
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn.modules._hook_tables import Hook, Hooks, add_hook
from lamina.nn.parameter import Parameter

_EXTRA_STATE = "_extra_state"


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return (
            f"_IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


class _WithoutModule:
    """Adapts a load hook that does not take the module."""

    def __init__(self, hook: Hook) -> None:
        self._hook = hook

    def __call__(self, module: object, *args: Any) -> None:
        self._hook(*args)


def _advice_to_quantize(state_dict: Mapping[str, Any], keys: _IncompatibleKeys) -> list[str]:
    """An error if the state has the codes of a weight that the model has not quantized."""
    layers = [key.removesuffix("weight") for key in keys.missing_keys if key.endswith("weight")]
    found = [key for layer in layers if (key := layer + "quantized.codes") in state_dict]
    if not found:
        return []
    is_int4 = any(state_dict[key].dtype == _types.uint8 for key in found)
    return [
        f"The checkpoint has quantized weights, such as {found[0]}, where the model has plain "
        f'ones; call lamina.quantize(model, "{"int4" if is_int4 else "int8"}") before loading.'
    ]


class Stateful:
    """The part of `Module` that deals with state dicts."""

    # Saved in the metadata, so that a subclass can read state that an older version of it wrote.
    _version = 1

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _non_persistent_buffers_set: set[str]
    _modules: dict[str, Any]
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to keep more than tensors in the state dict."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """Takes back what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state()")

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, prefix, keep_vars)` before the state is saved."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, local_metadata)`, which may edit the state."""
        return add_hook(self._state_dict_hooks, hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook` with the module and the arguments of `_load_from_state_dict`."""
        return add_hook(self._load_state_dict_pre_hooks, hook)

    def _register_load_state_dict_pre_hook(
        self, hook: Hook, with_module: bool = False
    ) -> RemovableHandle:
        return self.register_load_state_dict_pre_hook(hook if with_module else _WithoutModule(hook))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, incompatible_keys)` after loading. It may edit both lists."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def _overrides(self, method: Callable[..., Any]) -> bool:
        return getattr(type(self), method.__name__) is not method

    def _own_state(self) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in self._non_persistent_buffers_set:
                yield name, tensor

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, tensor in self._own_state():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if self._overrides(Stateful.get_extra_state):
            destination[prefix + _EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Every parameter and persistent buffer, by its dotted path. The tensors are not copies."""
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = OrderedDict()
        local_metadata = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix[:-1]] = local_metadata
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(
                    destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
                )
        for hook in self._state_dict_hooks.values():
            if (result := hook(self, destination, prefix, local_metadata)) is not None:
                destination = result
        return destination

    def _load_tensor(self, name: str, key: str, given: Any, assign: bool) -> str | None:
        """Loads one parameter or buffer, or says why it cannot."""
        own = getattr(self, name)
        if not _core.is_tensor(given):
            return (
                f'While copying the parameter named "{key}", expected a Tensor from checkpoint '
                f"but received {type(given)}"
            )
        if own.ndim == 0 and given.shape == (1,):
            given = given[0]
        if given.shape != own.shape:
            return (
                f"size mismatch for {key}: copying a param with shape {given.shape} from "
                f"checkpoint, the shape in current model is {own.shape}."
            )
        if own.is_meta and not given.is_meta and not assign:
            warnings.warn(
                f"for {key}: copying from a non-meta parameter in the checkpoint to a meta "
                "parameter in the current model, which is a no-op; pass assign=True",
                stacklevel=2,
            )
        try:
            if not assign:
                with no_grad():
                    own.copy_(given)
            elif isinstance(own, Parameter):
                given = given if isinstance(given, Parameter) else Parameter(given, False)
                setattr(self, name, given.requires_grad_(own.requires_grad))
            else:
                setattr(self, name, given)
        except RuntimeError as error:
            return f'While copying the parameter named "{key}", an exception occurred: {error}.'
        return None

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads this module's own entries, and adds what is wrong to the three lists."""
        problems = (missing_keys, unexpected_keys, error_msgs)
        for hook in self._load_state_dict_pre_hooks.values():
            hook(self, state_dict, prefix, local_metadata, strict, *problems)
        self._load_own_state(state_dict, prefix, local_metadata, strict, *problems)

    def _load_own_state(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        assign = local_metadata.get("assign_to_params_buffers", False)
        names = [name for name, _ in self._own_state()]
        for name in names:
            key = prefix + name
            if key in state_dict and (
                error := self._load_tensor(name, key, state_dict[key], assign)
            ):
                error_msgs.append(error)
        if self._overrides(Stateful.set_extra_state):
            names.append(_EXTRA_STATE)
            if prefix + _EXTRA_STATE in state_dict:
                self.set_extra_state(state_dict[prefix + _EXTRA_STATE])
        if not strict:
            return
        missing_keys.extend(prefix + name for name in names if prefix + name not in state_dict)
        for key in state_dict:
            first, dot, _ = key.removeprefix(prefix).partition(".")
            is_known = self._modules.get(first) is not None if dot else first in names
            if key.startswith(prefix) and not is_known:
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copies tensors into the module, or with `assign` takes them as they are.

        Raises for a tensor of the wrong shape, and with `strict` for a missing or unexpected key.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
        metadata = getattr(state_dict, "_metadata", None) or {}
        keys = _IncompatibleKeys([], [])
        errors: list[str] = []

        def load(module: Stateful, state: dict[str, Any], prefix: str) -> None:
            local_metadata = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
            module._load_from_state_dict(state, prefix, local_metadata, True, *keys, errors)
            for name, child in module._modules.items():
                if child is not None:
                    path = f"{prefix}{name}."
                    load(child, {k: v for k, v in state.items() if k.startswith(path)}, path)
            for hook in module._load_state_dict_post_hooks.values():
                hook(module, keys)

        load(self, OrderedDict(state_dict), "")
        errors += _advice_to_quantize(state_dict, keys)
        for kind, listed in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
            if strict and listed:
                quoted = ", ".join(f'"{key}"' for key in listed)
                errors.insert(0, f"{kind} key(s) in state_dict: {quoted}. ")
        if errors:
            heading = f"Error(s) in loading state_dict for {type(self).__name__}:"
            raise RuntimeError("\n\t".join([heading, *errors]))
        return keys
