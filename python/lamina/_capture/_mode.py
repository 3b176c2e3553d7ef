"""The process-wide switch that compiles every outermost `Module` call."""

import os
import weakref
from collections.abc import Callable
from typing import Any, Literal

from lamina import _C
from lamina._capture._replay import Replayer

# Read by `Module.__call__`.
graph = False

# By id, since a module need not be hashable.
_replayers: dict[int, Replayer] = {}


def set_mode(mode: Literal["graph", "eager"]) -> None:
    """In "graph" mode, every outermost `Module` call is compiled. Overrides `LAMINA_MODE`."""
    global graph
    graph = _is_graph(mode, "the mode")


def _is_graph(mode: str, source: str) -> bool:
    if mode not in ("graph", "eager"):
        raise ValueError(f"{source} must be 'graph' or 'eager', but got {mode!r}")
    return mode == "graph"


def replayer_of(module: object) -> Replayer:
    """What graph mode has compiled for this module."""
    if id(module) not in _replayers:
        _replayers[id(module)] = Replayer(_C.new_capture(False, None))
        weakref.finalize(module, _replayers.pop, id(module), None)
    return _replayers[id(module)]


def call_compiled(
    module: object, call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Makes one call of a module in graph mode."""
    return replayer_of(module).call(call, args, kwargs)


graph = _is_graph(os.environ.get("LAMINA_MODE") or "eager", "LAMINA_MODE")
