"""What rewritten code calls. Outside a compiled call, every hook does nothing."""

import threading
from types import FunctionType
from typing import Any

from lamina import _C
from lamina._C import staging as core
from lamina._C.staging import is_pending
from lamina._capture._staging import control, sequences
from lamina._capture._staging.calls import callee
from lamina._capture._staging.iteration import iterator, remaining
from lamina._capture._staging.loops import polled
from lamina._capture._staging.merge import UNDEFINED, Truth
from lamina._capture._staging.sites import Site
from lamina._core._marks import hook

__all__ = ["UNDEFINED", "callee", "iterator", "polled", "remaining"]


class _Held(threading.local):
    """Operands on their way from one hook to the next. A variable would keep them alive."""

    def __init__(self) -> None:
        self.values: list[Any] = []


held = _Held()


@hook
def hold(condition: object) -> bool:
    held.values.append(condition)
    return is_pending(condition)


@hook
def take() -> Any:
    return held.values.pop()


# Conditions.


@hook
def stage(site: Site, scope: FunctionType) -> bool:
    """Takes the condition. Leaves it again if the site is not staged, or else the site's value."""
    condition = take()
    value = control.stage(site, scope, condition)
    if value is control.NOT_STAGED:
        hold(condition)
        return False
    if site.gives_value:
        hold(value)
    return True


@hook
def truth(condition: Any) -> Truth:
    return Truth(condition)


@hook
def negate(condition: Any) -> Any:
    return ~core.truth(condition) if is_pending(condition) else not condition


@hook
def as_condition(function: Any) -> Any:
    """What to call for `bool(value)`, where only its truth matters."""
    return _bool_or_pending if function is bool else callee(function)


@hook
def _bool_or_pending(value: object) -> object:
    return value if is_pending(value) else bool(value)


# Subscripts. Each holds the index, and gives the container.


@hook
def subscripted(container: Any, index: Any) -> Any:
    is_traced = not isinstance(container, _C.TensorBase) and is_pending(index)
    if is_traced and sequences.takes(container, index):
        container = sequences.TracedSequence(container)
    held.values.append(index)
    return container


@hook
def changed(container: Any, index: Any) -> Any:
    if isinstance(container, tuple) and not hasattr(container, "__setitem__"):
        hold(0 if is_pending(index) else index)  # Python would read it, only to refuse.
        return container
    return subscripted(container, index)
