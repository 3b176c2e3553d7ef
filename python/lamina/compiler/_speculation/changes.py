"""Logs the place that a native method is about to change, or refuses the change.

An arm is undone while the program goes on, so it must leave every running iterator as it was. What
follows a failed op would have happened had the op passed, so there no iterator can be in the way.
"""

import _thread
import collections
import contextlib
import types
from collections import OrderedDict, deque
from typing import Any

import numpy as np

from lamina._C import monitor
from lamina._C import staging as core
from lamina.compiler._speculation.effects import Call
from lamina.compiler._speculation.log import note, thread
from lamina.compiler._speculation.places import (
    UNBOUND,
    ClassAttribute,
    Entry,
    Items,
    Member,
    Order,
    Place,
    Slot,
)

_AT_THE_END = ("append", "extend", "__iadd__")
_FILLS = ("__init__", "__ior__", "update")


def before_change(call: Call) -> None:
    """For a method of a container or an array that has `Effect.CHANGES`."""
    target, *arguments = call.arguments
    name = call.function.__name__
    if isinstance(target, np.ndarray):
        before_array_write(target)
    elif monitor.is_fresh(target):
        pass
    elif isinstance(target, list | deque):
        _before_sequence_change(target, name, arguments)
    elif isinstance(target, dict) and call.function is not collections._count_elements:  # type: ignore[attr-defined]
        _before_dict_change(target, name, arguments, call.keywords)
    elif isinstance(target, set) and name in ("add", "discard", "remove") and arguments:
        _before_set_change(target, name, arguments[0])
    else:
        _refuse(target)


def before_array_write(array: np.ndarray[Any, Any]) -> None:
    if array.base is not None or not monitor.is_fresh(array):
        core.before_irreversible("writes to a NumPy array")


def _refuse(target: object) -> None:
    core.before_irreversible(f"changes a {type(target).__name__}")


def _may_have_iterators(container: object) -> bool:
    return thread.journal is not None and id(container) not in thread.journal.private


def _before_sequence_change(items: Any, name: str, arguments: list[Any]) -> None:
    if isinstance(items, deque):
        if name != "__setitem__" and _may_have_iterators(items):
            _refuse(items)
        note(Items(items))
        return
    length, start = list.__len__(items), 0
    position = arguments[0] if arguments else -1
    if name in _AT_THE_END:
        start = length
    elif name in ("__delitem__", "__setitem__", "insert", "pop") and type(position) is int:
        start = min(max(position + length if position < 0 else position, 0), length)
    note(Items(items, start))


def _before_dict_change(
    mapping: dict[Any, Any], name: str, arguments: list[Any], keywords: dict[str, Any]
) -> None:
    label = f"an entry of a {type(mapping).__name__}"
    if name in ("__missing__", "__setitem__", "setdefault"):
        keys, before = arguments[:1], before_entry_write
    elif name in ("__delitem__", "pop"):
        keys, before = arguments[:1], before_entry_removal
    elif name in _FILLS and all(type(each) in (dict, OrderedDict) for each in arguments):
        keys, before = [key for each in (*arguments, keywords) for key in each], before_entry_write
    elif name in ("clear", "move_to_end", "popitem") and thread.journal is None:
        order = Order(mapping)
        note(order)
        keys, before = list(order.read()), before_entry_write
        keys = keys if name == "clear" else keys[:1] + keys[-1:]
    else:
        _refuse(mapping)
        return
    for key in keys:
        with contextlib.suppress(TypeError):  # The method itself will say that it has no hash.
            hash(key)
            before(Entry(mapping, key, label))


def before_entry_write(place: Entry) -> None:
    mapping = place.target
    # Taking a key out again would end an iterator of these, or make it skip an entry.
    is_fragile = isinstance(mapping, OrderedDict) or monitor.has_gaps(mapping)
    if is_fragile and place.read() is UNBOUND and _may_have_iterators(mapping):
        core.before_irreversible(f"adds {place}")
    note(place)


def before_entry_removal(place: Entry) -> None:
    if place.read() is UNBOUND:
        return
    if thread.journal is None:
        note(Order(place.target))
    elif thread.journal.before.get(place.key, (place, None))[1] is not UNBOUND:
        core.before_irreversible(f"removes {place}")
    note(place)


def _before_set_change(items: set[Any], name: str, item: Any) -> None:
    with contextlib.suppress(TypeError):
        place = Member(items, item, "an item of a set")
        if place.read() == (name == "add"):
            return
        if thread.journal is not None:
            _refuse(items)  # Its order depends on all that it has ever held.
        hash(item)
        note(place)


def before_attribute_change(owner: Any, name: str, descriptor: Any, is_removal: bool) -> None:
    """For the plain setter of `object` or `type`. `descriptor` is a slot's, or None."""
    label = f"`{name}` of a {type(owner).__name__}"
    place: Place
    if type(descriptor) is types.MemberDescriptorType:
        place = Slot(owner, descriptor, label)
    elif issubclass(type(owner), type):
        place = ClassAttribute(owner, name, f"`{name}` of the class {owner.__name__}")
    elif (attributes := _attributes_of(owner)) is not None:
        place = Entry(attributes, name, label)
    else:
        return  # The setter will raise.
    if monitor.is_fresh(place.target):
        return
    if isinstance(place, Entry):
        (before_entry_removal if is_removal else before_entry_write)(place)
    else:
        note(place)


def _attributes_of(owner: object) -> dict[str, Any] | None:
    if issubclass(type(owner), _thread._local):
        return _thread._local.__getattribute__(owner, "__dict__")  # type: ignore[arg-type,no-any-return]
    return monitor.attributes_of(owner)
