"""The rules for calls of native code: each is logged or refused, by its entry in `effects`."""

import gc
import itertools
import operator
import types
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lamina._C import monitor
from lamina._C import staging as core
from lamina._capture._speculation import changes, effects
from lamina._capture._speculation.effects import Call, Effect, lookup

# Natives that do nothing but call a special method of their first argument.
_SPECIAL_METHODS = {
    id(delattr): "__delattr__",
    id(setattr): "__setattr__",
    id(operator.delitem): "__delitem__",
    id(operator.setitem): "__setitem__",
}
# What a function may do if native code calls it, with arguments that are not known.
_HARMLESS = (
    Effect.CONSUMES
    | Effect.CALLS
    | Effect.KEEPS_FUNCTION
    | Effect.INDEXES
    | Effect.SEES_IDENTITY
    | Effect.REFLECTS
    | Effect.NOT_REPEATABLE
)
_TAKE_PAIRS = (dict, OrderedDict, dict.update, OrderedDict.update)
_GETS_ITEM = dict.__dict__["__getitem__"]


def before_call(function: Any, arguments: tuple[Any, ...] = (), keywords: Any = None) -> None:
    call = effects.unbound(function, arguments, keywords)
    if effects.is_watched(call.function):
        return
    effect = effects.effect_of(call.function)
    if effect is None or Effect.NOT_UNDOABLE in effect:
        if callable(function):  # Otherwise it only raises.
            core.before_irreversible(f"calls {effects.name_of(call.function)}")
        return
    values = (*call.arguments, *call.keywords.values())
    if (Effect.CONSUMES in effect or Effect.CALLS in effect) and not _only_stores(call):
        functions = filter(callable, values) if Effect.CALLS in effect else ()
        takes_pairs = any(call.function is each for each in _TAKE_PAIRS)
        _before_consuming(values, functions, takes_pairs)
    if Effect.INDEXES in effect:
        before_indexing(values)
    if type(call.function) is weakref.ref:
        monitor.forget_fresh()  # That must not be what keeps the referent alive.
    if Effect.WRITES_OUT in effect:
        outputs = (*call.arguments[effects.array_inputs(call.function) :], call.keywords.get("out"))
        for output in _flattened(outputs):
            if isinstance(output, np.ndarray):
                changes.before_array_write(output)
    if Effect.CHANGES in effect and call.arguments:
        _before_change(call)


def before_spread_call(function: Any, arguments: object) -> None:
    """For `function(*arguments)`, where those cannot be looked at in advance."""
    before_step(arguments, steps_items=True)
    _before_callback(function)


def before_special_method(owner: object, name: str, *arguments: object) -> None:
    """For what an instruction, or a native such as `setattr`, looks up on the class."""
    method = lookup(type(owner), name)
    if method is None or type(method) is types.FunctionType:
        return
    binds = hasattr(type(method), "__get__") and type(method) is not staticmethod
    before_call(getattr(method, "__func__", method), (owner, *arguments) if binds else arguments)


def before_lookup(mapping: dict[Any, Any], key: object) -> None:
    """For a subscript of a dict's subclass, or of a proxy for one."""
    if type(mapping) is types.MappingProxyType:  # type: ignore[comparison-overlap]
        mapping = gc.get_referents(mapping)[0]
    if lookup(type(mapping), "__getitem__") is not _GETS_ITEM or not _has_key(mapping, key):
        before_special_method(mapping, "__getitem__", key)


def before_indexing(values: Iterable[Any]) -> None:
    """For what native code may subscript with any key."""
    if any(isinstance(value, defaultdict) for value in values):
        core.before_irreversible("may add to a defaultdict")


def _only_stores(call: Call) -> bool:
    """An item is consumed only where it is assigned to a slice."""
    is_assignment = getattr(call.function, "__name__", "") in ("__setitem__", "setitem")
    return is_assignment and not any(type(each) is slice for each in call.arguments[1:2])


