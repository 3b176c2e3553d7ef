"""What Python can write to. Places are read and written below any code of the user's classes."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable
from types import CellType
from typing import Any

UNBOUND: Any = object()
_ALL = slice(None)


class Place:
    """No two with different keys overlap, apart from those of a list or a deque."""

    def __init__(self, target: Any, part: Hashable, label: str) -> None:
        self.target = target
        self.part: Any = part
        self.key: Hashable = (id(target), type(self), part)
        self.label = label

    def read(self) -> Any:
        raise NotImplementedError

    def write(self, value: Any) -> None:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.label


class Variable(Place):
    """A local or nonlocal variable, by its cell."""

    def __init__(self, cell: CellType, name: str) -> None:
        super().__init__(cell, None, "the result" if name.startswith(".") else f"`{name}`")
        self.name = name

    def read(self) -> Any:
        try:
            return self.target.cell_contents
        except ValueError:
            return UNBOUND

    def write(self, value: Any) -> None:
        if value is UNBOUND:
            del self.target.cell_contents
        else:
            self.target.cell_contents = value


def _base_of(mapping: dict[Any, Any]) -> Any:
    return OrderedDict if isinstance(mapping, OrderedDict) else dict


class Entry(Place):
    """One key of a dict, which may hold an object's attributes or a module's globals."""

    def read(self) -> Any:
        return dict.get(self.target, self.part, UNBOUND)

    def write(self, value: Any) -> None:
        base = _base_of(self.target)
        if value is not UNBOUND:
            base.__setitem__(self.target, self.part, value)
        elif self.read() is not UNBOUND:
            last = next(base.__reversed__(self.target))
            if base is dict and last is self.part:
                dict.popitem(self.target)  # Unlike `del`, it leaves no gap.
            else:
                base.__delitem__(self.target, self.part)


class Order(Place):
    """That of a dict's keys. Write it after the entries."""

    def __init__(self, mapping: dict[Any, Any]) -> None:
        super().__init__(mapping, None, "the order of a dict")

    def read(self) -> Any:
        return tuple(_base_of(self.target).__iter__(self.target))

    def write(self, value: Any) -> None:
        base = _base_of(self.target)
        wanted = [key for key in value if dict.__contains__(self.target, key)]
        pairs = enumerate(zip(wanted, self.read(), strict=False))
        first = next((i for i, (key, present) in pairs if key is not present), len(wanted))
        for key in wanted[first:]:
            item = dict.get(self.target, key)
            base.__delitem__(self.target, key)
            base.__setitem__(self.target, key, item)


class Items(Place):
    """Those of a list within `span`, or all those of a deque, as a tuple."""

    def __init__(self, items: list[Any] | deque[Any], span: slice = _ALL) -> None:
        super().__init__(items, None, f"what a {type(items).__name__} holds")
        self._span = span

    def read(self) -> Any:
        if isinstance(self.target, deque):
            return tuple(deque.__iter__(self.target))
        return tuple(list.__getitem__(self.target, self._span))

    def write(self, value: Any) -> None:
        if not isinstance(self.target, deque):
            list.__setitem__(self.target, self._span, value)
        elif deque.__len__(self.target) == len(value):
            for position, item in enumerate(value):  # This leaves its iterators valid.
                deque.__setitem__(self.target, position, item)
        else:
            deque.clear(self.target)
            deque.extend(self.target, value)


class End(Place):
    """Whether one end of a list or a deque has an item. Other threads may add theirs meanwhile."""

    def __init__(self, items: Any, item: object, is_left: bool, will_be_there: bool) -> None:
        super().__init__(items, None, f"an end of a {type(items).__name__}")
        self._item, self._is_left, self._is_there = item, is_left, will_be_there

    def read(self) -> Any:
        return self._is_there

    def write(self, value: Any) -> None:
        self._is_there = value
        base: Any = deque if isinstance(self.target, deque) else list
        if value and self._is_left:
            base.insert(self.target, 0, self._item)
        elif value:
            base.append(self.target, self._item)
        else:
            positions = range(base.__len__(self.target))
            for position in positions if self._is_left else reversed(positions):
                if base.__getitem__(self.target, position) is self._item:
                    base.__delitem__(self.target, position)
                    break


class Member(Place):
    """Whether a set has an item."""

    def read(self) -> Any:
        return set.__contains__(self.target, self.part)

    def write(self, value: Any) -> None:
        (set.add if value else set.discard)(self.target, self.part)


class Slot(Place):
    """An attribute that `__slots__` has declared, by its descriptor."""

    def read(self) -> Any:
        try:
            return self.part.__get__(self.target)
        except AttributeError:
            return UNBOUND

    def write(self, value: Any) -> None:
        if value is not UNBOUND:
            self.part.__set__(self.target, value)
        elif self.read() is not UNBOUND:
            self.part.__delete__(self.target)


class ClassAttribute(Place):
    """One that the class itself defines."""

    def read(self) -> Any:
        return vars(self.target).get(self.part, UNBOUND)

    def write(self, value: Any) -> None:
        if value is not UNBOUND:
            type.__setattr__(self.target, self.part, value)
        elif self.read() is not UNBOUND:
            type.__delattr__(self.target, self.part)


def restore(writes: Iterable[tuple[Place, Any]]) -> None:
    """Takes places in the order in which they were first written, so that keys keep theirs."""
    changed = [(place, value) for place, value in writes if place.read() is not value]
    for place, value in reversed(changed):
        if value is UNBOUND:
            place.write(value)
    for place, value in sorted(changed, key=lambda write: isinstance(write[0], Order)):
        if value is not UNBOUND:
            place.write(value)
