"""What replay knows about objects that are not written in Python.

Functions are in the table of `effects`. Data that is not listed here may change unseen, and so
prevents replay.
"""

import _thread
import builtins
import dis
import functools
import operator
import re
import types
import typing
import weakref
from collections import OrderedDict, defaultdict, deque

import numpy as np

from lamina import _C
from lamina._capture._speculation import effects
from lamina._capture._speculation.effects import CACHED_FUNCTION, Effect
from lamina._core import _random, _types

# The core compares these by value.
SCALARS = frozenset([bool, bytes, float, int, str, types.NoneType])

# Nothing about these can change.
_IMMUTABLE = frozenset([
    _C.Op, _types.dtype, _types.layout, _types.memory_format, complex, object, range, re.Pattern,
    types.CodeType, types.EllipsisType, types.GenericAlias, types.GetSetDescriptorType,
    types.MemberDescriptorType, types.NotImplementedType, types.UnionType, typing.TypeAliasType,
    typing.TypeVar, type(dis.Positions.lineno),  # The last is that of a named tuple's fields.
])  # fmt: skip

# The core can list all that these hold.
LISTED = frozenset([
    CACHED_FUNCTION, OrderedDict, _C.TensorBase, classmethod, defaultdict, deque, dict, frozenset,
    functools.partial, list, object, operator.itemgetter, property, set, slice, staticmethod, tuple,
    type, types.CellType, types.FunctionType, types.MappingProxyType, types.MethodType,
    types.ModuleType, types.SimpleNamespace, weakref.ref,
])  # fmt: skip
# Instances of their subclasses, such as enums, have more to them than it can list.
KEPT = frozenset([_thread._local, float, int, str])

_METHODS = (
    types.ClassMethodDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)
# Their instances are judged when they are reached, or when one of their methods is called.
_DATA_CLASSES = frozenset([
    *LISTED, *KEPT, *_IMMUTABLE, _C.Node, np.ndarray, np.generic, np.number, np.integer,
    np.floating, typing.Generic,
    *(each for module in (builtins, types) for each in vars(module).values() if type(each) is type),
])  # fmt: skip


def is_constant(value: object) -> bool:
    """Whether the object never changes, and calling it can change only what it is given."""
    kind = type(value)
    if kind in SCALARS or kind in _IMMUTABLE or value is object.__hash__:
        return True
    if kind is tuple:
        return all(map(is_constant, value))  # type: ignore[call-overload]
    if issubclass(kind, type):
        is_native = _C.replay.native_base(value) is value  # type: ignore[arg-type]
        return is_native and (value in _DATA_CLASSES or is_repeatable(value))
    if issubclass(kind, np.number | np.bool_ | np.dtype):
        return _C.replay.native_base(kind) is kind
    if kind in _METHODS or kind in (types.BuiltinFunctionType, np.ufunc, type(np.sum)):
        function, arguments, _ = effects.unbound(value)
        effect = effects.effect_of(function)
        if effect is None and kind in _METHODS:
            return value.__objclass__ in _DATA_CLASSES  # type: ignore[attr-defined]
        # Native code may call one that reflects, and nothing would show with what.
        is_plain = is_repeatable(function) and Effect.REFLECTS not in (effect or Effect.NONE)
        return is_plain and all(map(is_constant, arguments))
    return value is _random._lock


def is_repeatable(function: object) -> bool:
    """For the result of `effects.unbound`: whether it depends only on what guards can see."""
    effect = effects.effect_of(function)
    return effects.is_watched(function) or not (effect is None or Effect.NOT_REPEATABLE in effect)


def is_setting(value: object) -> bool:
    """Whether it is a function that only reads a setting, which a guard can then read as well."""
    return value is _C.cuda.current_device or value is _C.get_num_threads
