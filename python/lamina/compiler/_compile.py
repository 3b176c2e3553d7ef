"""`lamina.compile` and `lamina.compiler.disable`."""

import functools
from collections.abc import Callable
from typing import Any, overload

from lamina import _C
from lamina._capture._function import CompiledFunction
from lamina.compiler._module import CompiledModule
from lamina.nn.modules.module import Module

# What PyTorch's `mode` chooses between is always on here: kernels are fused and graphs replayed.
_MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


@overload
def compile[F: Callable[..., Any]](
    model: F,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    mode: str | None = None,
    disable: bool = False,
) -> F: ...
@overload
def compile[F: Callable[..., Any]](
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    mode: str | None = None,
    disable: bool = False,
) -> Callable[[F], F]: ...
def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    mode: str | None = None,
    disable: bool = False,
) -> Any:
    """Runs a function or module in graph mode. Also a decorator, with or without arguments.

    The function may be a whole training step, with `backward()` and `optimizer.step()`. It sees
    every change to attributes, globals and hooks. Calls that would do nothing but run the same
    graph again skip the function's Python; `lamina.explain` says whether they do.

    Args:
        model: What to compile. A module gives a module that shares its parameters.
        fullgraph: Raise `GraphBreakError` where a call would need more than one graph.
        dynamic: Whether sizes are left to run time: at once (True), never (False), or when they
            are seen to change (None).
        mode: One of PyTorch's modes, which all mean the same here.
        disable: Return `model` as it is.
    """
    if mode not in _MODES:
        raise RuntimeError(f"mode must be one of {_MODES[1:]}, but got {mode!r}")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, dynamic=dynamic, disable=disable)
    if not callable(model):
        raise TypeError(f"compile takes a function or a module, but got {type(model).__name__}")
    if disable:
        return model
    if isinstance(model, Module):
        return CompiledModule(model, fullgraph, dynamic)
    return CompiledFunction(model, fullgraph, dynamic)


def disable(fn: Callable[..., Any] | None = None) -> Any:
    """Makes a function run eagerly even inside a compiled call, which breaks the graph there."""
    if fn is None:
        return disable
    reason = f"it calls {getattr(fn, '__name__', fn)}, for which compilation is disabled"

    @functools.wraps(fn)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return _C.call_eagerly(reason, fn, args, kwargs)

    return wrapper
