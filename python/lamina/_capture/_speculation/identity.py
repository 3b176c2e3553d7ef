"""Breaks the graph where it matters which tensor a condition or an index has chosen.

Until the graph has run, such a tensor is a stand-in: another object than any of its options. So an
instruction that could tell, by `is`, a hash, the class or an attribute, has to wait for the choice.
The core then replaces the stand-in wherever it is held.
"""

import gc
import types
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from lamina import _C
from lamina._C import monitor
from lamina._capture._code import bytecode_of
from lamina._capture._cpython import Action
from lamina._capture._speculation import effects
from lamina._capture._speculation.effects import Call, Effect, lookup
from lamina._capture._speculation.instructions import call_of
from lamina._core._marks import unwatched
from lamina._core._tensor import Tensor

_DEEPEST = 6
_SEQUENCES = (list, tuple, deque)
# Their other arguments are values, which are only stored or given back.
_BY_KEY = ("__contains__", "__delitem__", "__getitem__", "__setitem__", "get", "pop", "setdefault")


def stand_in[T: _C.TensorBase](tensor: T, options: Iterable[Any]) -> T:
    """Announces a tensor that will turn out to be one of `options`."""
    special = [each for each in options if type(each) is not Tensor or vars(each)]
    monitor.add_stand_in(tensor, special)
    return tensor


@unwatched
def judge(code: types.CodeType, offset: int, operands: tuple[Any, ...]) -> None:
    instruction = bytecode_of(code).instructions[offset]
    match instruction.action, operands:
        case Action.SAME, (a, b):
            if a is not b and (_may_be(a, b) or _may_be(b, a)):
                _decide_within(operands)
        case Action.READ_ATTRIBUTE, (owner,):
            _before_reading(owner, instruction.detail)
        case Action.WRITE_ATTRIBUTE | Action.DELETE_ATTRIBUTE, (*_, owner):
            _before_writing(owner, instruction.detail)
        case Action.READ_ITEM | Action.WRITE_ITEM | Action.DELETE_ITEM, (*_, container, key):
            if issubclass(type(container), dict | types.MappingProxyType):
                _decide_within([key])
        case Action.CONTAINS, (item, container):
            if _is_tensor(item) or issubclass(type(item), _SEQUENCES):
                _before_finding(container, [item])
        case Action.COMPARE, _:
            if all(issubclass(type(each), (*_SEQUENCES, dict)) for each in operands):
                _decide_within(operands)
        case Action.HASH | Action.HASH_ALL, _:
            keys = instruction.detail if instruction.action is Action.HASH else slice(None)
            _decide_within(operands[keys])
        case Action.MATCH_CLASS, (subject, kind, names):
            _before_testing(subject, kind)
            for name in names:
                _before_reading(subject, name)
        case Action.CALL | Action.SPREAD_CALL, (function, *rest):
            _before_call(effects.unbound(*(call_of(instruction, operands) or (function, (rest,)))))


def _is_tensor(value: object) -> bool:
    return issubclass(type(value), _C.TensorBase)


def _may_be(stand_in: Any, other: Any) -> bool:
    if not monitor.is_undecided(stand_in) or not _is_tensor(other):
        return False
    return monitor.is_undecided(other) or monitor.is_older(other, stand_in)


def _decide_within(values: Iterable[Any], depth: int = _DEEPEST) -> None:
    for value in list(values):
        kind = type(value)
        if monitor.is_undecided(value):
            monitor.decide(value)
        elif kind is types.GeneratorType or (depth == 0 and issubclass(kind, _SEQUENCES)):
            _decide_all()
        elif depth > 0 and (issubclass(kind, (*_SEQUENCES, dict)) or _is_known_iterator(kind)):
            _decide_within(gc.get_referents(value), depth - 1)


def _is_known_iterator(kind: type) -> bool:
    return kind in effects.PASSIVE_ITERATORS or kind in effects.ADAPTERS


def _decide_all() -> None:
    for tensor in monitor.stand_ins():
        if monitor.is_undecided(tensor):
            monitor.decide(tensor)


def _is_shared_by_all(name: str) -> bool:
    """Whether the attribute is the core's, which looks after it."""
    return name not in ("__class__", "__dict__") and hasattr(lookup(Tensor, name), "__set__")


def _before_reading(owner: Any, name: str) -> None:
    if not monitor.is_undecided(owner) or _is_shared_by_all(name):
        return
    usual = lookup(Tensor, name)
    if name == "__dict__" or any(
        name in vars(option)
        or lookup(type(option), name) is not usual
        or (name == "__class__" and type(option) is not Tensor)
        for option in monitor.special_options()
    ):
        monitor.decide(owner)


def _before_writing(owner: Any, name: str) -> None:
    if _is_tensor(owner) and not _is_shared_by_all(name):
        _decide_all()


def _before_testing(value: Any, kind: Any) -> None:
    if monitor.is_undecided(value):
        answers = {isinstance(each, kind) for each in (value, *monitor.special_options())}
        if len(answers) > 1:
            monitor.decide(value)


def _before_finding(container: Any, items: Sequence[Any]) -> None:
    """A dict or a set has no stand-in as a key, since hashing one has decided it."""
    is_hashed = issubclass(type(container), dict | set | frozenset)
    if not _is_tensor(container):
        _decide_within(items if is_hashed else [container, *items])


def _before_call(call: Call) -> None:
    function, arguments, keywords = call
    if effects.is_watched(function):
        return
    effect = effects.effect_of(function)
    first, second = (*arguments, None, None)[:2]
    name = getattr(function, "__name__", "")
    if effect is None:
        _decide_within([*arguments, *keywords.values()])  # It may keep them where none can look.
    elif Effect.SEES_IDENTITY not in effect:
        calls = effect & (Effect.CALLS | Effect.KEEPS_FUNCTION)
        if calls and any(map(_sees_identity, (*arguments, *keywords.values()))):
            _decide_all()
    elif function is isinstance:
        _before_testing(first, second)
    elif function is type or name in ("_abc_instancecheck", "__instancecheck__"):
        _before_reading(arguments[-1] if arguments else None, "__class__")
    elif function is getattr or function is hasattr:
        _before_reading(first, str(second))
    elif name in ("setattr", "delattr", "__setattr__", "__delattr__"):
        _before_writing(first, str(second))
    elif issubclass(type(first), dict) and name in _BY_KEY:
        _decide_within([second])
    else:
        _decide_within(each for each in arguments if not issubclass(type(each), dict))


def _sees_identity(argument: object) -> bool:
    """For one that may be a function for native code to call, as in `map(id, tensors)`."""
    if not callable(argument) or effects.is_watched(function := effects.unbound(argument).function):
        return False
    effect = effects.effect_of(function)
    return effect is None or Effect.SEES_IDENTITY in effect
