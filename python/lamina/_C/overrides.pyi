"""The native half of `__torch_function__`; `lamina._core._overrides` is the other."""

from collections.abc import Callable
from typing import Any

# What a thread has disabled.
NOTHING: int
SUBCLASSES: int
EVERYTHING: int

def register(
    dispatch: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any], exemption: object
) -> None:
    """`dispatch` gets the calls that are overridden. A class with `exemption` overrides none."""

def intercept(function: Callable[..., Any], op: Callable[..., Any] | None) -> None:
    """From now on, each call of this Python function is tested with `is_overridden`.

    Eager mode calls `op` in its place, for a tensor and another or a number.
    """

def is_overridden(values: tuple[Any, ...]) -> bool:
    """Whether a mode of this thread, or one of the values, takes a call."""

def overriding(values: tuple[Any, ...]) -> list[Any]:
    """The values, and the items of their lists and tuples, whose classes override."""

def state() -> tuple[tuple[Any, ...], int]:
    """This thread's modes, with the innermost last, and what it has disabled."""

def set_state(modes: tuple[Any, ...], disabled: int) -> None: ...
