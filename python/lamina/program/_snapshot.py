"""The Python state that a model can reach, recorded so that changes to it can be found."""

import collections
import contextlib
import functools
import itertools
import pickle
import random
import sys
import threading
import types
from collections.abc import Iterator
from dataclasses import dataclass
from io import IOBase
from typing import Any

import numpy as np

from lamina._core import _types
from lamina._core._files import is_internal_file
from lamina._core._symbolic import is_symbolic

MISSING: Any = object()
CACHED_FUNCTION = type(functools.cache(abs))

_PLAIN = (bool, int, float, complex, str, bytes, type(None), _types.device)
_COLLECTIONS = (list, dict, set, collections.deque)
_RANDOM_STREAMS = (random.Random, np.random.RandomState, np.random.Generator)

type _Namespace = dict[str, Any] | type


@dataclass(eq=False)
class Place:
    """A variable, an attribute or an item, with what it held."""

    owner: Any  # A dict or a list; or else a cell, a class or an object with slots.
    key: Any
    name: str

    def __post_init__(self) -> None:
        self.value = self.read()
        self.contents = _contents(self.value)

    @property
    def identity(self) -> tuple[int, Any]:
        """Equal for the same place in two snapshots."""
        return id(self.owner), self.key

    def read(self) -> Any:
        if isinstance(self.owner, dict):
            return dict.get(self.owner, self.key, MISSING)
        if isinstance(self.owner, list):
            return self.owner[self.key] if self.key < len(self.owner) else MISSING
        if isinstance(self.owner, type):
            return vars(self.owner).get(self.key, MISSING)
        try:
            return object.__getattribute__(self.owner, self.key)
        except (AttributeError, ValueError):  # An empty slot or cell.
            return MISSING

    def write(self, value: Any) -> None:
        owner, key = self.owner, self.key
        if value is self.read():
            return
        if isinstance(owner, dict):
            # Not through a subclass's own methods, but an OrderedDict must know of its keys.
            kind = collections.OrderedDict if isinstance(owner, collections.OrderedDict) else dict
            kind.pop(owner, key) if value is MISSING else kind.__setitem__(owner, key, value)
        elif isinstance(owner, list):
            owner[key : key + 1] = [value]
        else:
            base: Any = type if isinstance(owner, type) else object
            base.__delattr__(owner, key) if value is MISSING else base.__setattr__(
                owner, key, value
            )

    def has_changed(self) -> bool:
        now = self.read()
        if now is not self.value and not _are_equal(now, self.value):
            return True
        return self.contents is not None and not _are_equal(_contents(self.value), self.contents)


def _are_equal(a: Any, b: Any) -> bool:
    """Tensors and other objects are equal only to themselves."""
    if a is b or type(a) is not type(b) or is_symbolic(a):
        return a is b
    if isinstance(a, dict):
        return _are_equal(list(a.items()), list(b.items()))
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(_are_equal, a, b))
    return isinstance(a, _PLAIN) and a == b


def _contents(value: Any) -> Any:
    """What can change inside a value, other than its places; or None."""
    if isinstance(value, tuple):
        return tuple(map(_contents, value))
    if isinstance(value, list):
        return len(value)
    if isinstance(value, _COLLECTIONS):
        return list(value)
    if isinstance(value, np.ndarray | bytearray):
        return hash(np.asarray(value).tobytes())
    if isinstance(value, _RANDOM_STREAMS):
        return None if isinstance(value, random.SystemRandom) else pickle.dumps(value)
    if isinstance(value, types.GeneratorType):
        frame = value.gi_frame
        return frame and (frame.f_lasti, dict(frame.f_locals))
    if isinstance(value, itertools.count):
        return repr(value)
    if (
        isinstance(value, Iterator)
        and _is_standard(type(value).__module__)
        and not isinstance(value, IOBase)
    ):
        # One that cannot tell where it is counts as having moved.
        return getattr(value, "__length_hint__", object)()
    owner = _owner_of_method(value)
    return _contents(owner) if isinstance(owner, (*_COLLECTIONS, *_RANDOM_STREAMS)) else None


def _owner_of_method(value: Any) -> Any:
    with contextlib.suppress(AttributeError):
        return object.__getattribute__(value, "__self__")
    return None


def _is_standard(module: object) -> bool:
    """Whether the module of this name is Python's own, or NumPy's."""
    package = str(module).partition(".")[0]
    return package in sys.stdlib_module_names or package == "numpy"


def _keys(namespace: _Namespace) -> list[str]:
    return list(vars(namespace) if isinstance(namespace, type) else namespace)


