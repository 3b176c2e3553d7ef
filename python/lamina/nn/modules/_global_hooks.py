"""Hooks that every module runs, before its own. They suit debuggers and profilers."""

from collections import OrderedDict
from typing import Any, Literal

from lamina._core._hooks import RemovableHandle
from lamina.nn.modules._hook_tables import CallHooks, Hook, Hooks, add_hook

__all__ = [
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]

every_module = CallHooks()
vars(every_module).update({table: OrderedDict() for table in CallHooks.__annotations__})
# The keys of all its hooks, so that a call has only one dict to look at. Replay guards that too.
call_hook_keys: dict[int, bool] = {}

_registration_hooks: dict[str, Hooks] = {
    kind: OrderedDict() for kind in ("parameter", "buffer", "module")
}


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """Calls `hook(module, args)` before every `forward`. It may return new arguments."""
    return add_hook(every_module._forward_pre_hooks, hook, flags=[call_hook_keys])


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Calls `hook(module, args[, kwargs], output)` after every `forward`. It may return an output.

    With `always_call`, it also runs when `forward` raises.
    """
    flags = [call_hook_keys]
    flags += [every_module._forward_hooks_with_kwargs] if with_kwargs else []
    flags += [every_module._forward_hooks_always_called] if always_call else []
    return add_hook(every_module._forward_hooks, hook, flags=flags)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook`, for every module."""
    return add_hook(every_module._backward_pre_hooks, hook, flags=[call_hook_keys])


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_hook`, for every module."""
    return add_hook(every_module._backward_hooks, hook, flags=[call_hook_keys])


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Calls `hook(module, name, parameter)` whenever one is set. It may return a replacement."""
    return add_hook(_registration_hooks["parameter"], hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Calls `hook(module, name, buffer)` whenever one is set. It may return a replacement."""
    return add_hook(_registration_hooks["buffer"], hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Calls `hook(module, name, child)` whenever one is set. It may return a replacement."""
    return add_hook(_registration_hooks["module"], hook)


def registered[T](
    kind: Literal["parameter", "buffer", "module"], module: Any, name: str, value: T
) -> T:
    """What the registration hooks make of a value that `module` is about to register."""
    for hook in list(_registration_hooks[kind].values()):
        if (replacement := hook(module, name, value)) is not None:
            value = replacement
    return value
