"""What native code does. Whatever is not listed here may do anything.

The table holds the functions themselves, so no other function can come to share an entry. Python
code needs none, since its instructions are watched.
"""

import _abc  # type: ignore[import-not-found]
import _thread
import cmath
import collections
import contextlib
import enum
import functools
import importlib
import itertools
import math
import operator
import re
import struct
import sys
import types
import typing
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lamina import _C
from lamina._C import monitor
from lamina._core import _marks


class Effect(enum.Flag):
    """What a call does, besides computing its result from its arguments and recording ops."""

    NONE = 0
    CONSUMES = enum.auto()  # It steps the iterators that it is given.
    CALLS = enum.auto()  # It calls the functions that it is given.
    KEEPS_FUNCTION = enum.auto()  # Its result calls that, and is judged when it is stepped.
    INDEXES = enum.auto()  # It subscripts its arguments, which may fill in a `defaultdict`.
    CHANGES = enum.auto()  # Its first argument, in a way that `changes` can log.
    WRITES_OUT = enum.auto()  # NumPy: to `out`, which may come by position.
    SEES_IDENTITY = enum.auto()  # Or the class, or attributes, of a tensor that it is given.
    REFLECTS = enum.auto()  # It reads attributes or addresses that no instruction names.
    NOT_UNDOABLE = enum.auto()  # It changes only what replay's guards can see.
    NOT_REPEATABLE = enum.auto()  # It reads what they cannot see.


class Call(NamedTuple):
    """With a method's receiver as the first argument."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


_functions: dict[int, tuple[object, Effect]] = {}  # By id, with what keeps that in use.
_instances: dict[type, Effect] = {}  # For calls of any instance.
# For `WRITES_OUT`: how many leading arguments it only reads. A ufunc says so itself.
_array_inputs: dict[int, int] = {}

_METHOD_TYPES = (
    types.BuiltinFunctionType,
    types.ClassMethodDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)
_ONLY_READS = Effect.SEES_IDENTITY | Effect.REFLECTS | Effect.NOT_REPEATABLE


def _add(effect: Effect, functions: Iterable[Any]) -> None:
    for function in functions:
        _functions[id(function)] = function, effect


def _named(owner: object, names: str) -> list[Any]:
    """A class's own members, and not what binding makes of them."""
    if isinstance(owner, type):
        return [_unwrapped(vars(owner)[name]) for name in names.split()]
    return [getattr(owner, name) for name in names.split()]


def _unwrapped(member: Any) -> Any:
    return getattr(member, "__func__", member)


def _methods_of(*owners: object) -> Iterator[Any]:
    members = (_unwrapped(member) for owner in owners for member in vars(owner).values())
    return (member for member in members if isinstance(member, _METHOD_TYPES))


def _add_array_functions(inputs: int, functions: Iterable[Any]) -> None:
    for function in functions:
        _add(Effect.WRITES_OUT | Effect.CONSUMES, [function])
        _array_inputs[id(function)] = inputs


# Iterators that read a container, and those that draw from other iterators and call functions.
_MAPPINGS: list[Any] = [{}, OrderedDict()]
_VIEWS = [view for each in _MAPPINGS for view in (each.keys(), each.values(), each.items())]
_REVERSIBLE: list[Any] = [[], (), "", "ā", b"", range(0), range(2**64), deque(), *_VIEWS]
PASSIVE_ITERATORS = frozenset([
    *(type(iter(each)) for each in (*_REVERSIBLE, {0}, np.zeros(1))),
    *(type(reversed(each)) for each in _REVERSIBLE),
    types.GeneratorType, itertools.count, itertools.repeat, itertools.product,
    itertools.permutations, itertools.combinations, itertools.combinations_with_replacement,
])  # fmt: skip
ADAPTERS = frozenset([
    enumerate, filter, map, zip, type(iter(int, 0)), itertools.accumulate, itertools.batched,
    itertools.chain, itertools.compress, itertools.cycle, itertools.dropwhile,
    itertools.filterfalse, itertools.islice, itertools.pairwise, itertools.starmap,
    itertools.takewhile, itertools.zip_longest,
])  # fmt: skip
CACHED_FUNCTION = type(functools.cache(len))


