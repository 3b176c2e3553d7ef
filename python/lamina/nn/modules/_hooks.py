"""A module's hooks, and a call that runs them."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

from lamina import _C
from lamina._capture._staging import callee
from lamina._core._hooks import RemovableHandle
from lamina._core._tensor import Tensor

type Module = Any  # `nn.Module`, which is built on this file.
type Hook = Callable[..., Any]
type Hooks = OrderedDict[int, Hook]
type Gradients = tuple[Tensor | None, ...]

_keys = itertools.count()


def _remove(key: int, *tables: dict[int, Any]) -> None:
    for table in tables:
        table.pop(key, None)


def add_hook(
    hooks: Hooks, hook: Hook, prepend: bool = False, flags: Sequence[dict[int, bool]] = ()
) -> RemovableHandle:
    """Adds `hook` to `hooks`, and its key to each of `flags`."""
    # An unpickled module comes with the keys of another process.
    key = next(key for key in _keys if key not in hooks)
    hooks[key] = hook
    hooks.move_to_end(key, last=not prepend)
    for table in flags:
        table[key] = True
    return RemovableHandle(functools.partial(_remove, key, hooks, *flags))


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
        self._before = list(module._backward_pre_hooks.values())
        self._after = list(module._backward_hooks.values())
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
    module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    for key, hook in list(module._forward_pre_hooks.items()):
        if key not in module._forward_pre_hooks_with_kwargs:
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
    """Calls `module.forward` between the module's hooks."""
    result = None
    called: set[int] = set()

    def run_forward_hook(key: int, hook: Hook) -> Any:
        called.add(key)
        given = (args, kwargs) if key in module._forward_hooks_with_kwargs else (args,)
        replacement = _staged(hook)(module, *given, result)
        return result if replacement is None else replacement

    def run() -> Any:
        nonlocal args, kwargs, result
        args, kwargs = _run_pre_hooks(module, args, kwargs)
        backward = None
        if (module._backward_hooks or module._backward_pre_hooks) and _C.is_grad_enabled():
            backward = _BackwardHooks(module, args)
            args = backward.watch_inputs(args)
        result = _staged(module.forward)(*args, **kwargs)
        for key, hook in list(module._forward_hooks.items()):
            result = run_forward_hook(key, hook)
        return result if backward is None else backward.watch_outputs(result)

    # Inside a `try`, an op that can raise breaks a compiled call's graph.
    if not module._forward_hooks_always_called:
        return run()
    try:
        return run()
    except Exception:
        for key, hook in list(module._forward_hooks.items()):
            if key in module._forward_hooks_always_called and key not in called:
                try:
                    result = run_forward_hook(key, hook)
                except Exception as error:
                    warnings.warn(
                        f"a forward hook failed after another error: {error}", stacklevel=2
                    )
        raise
