"""The outermost function of a compiled call."""

from collections.abc import Callable
from typing import Any

from lamina import _C
from lamina._capture._staging.calls import callee
from lamina._capture._staging.hooks import held
from lamina._core._marks import hook


@hook
def call_staged(
    capture: _C.Capture, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Calls the function on the tape of `capture`, with its control flow staged."""
    count = len(held.values)
    try:
        return capture.call(callee(function), args, kwargs)
    except BaseException:
        del held.values[count:]  # It may have come between two hooks.
        raise