def _add_python() -> None:
    hashes, reflects = (
        Effect.CONSUMES | Effect.SEES_IDENTITY,
        Effect.REFLECTS | Effect.SEES_IDENTITY,
    )
    immutable = (bool, bytes, complex, float, int, range, slice, str, tuple, re.Match)
    _add(Effect.NONE, [*_methods_of(math, cmath, *immutable), *immutable])
    _add(Effect.CALLS, _methods_of(re.Pattern))
    _add(Effect.CONSUMES, _named(math, "dist fsum prod sumprod"))
    _add(
        Effect.CONSUMES,
        [bytes, tuple, tuple.__new__, bytes.join, str.join, *_named(int, "from_bytes")],
    )
    _add(hashes, [*_methods_of(frozenset, *map(type, _VIEWS)), tuple.count, tuple.index])
    _add(Effect.REFLECTS | Effect.INDEXES, [str.format, str.format_map])

    _add(Effect.NONE, [abs, ascii, bin, callable, chr, divmod, format, hex, issubclass, iter, len])
    _add(Effect.NONE, _named(struct.Struct, "pack unpack"))
    _add(Effect.NONE, [oct, ord, pow, repr, round, sys.intern, _abc._abc_subclasscheck])
    _add(Effect.NONE, [*ADAPTERS, reversed, itertools.count, itertools.repeat])
    _add(Effect.KEEPS_FUNCTION, ADAPTERS - {enumerate, zip, itertools.chain, itertools.islice})
    _add(Effect.KEEPS_FUNCTION, [iter])
    _add(Effect.SEES_IDENTITY, [itertools.repeat])
    _add(Effect.NONE, _named(itertools.chain, "from_iterable"))
    _add(Effect.NONE, [classmethod, object, property, staticmethod, super, functools.partial])
    _add(
        Effect.NONE,
        [operator.itemgetter, operator.attrgetter, types.MethodType, types.GenericAlias],
    )
    _add(Effect.NONE, [types.SimpleNamespace, types.MappingProxyType, _thread._local])
    _add(
        Effect.NONE,
        [types.MappingProxyType.get, *_named(types.MappingProxyType, "items keys values")],
    )
    _add(
        Effect.NONE, _named(object, "__new__ __init__ __eq__ __format__ __repr__ __subclasshook__")
    )
    _add(Effect.NONE, _named(type, "__subclasscheck__"))
    _add(Effect.NONE, [BaseException.__init__, Exception.__init__, dict.__new__, list.__new__])
    _add(Effect.CONSUMES, [all, any, next, sum, list, deque])
    _add(Effect.CONSUMES, _named(types.GeneratorType, "__next__ close send throw"))
    _add(Effect.CONSUMES | Effect.CALLS, [max, min, sorted, functools.reduce])
    _add(Effect.CONSUMES, [itertools.product, itertools.permutations, itertools.combinations])
    _add(hashes, [dict, frozenset, set, OrderedDict, defaultdict, *_named(dict, "fromkeys")])
    _add(Effect.SEES_IDENTITY, [isinstance, type, weakref.ref, _abc._abc_instancecheck])
    _add(Effect.SEES_IDENTITY, [operator.is_, operator.is_not, *_named(type, "__instancecheck__")])
    _add(reflects, [dir, getattr, hasattr, hash, id, vars, object.__hash__])
    _add(reflects, _named(object, "__dir__ __getattribute__ __getstate__ __reduce_ex__"))
    _add(Effect.NOT_REPEATABLE, [_thread.get_ident, sys.getrecursionlimit])

    arithmetic = "abs add and_ floordiv index invert matmul mod mul neg or_ pos pow sub truediv xor"
    _add(Effect.NONE, _named(operator, f"{arithmetic} concat ge gt le lt not_ truth"))
    _add(hashes, _named(operator, "contains eq ne"))
    _add(Effect.INDEXES | Effect.SEES_IDENTITY, [operator.getitem])
    _instances[operator.itemgetter] = Effect.INDEXES
    _instances[operator.attrgetter] = reflects
    _instances[weakref.ref] = Effect.NONE
    _add(Effect.NONE, _named(weakref.ref, "__call__"))  # For its subclasses.
    _instances[CACHED_FUNCTION] = Effect.NOT_UNDOABLE | Effect.SEES_IDENTITY

    # They keep caches, which no program can tell from computing again.
    _marks.unwatched(re._compile)  # type: ignore[attr-defined]
    _marks.unwatched(typing._GenericAlias.__getitem__)  # type: ignore[attr-defined]
    _marks.hook(importlib._bootstrap._handle_fromlist)  # type: ignore[attr-defined]
    _marks.pure(contextlib.nullcontext.__exit__)


