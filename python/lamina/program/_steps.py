"""Tells the tracer what a call has returned, and what it has done to its container arguments.

The function gets real lists and dicts, so their type and identity are what it expects. Afterwards
each is compared with what it held before, and each replaced item becomes a `setitem`.
"""

from typing import Any

from lamina import _C
from lamina._core._marks import unwatched
from lamina._core._symbolic import concrete
from lamina._core._tensor import Tensor

_MOST_DEPTH = 32


def _entries(value: Any) -> dict[Any, Any]:
    return dict(value.items() if isinstance(value, dict) else enumerate(value))


class Steps:
    """Each method returns the tracer's number for a value."""

    def __init__(self, tracer: _C.program.Tracer) -> None:
        self._tracer = tracer
        # By `id`: each container among the arguments, with its entries before the call.
        self._before: dict[int, tuple[Any, dict[Any, Any]]] = {}
        self._updated: dict[int, int] = {}

    @unwatched
    def argument(self, name: str, value: Any) -> int:
        """Declares the next argument, before the call."""
        self._remember(value)
        return self._tracer.argument(name, value)

    def _remember(self, value: Any) -> None:
        if not isinstance(value, Tensor):
            self._before[id(value)] = value, _entries(value)
            for item in _entries(value).values():
                self._remember(item)

    @unwatched
    def has_changed(self, value: Any) -> bool:
        """Whether the call has changed this part of an argument, at any depth."""
        if id(value) not in self._before:
            return False
        before, now = self._before[id(value)][1], _entries(value)
        return list(before) != list(now) or any(
            now[key] is not item or self.has_changed(item) for key, item in before.items()
        )

    @unwatched
    def update(self, container: Any, step: int) -> int:
        """What a changed container, which was `step` before the call, has become."""
        before, now = self._before[id(container)][1], _entries(container)
        keys = list(now)[: len(before)] if isinstance(container, dict) else list(now)
        if isinstance(container, tuple) or keys != list(before):
            return self.value(container)
        for key, item in now.items():
            if key not in before or item is not before[key]:
                step = self._tracer.set_item(step, key, self.value(item))
            elif self.has_changed(item):
                inner = self.update(item, self._tracer.get_item(step, key))
                step = self._tracer.set_item(step, key, inner)
        self._updated[id(container)] = step
        return step

    @unwatched
    def value(self, value: Any, depth: int = 0) -> int:
        """Any value, after the call."""
        if depth > _MOST_DEPTH:
            raise ValueError(f"the containers of a result may nest {_MOST_DEPTH} deep")
        if id(value) in self._updated:
            return self._updated[id(value)]
        if isinstance(value, Tensor):
            return self._tracer.output(value)
        if not isinstance(value, list | tuple | dict):
            return self._tracer.constant(concrete(value))
        steps = {key: self.value(item, depth + 1) for key, item in _entries(value).items()}
        if isinstance(value, dict):
            return self._tracer.build(steps)
        return self._tracer.build((list if isinstance(value, list) else tuple)(steps.values()))
