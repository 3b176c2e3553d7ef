"""Joins the values that the arms of a statement leave into one value of the same structure."""

import copy
import dataclasses
import operator
from collections import OrderedDict
from collections.abc import Callable, Container, Sequence
from typing import Any, NoReturn

from lamina import _C, _core
from lamina._C import staging as core
from lamina._core import _types
from lamina._core._marks import hook
from lamina._core._parameter import Parameter
from lamina._core._tensor import Tensor
from lamina._core._undo.log import thread
from lamina._core._undo.places import UNBOUND

# What a variable holds on a path on which it is never read. It merges with anything.
UNDEFINED: Any = object()

_PLAIN = (bool, bytes, complex, float, int, str, range, slice)


class Truth:
    """A condition, of which only the truth matters: a bool, or a pending tensor."""

    __slots__ = ("value",)

    @hook
    def __init__(self, value: Any) -> None:
        self.value = core.truth(value) if core.is_pending(value) else bool(value)

    def as_tensor(self, device: Any) -> Any:
        if isinstance(self.value, bool):
            return _core.full((), self.value, dtype=_types.bool_, device=device)
        return self.value.to(device)


@hook
def refuse(reason: str) -> NoReturn:
    """Abandons the speculative trace."""
    core.break_graph(reason)
    raise AssertionError("no speculative trace is running")


def is_tensor(value: object) -> bool:
    """Not for a subclass, which would be lost in a merge."""
    return type(value) is Tensor or type(value) is Parameter


class Merger:
    """Walks values in step, and calls `combine` where they hold different tensors.

    A list, dict or dataclass is rebuilt, so only one whose id is in `private` can be merged: of any
    other, someone could tell the copy from the original.
    """

    def __init__(
        self, combine: Callable[[Sequence[Any]], Any], private: Container[int], device: Any
    ) -> None:
        self._combine = combine
        self._private = private
        self._device = device
        self._partners: dict[int, tuple[int, ...]] = {}
        self._merged: dict[tuple[int, ...], Any] = {}
        self._subject: object = None
        self.made: list[Any] = []

    def merge(self, values: Sequence[Any], subject: object) -> Any:
        """`subject` names the values in messages."""
        self._subject = subject
        return self._merge(values)

    def _merge(self, values: Sequence[Any]) -> Any:
        defined = [value for value in values if value is not UNDEFINED]
        first = defined[0] if defined else UNDEFINED
        if all(value is first for value in values):
            self._pair(values)
            return first
        if all(map(is_tensor, defined)):
            return self._tensor(values, defined)
        if any(type(value) is not type(first) for value in defined):
            self._differ(defined)
        if isinstance(first, Truth):
            if all(truth.value is first.value for truth in defined):
                return first
            merged = Truth(False)
            merged.value = self._combine([truth.as_tensor(self._device) for truth in defined])
            return merged
        if isinstance(first, tuple) and not hasattr(first, "__dict__"):
            items = self._items(values)
            return (
                first if all(map(operator.is_, items, first)) else tuple.__new__(type(first), items)
            )
        if type(first) in (list, dict, OrderedDict) or dataclasses.is_dataclass(first):
            return self._rebuilt(values, defined)
        return self._equal(defined, _key)

    def _tensor(self, values: Sequence[Any], defined: Sequence[Any]) -> Any:
        # Compared, since a program's dynamic sizes must be neither hashed nor formatted.
        first, *others = ((it.dtype, it.shape, it.device, it.requires_grad) for it in defined)
        if any(other != first for other in others):
            self._differ(defined)
        return self._combine(values)

    def _items(self, sequences: Sequence[Any]) -> list[Any]:
        lengths = {len(items) for items in sequences if items is not UNDEFINED}
        if len(lengths) > 1:
            refuse(f"the length of {self._subject} depends on the path; use a tensor of fixed size")
        length = lengths.pop()
        rows = [[UNDEFINED] * length if items is UNDEFINED else items for items in sequences]
        return [self._merge(column) for column in zip(*rows, strict=True)]

    def _rebuilt(self, values: Sequence[Any], defined: Sequence[Any]) -> Any:
        first = defined[0]
        is_mixed = isinstance(first, dict) and dataclasses.is_dataclass(first)
        is_record = dataclasses.is_dataclass(first)
        if is_mixed or (is_record and not hasattr(first, "__dict__")):
            self._differ(defined)
        if not all(id(value) in self._private for value in defined):
            refuse(
                f"which {type(first).__name__} {self._subject} is depends on the path; "
                "copy it, or assign to its elements"
            )
        key = self._pair(values)
        if key not in self._merged:
            result = self._merged[key] = copy.copy(first)
            self.made.append(result)
            parts = [vars(each) if is_record and each is not UNDEFINED else each for each in values]
            self._fill(vars(result) if is_record else result, parts)
        return self._merged[key]

    def _fill(self, container: Any, values: Sequence[Any]) -> None:
        if isinstance(container, list):
            container[:] = self._items(values)
            return
        keys = [[_key(key) for key in each] for each in values if each is not UNDEFINED]
        if any(each != keys[0] for each in keys):
            refuse(f"the keys of {self._subject} depend on the path; assign them all beforehand")
        rows = [each if each is UNDEFINED else list(each.values()) for each in values]
        container.update(zip(list(container), self._items(rows), strict=True))

    def _pair(self, values: Sequence[Any]) -> tuple[int, ...]:
        """Two names must share a container on every path or on none."""
        key = tuple(map(id, values))
        for value in values:
            if id(value) in self._private and self._partners.setdefault(id(value), key) != key:
                refuse(f"whether {self._subject} is shared with another name depends on the path")
        return key

    def _equal(self, values: Sequence[Any], key: Callable[[Any], Any]) -> Any:
        if any(key(value) != key(values[0]) for value in values):
            self._differ(values)
        return values[0]

    def _differ(self, values: Sequence[Any]) -> NoReturn:
        seen = list(dict.fromkeys(map(_describe, values)))
        first, second = seen[0], seen[1] if len(seen) > 1 else "another"
        if all(type(value) in (bool, int, float) for value in values):
            advice = "make it a tensor"
        elif any(value is UNBOUND for value in values):
            advice = "assign it before the statement"
        else:
            advice = "only tensors of one dtype, shape and device can differ"
        refuse(f"{self._subject} is {first} on one path and {second} on another; {advice}")


def keep_fresh(objects: Sequence[Any]) -> None:
    """What an arm has made, so has the arm around it."""
    if thread.undo_log is not None:
        thread.undo_log.fresh.update((id(value), value) for value in objects)


def _key(value: Any) -> Any:
    """Equal for values that no program can tell apart, other than by `is`."""
    if type(value) is tuple:
        return tuple(map(_key, value))
    is_plain = type(value) in _PLAIN or type(value) is _core.device
    return (type(value), repr(value)) if is_plain else id(value)


def _describe(value: Any) -> str:
    if isinstance(value, _C.TensorBase):
        dtype = str(value.dtype).removeprefix("lamina.")
        needs = " that requires grad" if value.requires_grad else ""
        return f"a {dtype}{list(value.shape)} on {value.device}{needs}"
    if value is UNBOUND:
        return "unassigned"
    return repr(value) if value is None or type(value) in _PLAIN else f"a {type(value).__name__}"