def _add_containers() -> None:
    finds = Effect.SEES_IDENTITY
    changes = Effect.CHANGES | Effect.CONSUMES
    for kind in (list, deque):
        _add(Effect.NONE, _named(kind, "__getitem__ __iter__ __len__ __reversed__ copy"))
        _add(finds, _named(kind, "__contains__ __eq__ count index"))
        _add(changes, _named(kind, "__delitem__ __iadd__ __imul__ __init__ __setitem__ extend"))
        _add(Effect.CHANGES, _named(kind, "append clear insert pop reverse"))
        _add(Effect.CHANGES | finds, _named(kind, "remove"))
    _add(changes, [deque.extendleft])
    _add(Effect.CHANGES | Effect.CALLS, [list.sort])
    _add(Effect.CHANGES, _named(deque, "appendleft popleft rotate"))

    _add(finds, _named(dict, "__contains__ __eq__ get"))
    _add(Effect.CHANGES | finds, [*_named(dict, "__getitem__"), defaultdict.__missing__])
    for mapping in (dict, OrderedDict):
        _add(Effect.NONE, _named(mapping, "__iter__ __reversed__ copy items keys values"))
        _add(Effect.CHANGES | finds, _named(mapping, "__delitem__ __setitem__ pop setdefault"))
        _add(changes | finds, _named(mapping, "__init__ __ior__ clear popitem update"))
    _add(Effect.NONE, [dict.__len__, defaultdict.copy])
    _add(changes | finds, [OrderedDict.move_to_end, defaultdict.__init__])
    _add(changes | finds, [collections._count_elements])  # type: ignore[attr-defined]

    reads = "copy difference intersection isdisjoint issubset issuperset symmetric_difference union"
    _add(Effect.CONSUMES | finds, _named(set, f"__contains__ __iter__ __len__ {reads}"))
    writes = "__iand__ __init__ __ior__ __isub__ add clear difference_update discard remove update"
    _add(changes | finds, _named(set, f"{writes} __ixor__ intersection_update pop"))

    owners = (object, type, types.ModuleType, types.SimpleNamespace, BaseException, _thread._local)
    setters = [getattr(kind, name) for kind in owners for name in ("__setattr__", "__delattr__")]
    _add(Effect.CHANGES | Effect.REFLECTS | finds, [setattr, delattr, *setters])
    _add(changes | finds, [operator.setitem, operator.delitem])


def _add_numpy() -> None:
    _add(Effect.NONE, [*_methods_of(np.dtype), np.dtype, *set(np.sctypeDict.values())])
    _add(Effect.NONE, _named(np.generic, "astype item tolist"))
    converter = np._core.multiarray._multiarray_umath._array_converter  # type: ignore[attr-defined]
    _add(Effect.NONE, [converter, *_methods_of(converter)])
    makers = "arange array asanyarray asarray ascontiguousarray empty frombuffer fromiter zeros"
    _add(Effect.CONSUMES, _named(np, f"{makers} promote_types"))
    reads = "__getitem__ __len__ astype copy flatten item nonzero ravel reshape squeeze tobytes"
    _add(Effect.NONE, _named(np.ndarray, f"{reads} swapaxes tolist transpose view"))
    reductions = "all any argmax argmin cumprod cumsum max mean min prod round std sum"
    _add_array_functions(1, [np.concatenate, *_named(np.ndarray, reductions)])
    _add_array_functions(2, [np.dot, *_named(np.ufunc, "accumulate reduce")])
    _add_array_functions(3, [np.where, np.result_type, np.ndarray.clip, np.ufunc.outer])
    _add(Effect.CHANGES, [np.copyto, *_named(np.ndarray, "__setitem__ fill sort")])
    _add(Effect.CHANGES, _named(np.ndarray, "__iadd__ __imul__ __isub__ __itruediv__"))
    _instances[np.ufunc] = Effect.WRITES_OUT


def _add_core() -> None:
    """The core logs, or refuses, what these do to tensors."""
    members = [_unwrapped(member) for member in vars(_C.TensorBase).values()]
    accessors = [
        f for each in members if type(each) is property for f in (each.fget, each.fset) if f
    ]
    _add(Effect.NONE, [*_methods_of(_C.TensorBase, _C.Node), *accessors, _C.TensorBase, _C.Op.into])
    _instances[_C.Op] = Effect.NONE
    _add(Effect.NONE, [
        _C.add_hook, _C.as_strided, _C.backward, _C.become_view, _C.as_subclass, _C.copy_,
        _C.copy_from_array, _C.empty, _C.expand, _C.get_autocast, _C.get_default_dtype,
        _C.have_same_shape, _C.is_anomaly_enabled, _C.is_dense, _C.is_grad_enabled, _C.is_tracing,
        _C.known_sizes, _C.mark_constant, _C.memory_order, _C.nonzero, _C.permute,
        _C.promote_types, _C.record_function, _C.reshape, _C.result_type, _C.view,
        _C.view_as_dtype, _C.wrap_dim, _C.zeros_outside_graph,
    ])  # fmt: skip
    _add(Effect.NOT_REPEATABLE, [
        _C.call_eagerly, _C.cuda.current_device, _C.cuda.device_count, _C.get_num_threads,
        _C.share_array, _C.storage.descriptor, _C.storage.serial, _C.to_array,
        *_methods_of(_C.backward_pass, _C.distributed.Started),
        _C.distributed.flush_effects, _C.distributed.start,
        _C.library.apply, _C.library.call_without_values,
        *_methods_of(_C.symbolic, _C.symbolic.Expression),
        *_named(_C.Map, "add_gradient clear_gradient contains erase get gradient has_gradient"),
        *_named(_C.Map, "add_state set update"),
    ])  # fmt: skip
    _add(Effect.NONE, [
        _C.has_saved_tensor_hooks, _C.is_transformed, _C.overrides.state, _C.refuse_staging,
    ])  # fmt: skip
    _add(Effect.SEES_IDENTITY, [
        _C.library.share_memory, _C.overrides.is_overridden, _C.overrides.overriding,
    ])  # fmt: skip
    switches = [_C.transforms.open_dual_level, _C.transforms.close_dual_level]
    _add(Effect.NONE, [each for each in _methods_of(_C.transforms) if each not in switches])
    _add(Effect.NOT_UNDOABLE, [
        _C.overrides.set_state, _C.set_autocast, _C.set_grad_enabled, _C.swap_saved_tensor_hooks,
        *switches,
    ])  # fmt: skip


