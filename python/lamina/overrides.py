"""Taking over calls of lamina's functions with `__torch_function__`, and offering one's own."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from lamina._C import overrides as _native
from lamina._core import Tensor, _overrides
from lamina._core._marks import pure

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "wrap_torch_function",
]


class TorchFunctionMode:
    """A block in which `__torch_function__` gets this thread's calls of lamina's functions.

    Factories such as `lamina.zeros` are among them. The mode is left while its method runs, so
    calling `func` there goes on to the next mode, or to the arguments.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    @pure
    def __enter__(self) -> Self:
        modes, disabled = _native.state()
        _native.set_state((*modes, self), disabled)
        return self

    @pure
    def __exit__(self, *exception: object) -> None:
        modes, disabled = _native.state()
        if not modes:
            raise RuntimeError("no TorchFunctionMode is active on this thread")
        _native.set_state(modes[:-1], disabled)


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that passes every call on."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return func(*args, **(kwargs or {}))


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a mode, or one of these, would take a call. Plain tensors and parameters do not."""
    return _native.is_overridden(tuple(relevant_args))


def has_torch_function_variadic(*relevant_args: Any) -> bool:
    """`has_torch_function` of the arguments."""
    return _native.is_overridden(relevant_args)


def has_torch_function_unary(relevant_arg: Any) -> bool:
    """`has_torch_function` of one argument."""
    return _native.is_overridden((relevant_arg,))


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Hands the call `public_api(*args, **kwargs)` to a mode, or to one of `relevant_args`."""
    return _overrides.handle(public_api, tuple(relevant_args), args, kwargs)


def wrap_torch_function[**P, R](
    dispatcher: Callable[..., Iterable[Any]],
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """A decorator that makes a function overridable by the arguments that `dispatcher` picks."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def overridable(*args: P.args, **kwargs: P.kwargs) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if _native.is_overridden(relevant):
                return _overrides.handle(overridable, relevant, args, kwargs)
            return function(*args, **kwargs)

        return overridable

    return decorate


def is_tensor_like(inp: object) -> bool:
    """Whether it is a tensor, or of another class that has `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


def is_tensor_method_or_property(func: Callable[..., Any]) -> bool:
    """Whether `func`, as a handler gets it, is a method of `Tensor` or the getter of a property."""
    name = getattr(func, "__name__", "")
    return name == "__get__" or getattr(Tensor, name, None) is func


def get_default_nowrap_functions() -> set[Callable[..., Any]]:
    """The functions whose results `Tensor.__torch_function__` does not give the subclass."""
    return set(_overrides.UNCONVERTED)
