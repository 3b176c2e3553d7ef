"""A compiled function."""

import functools
import types
from collections.abc import Callable
from typing import Any

from lamina import _C
from lamina._capture._replay import Replayer


class CompiledFunction:
    """A function whose tensor ops run as a graph. As a class attribute, it is a method."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool, dynamic: bool | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._settings = (fullgraph, dynamic)
        self._capture = _C.new_capture(fullgraph, dynamic)
        self._replayer = Replayer(self._capture)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._replayer.call(self._function, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        binds = instance is not None and isinstance(self._function, types.FunctionType)
        return types.MethodType(self, instance) if binds else self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._function, *self._settings)

    def __repr__(self) -> str:
        return f"<compiled {self._function!r}>"