def _tell_the_core() -> None:
    """So that it need not ask about the usual calls and loops."""
    for function, effect in _functions.values():
        if effect in _ONLY_READS:
            monitor.add_reader(function, Effect.SEES_IDENTITY in effect)
    kinds: list[Any] = [*PASSIVE_ITERATORS, _C.Op]
    for kind in kinds:
        monitor.add_reader_type(kind)


_add_python()
_add_containers()
_add_numpy()
_add_core()
_tell_the_core()

_DISPATCHER = type(np.sum)
_METHOD_WRAPPER = type(object().__init__)  # type: ignore[misc]


def lookup(kind: type, name: str) -> Any:
    """What Python would find for a special method or a descriptor, or None. It runs no code."""
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def unbound(function: Any, arguments: tuple[Any, ...] = (), keywords: Any = None) -> Call:
    """The same call, of what finally runs."""
    keywords = keywords or {}
    kind = type(function)
    if kind is types.FunctionType or (id(function) in _functions and not _is_allocator(function)):
        return Call(function, arguments, keywords)
    if kind is types.MethodType:
        return unbound(function.__func__, (function.__self__, *arguments), keywords)
    if kind is functools.partial:
        return unbound(function.func, function.args + arguments, function.keywords | keywords)
    if kind is _METHOD_WRAPPER:
        descriptor = vars(function.__objclass__).get(function.__name__, function)
        return Call(descriptor, (function.__self__, *arguments), keywords)
    if kind is types.BuiltinFunctionType:
        return _unbound_builtin(function, arguments, keywords)
    if kind is _DISPATCHER and type(function._implementation) is types.FunctionType:
        return Call(function._implementation, arguments, keywords)
    if kind is staticmethod or kind is types.GenericAlias:
        inner = function.__func__ if kind is staticmethod else function.__origin__
        return unbound(inner, arguments, keywords)
    if type(method := lookup(kind, "__call__")) is types.FunctionType:
        return Call(method, (function, *arguments), keywords)
    return Call(function, arguments, keywords)


def _is_allocator(function: Any) -> bool:
    return type(function) is types.BuiltinFunctionType and function.__name__ == "__new__"


def _unbound_builtin(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
    owner = function.__self__
    if _is_allocator(function) and arguments and issubclass(type(arguments[0]), type):
        return Call(arguments[0], arguments[1:], keywords)  # As much as calling the class does.
    for base in (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__):
        member = vars(base).get(function.__name__)
        if type(member) in (types.MethodDescriptorType, types.ClassMethodDescriptorType):
            return Call(member, (owner, *arguments), keywords)
    return Call(function, arguments, keywords)


def is_watched(function: Any) -> bool:
    """For the result of `unbound`: whether it is Python, whose instructions speak for it."""
    return type(function) is types.FunctionType


def effect_of(function: Any) -> Effect | None:
    """For the result of `unbound`. None if it may do anything."""
    if (entry := _functions.get(id(function))) is not None:
        return entry[1]
    if not issubclass(type(function), type):
        return (
            effect_of(function.__self__)
            if _is_allocator(function)
            else _instances.get(type(function))
        )
    # A class. Even an instance that is never used would have its finalizer run.
    native = _C.replay.native_base(function)
    if lookup(function, "__del__") is not None:
        return None
    if issubclass(native, BaseException):
        return Effect.NONE
    return None if native is function or native is type else effect_of(native)


def array_inputs(function: Any) -> int:
    """For `Effect.WRITES_OUT`: how many leading arguments it only reads."""
    return function.nin if type(function) is np.ufunc else _array_inputs[id(function)]


def name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return f"`{function.__name__ if name.startswith('pybind11') else name}`"
