"""A module's hooks, and a call that runs them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from lamina import _C
from lamina._capture._staging import callee
from lamina._core._hooks import RemovableHandle
from lamina._core._tensor import Tensor
from lamina.nn.modules._global_hooks import call_hook_keys, every_module
from lamina.nn.modules._hook_tables import CallHooks, Hook, add_hook

type Module = Any  # `nn.Module`, which is built on this file.
type Gradients = tuple[Tensor | None, ...]


class Hooked(CallHooks):
    """The part of `Module` that registers hooks around its calls."""

    # False for a wrapper whose calls the hooks of every module see as those of what it wraps.
    _runs_global_hooks = True

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs])` before `forward`. It may return new arguments."""
        flags = [self._forward_pre_hooks_with_kwargs] if with_kwargs else []
        return add_hook(self._forward_pre_hooks, hook, prepend, flags)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs], output)` after `forward`. It may return a new output.

        With `always_call`, it also runs when `forward` raises.
        """
        flags = [self._forward_hooks_with_kwargs] if with_kwargs else []
        flags += [self._forward_hooks_always_called] if always_call else []
        return add_hook(self._forward_hooks, hook, prepend, flags)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_output)` in the backward pass. It may return a replacement."""
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)`, which may return a new `grad_input`."""
        return add_hook(self._backward_hooks, hook, prepend)


def _owners(module: Module) -> tuple[CallHooks, ...]:
    """Whose hooks a call runs, in order."""
    return (every_module, module) if call_hook_keys and module._runs_global_hooks else (module,)


def _needs_gradient(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _intercept(values: tuple[Any, ...], edit: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """Aliases of `values` whose gradients pass through `edit`, all at once."""
    tensors = [value if _needs_gradient(value) else None for value in values]
    aliases = [None if tensor is None else tensor.detach() for tensor in tensors]
    _C.record_function("BackwardHook", tensors, aliases, [], lambda grads, _: edit(tuple(grads)))
    return tuple(
        value if alias is None else alias for value, alias in zip(values, aliases, strict=True)
    )


def _replaced(grads: Gradients, result: Sequence[Tensor | None] | None) -> Gradients:
    if result is None:
        return grads
    if len(result) != len(grads):
        raise RuntimeError(
            f"a backward hook must return None or {len(grads)} gradients, but gave {len(result)}"
        )
    return tuple(result)


class _BackwardHooks:
    """Runs the backward hooks of one call, between the gradients of its outputs and its inputs."""

    def __init__(self, module: Module, args: tuple[Any, ...]) -> None:
        self._module = module
        self._before = [
            hook for each in _owners(module) for hook in each._backward_pre_hooks.values()
        ]
        self._after = [hook for each in _owners(module) for hook in each._backward_hooks.values()]
        self._input_count = len(args)
        self._has_input_gradients = any(map(_needs_gradient, args))
        self._grad_output: Gradients | None = None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return _intercept(args, self._on_inputs) if self._has_input_gradients else args

    def watch_outputs(self, result: Any) -> Any:
        if not isinstance(result, tuple):
            if not isinstance(result, Tensor):
                warnings.warn(
                    "backward hooks need an output that is a tensor or a tuple, "
                    f"but got {type(result).__name__}",
                    stacklevel=2,
                )
                return result
            return self.watch_outputs((result,))[0]
        if not any(map(_needs_gradient, result)):
            return result
        watched = _intercept(result, self._on_outputs)
        return type(result)(*watched) if hasattr(result, "_fields") else watched

    def _on_outputs(self, grads: Gradients) -> Gradients:
        for hook in self._before:
            grads = _replaced(grads, hook(self._module, grads))
        self._grad_output = grads
        if not self._has_input_gradients:
            grad_input = self._on_inputs((None,) * self._input_count)
            if any(grad is not None for grad in grad_input):
                raise RuntimeError("a backward hook gave a gradient to an input that needs none")
        return grads

    def _on_inputs(self, grads: Gradients) -> Gradients:
        # A second derivative may reach the inputs without passing the outputs.
        grad_output, self._grad_output = self._grad_output, None
        if grad_output is not None:
            for hook in self._after:
                grads = _replaced(grads, hook(self._module, grads, grad_output))
        return grads


def _staged(function: Hook) -> Any:
    return callee(function) if _C.is_tracing() else function


def _run_pre_hooks(
    owner: CallHooks, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    for key, hook in list(owner._forward_pre_hooks.items()):
        if key not in owner._forward_pre_hooks_with_kwargs:
            if (result := _staged(hook)(module, args)) is not None:
                args = result if isinstance(result, tuple) else (result,)
        elif (result := _staged(hook)(module, args, kwargs)) is not None:
            if not isinstance(result, tuple) or len(result) != 2:
                raise RuntimeError(
                    f"a forward pre-hook must return None or (args, kwargs), but gave {result!r}"
                )
            args, kwargs = result
    return args, kwargs


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls `module.forward` between the hooks of every module and its own."""
    result = None
    owners = _owners(module)
    called: set[tuple[bool, int]] = set()

    def run_forward_hook(owner: CallHooks, key: int, hook: Hook) -> Any:
        called.add((owner is module, key))
        given = (args, kwargs) if key in owner._forward_hooks_with_kwargs else (args,)
        replacement = _staged(hook)(module, *given, result)
        return result if replacement is None else replacement

    def run() -> Any:
        nonlocal args, kwargs, result
        has_backward_hooks = False
        for owner in owners:
            args, kwargs = _run_pre_hooks(owner, module, args, kwargs)
            has_backward_hooks |= bool(owner._backward_hooks or owner._backward_pre_hooks)
        backward = None
        if has_backward_hooks and _C.is_grad_enabled():
            backward = _BackwardHooks(module, args)
            args = backward.watch_inputs(args)
        result = _staged(module.forward)(*args, **kwargs)
        for owner in owners:
            for key, hook in list(owner._forward_hooks.items()):
                result = run_forward_hook(owner, key, hook)
        return result if backward is None else backward.watch_outputs(result)

    # Inside a `try`, an op that can raise breaks a compiled call's graph.
    if not (module._forward_hooks_always_called or owners[0]._forward_hooks_always_called):
        return run()
    try:
        return run()
    except Exception:
        for owner in owners:
            for key, hook in list(owner._forward_hooks.items()):
                is_due = (owner is module, key) not in called
                if is_due and key in owner._forward_hooks_always_called:
                    try:
                        result = run_forward_hook(owner, key, hook)
                    except Exception as error:
                        warnings.warn(
                            f"a forward hook failed after another error: {error}", stacklevel=2
                        )
        raise
