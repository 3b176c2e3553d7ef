"""Makes a public function, with `out=`, of an op that takes one tensor or two."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, Self, overload

from lamina._core._functions.support import apply, ops

if TYPE_CHECKING:
    from lamina._C import Tensor


# `__get__` tells type checkers what these are as methods of `Tensor`.
class Unary(Protocol):
    def __call__(self, input: Tensor, *, out: Tensor | None = None) -> Tensor: ...
    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[[], Tensor]: ...


class Binary(Protocol):
    def __call__(self, input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor: ...
    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> _BinaryMethod: ...


class _BinaryMethod(Protocol):
    def __call__(self, other: Tensor) -> Tensor: ...


def _named(function: Any, name: str, doc: str) -> Any:
    """As if `lamina` defined it, which is where pickle then finds it."""
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "lamina", doc
    return function


def unary(name: str, doc: str) -> Unary:
    """The function `name(input, *, out=None)`."""
    op = getattr(ops, name)

    def function(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        return apply(op, out, input)

    return _named(function, name, doc)  # type: ignore[no-any-return]


def binary(name: str, doc: str) -> Binary:
    """The function `name(input, other, *, out=None)`."""
    op = getattr(ops, name)

    def function(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        return apply(op, out, input, other)

    return _named(function, name, doc)  # type: ignore[no-any-return]
