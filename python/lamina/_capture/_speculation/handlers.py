"""Whether the error of an op that is recorded now may wait until the graph runs."""

import weakref
from types import CodeType
from typing import Any

from lamina._C import monitor
from lamina._C import staging as core
from lamina._capture._code import bytecode_of
from lamina._core._files import is_internal_file
from lamina._core._marks import unwatched


@unwatched
def may_catch(frames: list[tuple[CodeType, int, list[Any], Any]]) -> bool:
    """Whether any running frame would do more with an exception than pass it on."""
    for code, offset, stack, generator in frames:
        for kind, exit_position in bytecode_of(code).handlers.get(offset, ()):
            if kind == "with":
                if not _only_switches_back(stack[exit_position]):
                    return True
            # Lamina's own code catches particular errors of its arguments, and none of a graph.
            elif kind == "cleanup" or not is_internal_file(code.co_filename):
                return True
        if generator is not None:
            core.on_rollback(_Ending(generator).swap, None)
    return False


def _only_switches_back(exit_method: Any) -> bool:
    return monitor.is_marked(getattr(getattr(exit_method, "__func__", None), "__code__", None))


class _Ending:
    """In eager mode the error passes through a running generator, and so ends it."""

    def __init__(self, generator: Any) -> None:
        self._generator = weakref.ref(generator)
        self._has_failed = False

    @unwatched
    def swap(self) -> None:
        self._has_failed = not self._has_failed

    @unwatched
    def __del__(self) -> None:
        """Only now is it certain that the tape will not swap again."""
        generator = self._generator()
        if self._has_failed and generator is not None and not generator.gi_running:
            generator.close()
