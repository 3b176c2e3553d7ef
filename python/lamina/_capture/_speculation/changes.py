"""Logs the place that a native method is about to change, or refuses the change.

An arm is undone while the program goes on, so it must leave every running iterator as it was. What
follows a failed op would have happened had the op passed, so there no iterator can be in the way.
"""

import _thread
import contextlib
import gc
import sys
import threading
import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina import _C
from lamina._C import monitor
from lamina._C import staging as core
from lamina._capture._speculation.effects import Call, lookup
from lamina._core._undo.log import note, thread
from lamina._core._undo.places import (
    UNBOUND,
    ClassAttribute,
    End,
    Entry,
    Items,
    Member,
    Order,
    Place,
    Slot,
)

_MOST_INSPECTED = 64
# Python and lamina refer to these weakly for purposes of their own.
_LONG_LIVED = (type, _C.TensorBase)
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
    elif isinstance(target, dict):
        _before_dict_change(target, name, arguments, call.keywords)
    elif isinstance(target, set) and name in ("add", "discard", "remove") and arguments:
        _before_set_change(target, arguments[0], name == "add")
    elif isinstance(target, set) and name == "clear":
        for item in list(set.__iter__(target)):
            _before_set_change(target, item, False)
    elif isinstance(target, set) and name in _FILLS[1:] and all(map(_is_plain, arguments)):
        for item in (item for each in arguments for item in each):
            _before_set_change(target, item, True)
    else:
        _refuse(target)


def before_array_write(array: np.ndarray[Any, Any]) -> None:
    owner = array if array.base is None else array.base
    if type(owner) is not np.ndarray or not owner.flags.owndata or not monitor.is_fresh(owner):
        core.before_irreversible("writes to a NumPy array")


def _refuse(target: object) -> None:
    core.before_irreversible(f"changes a {type(target).__name__}")


def _may_have_iterators(container: object) -> bool:
    return thread.undo_log is not None and id(container) not in thread.undo_log.private


def _has_other_threads() -> bool:
    """In an arm: whether any could see what it writes. `fullgraph=True` accepts that."""
    return thread.undo_log is not None and threading.active_count() > 1 and not core.is_fullgraph()


def before_replacing(old: object, new: object = None) -> None:
    """Before a write to something that others may see. The log will keep `old` alive."""
    held = gc.get_referents(old) if type(old) in (dict, list, tuple) else ()
    for each in (old, *held[:_MOST_INSPECTED]):
        is_watched = weakref.getweakrefcount(each) and not isinstance(each, _LONG_LIVED)
        if is_watched or lookup(type(each), "__del__") is not None:
            core.before_irreversible(f"drops a {type(each).__name__}, whose end can be seen")
    if new is not None and not isinstance(new, _C.TensorBase | tuple) and _has_other_threads():
        core.before_irreversible("writes a value that another thread could see")


def _before_sequence_change(items: Any, name: str, arguments: list[Any]) -> None:
    base: Any = deque if isinstance(items, deque) else list
    length = base.__len__(items)
    position = arguments[0] if arguments else 0 if name == "popleft" else -1
    is_position = type(position) is int and -length <= position < length
    is_assignment = name == "__setitem__" and is_position
    if not is_assignment and _may_have_iterators(items) and (base is deque or _has_other_threads()):
        _refuse(items)
    is_extension = name in ("__iadd__", "extend") and type(position) in (list, tuple)
    added = list(arguments[0]) if is_extension else arguments if name.startswith("append") else None
    if added is not None and length + len(added) <= (getattr(items, "maxlen", None) or sys.maxsize):
        for item in added:
            note(End(items, item, name == "appendleft", will_be_there=True))
    elif name in ("pop", "popleft") and is_position and position in (0, -1):
        before_replacing(item := base.__getitem__(items, position))
        note(End(items, item, position == 0, will_be_there=False))
    elif is_assignment:
        before_replacing(base.__getitem__(items, position))
        note(Items(items, slice(position % length, position % length + 1)))
    else:
        before_replacing(tuple(base.__iter__(items)))
        note(Items(items))


def _before_dict_change(
    mapping: dict[Any, Any], name: str, arguments: list[Any], keywords: dict[str, Any]
) -> None:
    label = f"an entry of a {type(mapping).__name__}"
    before: Callable[[Entry], None]
    if name in ("__missing__", "__setitem__", "setdefault"):
        before_replacing(None, *arguments[1:2])
        keys, before = arguments[:1], before_entry_write
    elif name in ("__delitem__", "pop"):
        keys, before = arguments[:1], before_entry_removal
    elif name in _FILLS and all(type(each) in (dict, OrderedDict) for each in arguments):
        keys, before = [key for each in (*arguments, keywords) for key in each], before_entry_write
    elif name == "_count_elements" and _is_plain(arguments[0]):
        keys, before = list(arguments[0]), before_entry_write
    elif name in ("clear", "move_to_end", "popitem") and thread.undo_log is None:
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


def before_entry_write(place: Entry, value: object = None) -> None:
    mapping = place.target
    before_replacing(place.read(), value)
    # Taking a key out again would end an iterator of these, or make it skip an entry.
    is_fragile = isinstance(mapping, OrderedDict) or monitor.has_gaps(mapping)
    if is_fragile and place.read() is UNBOUND and _may_have_iterators(mapping):
        core.before_irreversible(f"adds {place}")
    note(place)


def before_entry_removal(place: Entry) -> None:
    if place.read() is UNBOUND:
        return
    before_replacing(place.read())
    if thread.undo_log is None:
        note(Order(place.target))
    elif thread.undo_log.before.get(place.key, (place, None))[1] is not UNBOUND:
        core.before_irreversible(f"removes {place}")
    note(place)


def _is_plain(items: object) -> bool:
    return type(items) in (frozenset, list, range, set, str, tuple)


def _before_set_change(items: set[Any], item: Any, adds: bool) -> None:
    with contextlib.suppress(TypeError):
        place = Member(items, item, "an item of a set")
        if place.read() == adds:
            return
        if thread.undo_log is not None:
            _refuse(items)  # Its order depends on all that it has ever held.
        hash(item)
        note(place)


def before_attribute_change(owner: Any, name: str, descriptor: Any, *value: object) -> None:
    """For the plain setter of `object` or `type`, or without a value the deleter."""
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
        before_entry_write(place, *value) if value else before_entry_removal(place)
    else:
        before_replacing(place.read(), *value)
        note(place)


def _attributes_of(owner: object) -> dict[str, Any] | None:
    if issubclass(type(owner), _thread._local):
        return _thread._local.__getattribute__(owner, "__dict__")  # type: ignore[arg-type,no-any-return]
    return monitor.attributes_of(owner)