def _names_in(code: types.CodeType) -> frozenset[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return frozenset(code.co_names).union(*inner)


class Snapshot:
    """Follows attributes, items, closures, and the globals that functions name."""

    def __init__(self, root: object, name: str) -> None:
        self._places: dict[tuple[int, Any], Place] = {}
        self._namespaces: list[tuple[_Namespace, str]] = []  # These may gain attributes.
        self._collections: list[tuple[Any, Any]] = []
        self._seen: dict[object, object] = {}
        self._pending = collections.deque([(root, name, frozenset[str]())])
        while self._pending:
            self._visit(*self._pending.popleft())

    def places(self) -> list[Place]:
        return list(self._places.values())

    def changes(self) -> list[Place]:
        """The places that no longer hold what they did."""
        for namespace, name in self._namespaces:
            for key in _keys(namespace):
                if (id(namespace), key) not in self._places:
                    place = self._places[id(namespace), key] = Place(
                        namespace, key, f"{name}.{key}"
                    )
                    place.value, place.contents = MISSING, None
        return [place for place in self._places.values() if place.has_changed()]

    def restore(self) -> None:
        """Undoes the changes, apart from those to arrays, iterators and random streams."""
        for collection, items in self._collections:
            now = list(collection.items() if isinstance(collection, dict) else collection)
            if not _are_equal(now, items):
                collection.clear()
                is_sequence = isinstance(collection, list | collections.deque)
                (collection.extend if is_sequence else collection.update)(
                    dict(items) if isinstance(collection, dict) else items
                )
        for place in self.changes():
            place.write(place.value)

    def _add(self, owner: Any, key: Any, name: str, names: frozenset[str] = frozenset()) -> None:
        if (id(owner), key) not in self._places:
            self._places[id(owner), key] = Place(owner, key, name)
        self._pending.append((self._places[id(owner), key].value, name, names))

    def _visit(self, value: Any, name: str, names: frozenset[str]) -> None:
        """`names` are those that the function which has led here uses."""
        identity = (id(value), names) if isinstance(value, types.ModuleType) else id(value)
        if value is MISSING or isinstance(value, _PLAIN) or identity in self._seen:
            return
        self._seen[identity] = value
        if isinstance(value, types.ModuleType):
            self._visit_module(vars(value), name, names)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            self._visit_class(value)
        else:
            self._visit_items(value, name)
            self._visit_attributes(value, name)

    def _visit_module(self, members: dict[str, Any], name: str, names: frozenset[str]) -> None:
        for key in sorted(names & members.keys()):
            # Of the state of Python's own modules, only the random streams are a model's.
            if (
                not _is_standard(members.get("__name__"))
                or isinstance(members[key], types.ModuleType)
                or isinstance(_owner_of_method(members[key]), _RANDOM_STREAMS)
            ):
                self._add(members, key, f"{name}.{key}", names)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        for cell, name in zip(function.__closure__ or (), code.co_freevars, strict=True):
            self._add(cell, "cell_contents", name)
        if is_internal_file(code.co_filename) or _is_standard(function.__globals__.get("__name__")):
            return
        names = _names_in(code)
        for name in sorted(names):
            self._add(function.__globals__, name, name, names)
        for defaults in ("__defaults__", "__kwdefaults__"):
            self._add(function, defaults, f"{function.__name__}.{defaults}")
        self._add_namespace(vars(function), function.__name__)

    def _visit_class(self, kind: type) -> None:
        for base in kind.__mro__:
            file = getattr(sys.modules.get(base.__module__), "__file__", None) or ""
            if _is_standard(base.__module__) or is_internal_file(file):
                continue
            self._add_namespace(base, base.__name__)

    def _visit_items(self, value: Any, name: str) -> None:
        if isinstance(value, _COLLECTIONS):
            items = value.items() if isinstance(value, dict) else value
            self._collections.append((value, list(items)))
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                self._add(value, key, _name_of_item(name, key))
        elif isinstance(value, tuple | set | frozenset | collections.deque):
            self._pending.extend((item, f"{name}[...]", frozenset()) for item in value)

    def _visit_attributes(self, value: Any, name: str) -> None:
        kind = type(value)
        if isinstance(value, threading.local):
            self._add_namespace(vars(value), name)
        if (wrapped := _WRAPPED.get(kind)) is not None:
            self._pending.extend((getattr(value, key), name, frozenset()) for key in wrapped)
        elif not _is_standard(kind.__module__) or kind is types.SimpleNamespace:
            self._pending.append((kind, name, frozenset()))
            with contextlib.suppress(AttributeError):
                self._add_namespace(object.__getattribute__(value, "__dict__"), name)
            for base in kind.__mro__:
                for key, member in vars(base).items() if "__slots__" in vars(base) else ():
                    if isinstance(member, types.MemberDescriptorType):
                        self._add(value, key, f"{name}.{key}")

    def _add_namespace(self, namespace: _Namespace, name: str) -> None:
        self._namespaces.append((namespace, name))
        for key in _keys(namespace):
            self._add(namespace, key, f"{name}.{key}")


# What Python's own wrappers of functions lead to.
_WRAPPED: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    CACHED_FUNCTION: ("__wrapped__",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def _name_of_item(container: str, key: Any) -> str:
    """A module's children, parameters and buffers are known as its attributes."""
    owner, _, last = container.rpartition(".")
    if last in ("_modules", "_parameters", "_buffers"):
        return f"{owner}.{key}"
    return f"{container}[{key!r}]" if type(key) in (int, str) else f"{container}[...]"
