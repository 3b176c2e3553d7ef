"""A list or tuple under an index that the graph has yet to compute."""

from collections.abc import Callable
from typing import Any

from lamina import _C
from lamina._C import staging as core
from lamina._capture._staging.control import NOT_STAGED, attempt, chooser
from lamina._capture._staging.merge import Merger
from lamina._core._marks import hook, unwatched
from lamina._core._undo.log import note
from lamina._core._undo.places import Items


@unwatched
def takes(container: Any, index: Any) -> bool:
    """Whether `TracedSequence` can stand in for the container under this tensor."""
    kind = type(container)
    is_plain = kind is list or (issubclass(kind, tuple) and kind.__getitem__ is tuple.__getitem__)
    return is_plain and len(container) > 0 and index.ndim == 0 and not index.is_floating_point()


class TracedSequence:
    """Takes the place of a sequence for one subscript. It needs elements of one structure."""

    @hook
    def __init__(self, items: Any) -> None:
        self._items = items

    @unwatched
    def __getitem__(self, index: Any) -> Any:
        def pick(position: Any) -> Any:
            return Merger(chooser(position), (), index.device).merge(self._items, "the element")

        element = self._stage(index, pick)
        return self._items[index] if element is NOT_STAGED else element

    @unwatched
    def __setitem__(self, index: Any, value: Any) -> None:
        def replace(position: Any) -> list[Any]:
            return [
                Merger(chooser(position == k), (), index.device).merge([old, value], "an element")
                for k, old in enumerate(self._items)
            ]

        items = self._stage(index, replace)
        note(Items(self._items))
        if items is NOT_STAGED:
            self._items[index] = value
        else:
            self._items[:] = items

    @unwatched
    def __delitem__(self, index: Any) -> None:
        def remove(position: Any) -> list[Any]:
            return [
                Merger(chooser(position <= k), (), index.device).merge(pair, "an element")
                for k, pair in enumerate(zip(self._items, self._items[1:], strict=False))
            ]

        items = self._stage(index, remove)
        note(Items(self._items))
        if items is NOT_STAGED:
            del self._items[index]
        else:
            self._items[:] = items

    def _stage(self, index: Any, work: Callable[[Any], Any]) -> Any:
        kind = type(self._items).__name__
        position = _C.ops.position(index, (len(self._items),), f"for a {kind}")
        result, reason = attempt(lambda: work(position))
        if result is NOT_STAGED:
            core.break_graph(f"a {kind} is indexed by a tensor, and {reason}")
        return result