def _before_change(call: Call) -> None:
    function, (target, *arguments), _ = call
    name = function.__name__
    if id(function) in _SPECIAL_METHODS:
        before_special_method(target, _SPECIAL_METHODS[id(function)], *arguments)
    elif name in ("__setattr__", "__delattr__"):
        if arguments and type(arguments[0]) is str:
            _before_attribute_change(target, *arguments)
    elif function is _GETS_ITEM:
        if arguments and _has_native_missing(target) and not _has_key(target, arguments[0]):
            before_special_method(target, "__missing__", arguments[0])
    else:
        if name == "__missing__" and target.default_factory is not None:
            before_call(target.default_factory)
        changes.before_change(call)


def _has_native_missing(mapping: object) -> bool:
    return type(lookup(type(mapping), "__missing__")) not in (types.NoneType, types.FunctionType)


def _has_key(mapping: dict[Any, Any], key: object) -> bool:
    try:
        return dict.__contains__(mapping, key)
    except TypeError:
        return True  # The subscript will raise, and change nothing.


def _before_attribute_change(owner: object, name: str, *value: object) -> None:
    descriptor = lookup(type(owner), name)
    method = "__set__" if value else "__delete__"
    setter = lookup(type(descriptor), method)
    if setter is None or type(descriptor) is types.MemberDescriptorType:
        changes.before_attribute_change(owner, name, descriptor, *value)
    elif setter is vars(property)[method]:
        before_call(descriptor.fset if value else descriptor.fdel, (owner, *value))
    elif type(setter) is not types.FunctionType and not monitor.is_fresh(owner):
        core.before_irreversible(f"sets `{name}` of a {type(owner).__name__}")


# Iterators.


def _is_native_iterator(value: object) -> bool:
    return type(lookup(type(value), "__next__")) not in (types.NoneType, types.FunctionType)


def _flattened(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if type(value) is tuple:
            yield from gc.get_referents(value)  # An iterator's own tuple may have empty slots.
        else:
            yield value


def before_step(iterator: object, steps_items: bool = False) -> None:
    """An iterator cannot be wound back, so nothing else may be able to see that it has moved."""
    if not _is_native_iterator(iterator):
        return
    kind = type(iterator)
    is_known = kind in effects.PASSIVE_ITERATORS or kind in effects.ADAPTERS
    if not is_known or not monitor.is_fresh(iterator):
        core.before_irreversible("advances an iterator")
    elif kind in effects.ADAPTERS:
        parts = gc.get_referents(iterator)
        # The tuples of `zip` and `map` hold their sources. Other parts may be their last items.
        sources = [part for part in _flattened(parts) if _is_native_iterator(part)]
        calls = kind not in (enumerate, zip, itertools.zip_longest, itertools.cycle)
        functions = [part for part in parts if calls and callable(part) and part is not kind]
        _before_consuming(sources, functions, steps_items or kind is itertools.chain)
    elif steps_items and kind is not types.GeneratorType:  # What one yields is judged there.
        _before_consuming(gc.get_referents(iterator), (), steps_items)


def _before_consuming(
    values: Iterable[Any], functions: Iterable[Any], steps_items: bool = False
) -> None:
    for function in functions:
        steps_items |= _before_callback(function)
    for value in values:
        before_step(value, steps_items)
        if steps_items and type(value) in (list, tuple):
            before_indexing(items := gc.get_referents(value))
            for item in items:
                before_step(item)


def _before_callback(function: Any) -> bool:
    """For one that native code may call: whether it steps or subscripts what it is given."""
    call = effects.unbound(function)
    if effects.is_watched(call.function):
        return False
    effect = effects.effect_of(call.function)
    receiver = call.arguments[0] if call.arguments else None
    if call.function is _GETS_ITEM and receiver is not None and not _has_native_missing(receiver):
        return False
    if effect is not None and type(receiver) in (dict, list, set) and monitor.is_fresh(receiver):
        effect &= ~Effect.CHANGES
    if effect is None or effect not in _HARMLESS:
        core.before_irreversible(f"passes {effects.name_of(call.function)} to native code")
    values = (*call.arguments, *call.keywords.values())
    _before_consuming(values, filter(callable, values) if effect and Effect.CALLS in effect else ())
    return effect is not None and (Effect.CONSUMES in effect or Effect.INDEXES in effect)
