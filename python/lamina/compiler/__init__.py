"""Graph mode: Python runs as usual, and its tensor ops are recorded and run as a graph."""

from lamina import _C
from lamina._capture._mode import set_mode
from lamina.compiler._compile import compile, disable
from lamina.compiler._explain import explain

__all__ = ["compile", "disable", "explain", "is_compiling", "set_mode", "stats"]


def stats() -> dict[str, int]:
    """Counters for this process.

    - `graphs_compiled` and `graphs_run`
    - `kernels_compiled`: kernels that no cache had, in either mode
    - `kernels_launched`: generated kernels and library calls, in either mode
    - `eager_ops`: ops computed outside a graph
    - `fallbacks`: calls of host code for ops that have no kernel
    """
    return _C.counters()


def is_compiling() -> bool:
    """Whether this thread is inside a compiled call, where ops are recorded rather than run."""
    return _C.is_tracing()
