"""Switches for recording gradients. Each applies to one thread, as a block or as a decorator."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, cast

from lamina import _C
from lamina._capture._speculation import before_switch
from lamina._core._marks import pure

__all__ = ["enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"]


def is_grad_enabled() -> bool:
    """Whether ops on this thread are recorded for `backward`."""
    return _C.is_grad_enabled()


class _GradMode:
    @pure
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._outer: list[bool] = []

    @pure
    def __enter__(self) -> None:
        self._outer.append(_C.is_grad_enabled())
        _C.set_grad_enabled(self._enabled)

    @pure
    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(self._outer.pop())

    def __call__[F: Callable[..., Any]](self, function: F) -> F:
        enabled = self._enabled

        def call(*args: Any, **kwargs: Any) -> Any:
            with _GradMode(enabled):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while it is suspended.
            generator = function(*args, **kwargs)
            resume, argument = generator.send, None
            while True:
                try:
                    with _GradMode(enabled):
                        item = resume(argument)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, argument = generator.send, (yield item)
                except BaseException as error:
                    resume, argument = generator.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast("F", functools.wraps(function)(wrapper))


class _BareDecorator(_GradMode):
    """Allows `@no_grad` as well as `@no_grad()`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls()(args[0]) if args and callable(args[0]) else super().__new__(cls)


class no_grad(_BareDecorator):
    """Stops recording: results do not require gradients, and leaves may be changed in place."""

    def __init__(self) -> None:
        super().__init__(enabled=False)


class enable_grad(_BareDecorator):
    """Records again inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(enabled=True)


class inference_mode(_BareDecorator):
    """Acts as `no_grad`. Unlike in PyTorch, its tensors can later be used with autograd."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(enabled=not mode)


class set_grad_enabled(_GradMode):
    """Sets the mode at once. Used as a block, it restores the earlier mode at the end."""

    @pure
    def __init__(self, mode: bool) -> None:
        before_switch("grad mode")
        super().__init__(mode)
        super().__enter__()
        self._is_entered_early = True

    @pure
    def __enter__(self) -> None:
        if not self._is_entered_early:
            super().__enter__()
        self._is_entered_early = False

    def __call__[F: Callable[..., Any]](self, function: F) -> F:
        if self._is_entered_early:
            self._is_entered_early = False
            self.__exit__()
        return super().__call__(function)
