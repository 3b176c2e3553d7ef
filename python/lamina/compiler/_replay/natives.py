"""What replay knows about objects that are not written in Python.

Anything that is not listed here may change unseen, or act on the world, and so prevents replay.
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
from typing import Any

import numpy as np

import lamina
from lamina import _C, _types
from lamina.compiler._replay.footprint import REFLECTIVE
from lamina.compiler._staging import effects
from lamina.compiler._staging.effects import words

# The core compares these by value.
SCALARS = frozenset([bool, bytes, float, int, str, types.NoneType])

# Nothing about these can change.
_IMMUTABLE = frozenset([
    _C.Op, _types.dtype, _types.layout, _types.memory_format, complex, object, range, re.Pattern,
    types.CodeType, types.EllipsisType, types.GenericAlias, types.GetSetDescriptorType,
    types.MemberDescriptorType, types.NotImplementedType, types.UnionType, typing.TypeAliasType,
    typing.TypeVar, type(dis.Positions.lineno),  # The last is that of a named tuple's fields.
])  # fmt: skip
_METHODS = (
    types.ClassMethodDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)

# The core can list all that these hold.
CACHED_FUNCTION = type(functools.cache(len))
LISTED = frozenset([
    CACHED_FUNCTION, OrderedDict, _C.TensorBase, classmethod, defaultdict, deque, dict, frozenset,
    functools.partial, list, object, operator.itemgetter, property, set, slice, staticmethod, tuple,
    type, types.CellType, types.FunctionType, types.MappingProxyType, types.MethodType,
    types.ModuleType, types.SimpleNamespace, weakref.ref,
])  # fmt: skip
# Instances of their subclasses, such as enums, have more to them than it can list.
KEPT = frozenset([_thread._local, float, int, str])

_PURE_MODULES = words("collections functools itertools numpy types typing")
_PURE_NUMPY = words(
    "arange array asanyarray asarray ascontiguousarray empty fromiter promote_types zeros"
)
_PURE_CORE = words(
    "add_hook as_strided backward become_view copy_ copy_from_array empty expand get_autocast"
    " get_default_dtype have_same_shape is_anomaly_enabled is_dense is_grad_enabled is_tracing"
    " known_sizes mark_constant memory_order nonzero permute promote_types record_function reshape"
    " result_type set_autocast set_grad_enabled view wrap_dim zeros_outside_graph"
)


def is_constant(value: object) -> bool:
    """Whether the object never changes, and calling it can change only what it is given."""
    kind = type(value)
    if kind in SCALARS or kind in _IMMUTABLE:
        return True
    if kind is tuple:
        return all(map(is_constant, value))  # type: ignore[call-overload]
    if kind is types.BuiltinFunctionType:
        return _is_pure_function(value)
    if kind in _METHODS:
        return _is_pure_class(value.__objclass__)  # type: ignore[attr-defined]
    if issubclass(kind, type):
        return _C.replay.native_base(value) is value and _is_pure_class(value)  # type: ignore[arg-type]
    if issubclass(kind, np.number | np.bool_ | np.dtype) or kind is np.ufunc:
        return _C.replay.native_base(kind) is kind
    if kind is type(np.sum):
        return True  # What of these does more than compute is written in Python, and so is seen.
    return value is _types._parsed or value is lamina.random._lock


def _is_pure_class(kind: type) -> bool:
    if kind in LISTED or kind in KEPT or kind in _IMMUTABLE or kind is _C.Node:
        return True
    if kind.__module__ == "builtins":  # So is that of any C type that names none.
        return any(kind is each for module in (builtins, types) for each in vars(module).values())
    return kind.__module__ in _PURE_MODULES


def _is_pure_function(function: Any) -> bool:
    name, owner = function.__name__, function.__self__
    if function.__module__ == "lamina._C":
        # The core tells the recorder what the methods of a tensor do.
        return name in _PURE_CORE or getattr(_C.TensorBase, name, None) is function
    if type(owner) is np.ufunc:
        return True
    if isinstance(owner, type):
        return _is_pure_class(_C.replay.native_base(owner))
    if not isinstance(owner, types.ModuleType) or REFLECTIVE.get(name) is function:
        return False
    if owner.__name__ in ("_abc", "_collections"):
        return name in ("_abc_instancecheck", "_abc_subclasscheck", "_count_elements")
    if vars(np).get(name) is function:
        return name in _PURE_NUMPY
    return function is next or effects.is_pure(function)


def is_setting(value: object) -> bool:
    """Whether it is a function that only reads a setting, which a guard can then read as well."""
    return value is _C.cuda.current_device or value is _C.get_num_threads
