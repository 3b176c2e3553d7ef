"""The rule for each kind of instruction. One without a rule cannot be undone."""

import enum
import importlib.util
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from lamina import _C
from lamina._C import monitor
from lamina._C import staging as core
from lamina._capture._code import bytecode_of
from lamina._capture._cpython import Action, Instruction
from lamina._capture._speculation import calls, changes
from lamina._capture._speculation.effects import Call, lookup
from lamina._core._marks import unwatched
from lamina._core._undo.log import note, thread
from lamina._core._undo.places import Entry, Variable


class _Gate(enum.IntEnum):
    """For which operands the core asks; see `Gate` in python/bindings/code_info.h."""

    NEVER = 0
    ALWAYS = 1
    CALL = 2
    READ = 3
    ITERATE = 4
    UPDATE = 5
    CELL = 6
    REPEAT = 7


_GATES = {
    **dict.fromkeys([Action.NONE, Action.HASH, Action.COMPARE, Action.SAME], _Gate.NEVER),
    **dict.fromkeys([Action.CALL, Action.SPREAD_CALL], _Gate.CALL),
    **dict.fromkeys([Action.READ_ATTRIBUTE, Action.READ_ITEM, Action.FORMAT], _Gate.READ),
    **dict.fromkeys([Action.ITERATE, Action.HAND_OVER, Action.CONTAINS], _Gate.ITERATE),
    Action.HASH_ALL: _Gate.ITERATE,
    Action.MATCH_CLASS: _Gate.NEVER,
    Action.UPDATE: _Gate.UPDATE,
    Action.WRITE_CELL: _Gate.CELL,
    Action.REPEAT: _Gate.REPEAT,
}
_SEES_IDENTITY = frozenset([
    Action.CALL, Action.SPREAD_CALL, Action.READ_ATTRIBUTE, Action.WRITE_ATTRIBUTE,
    Action.DELETE_ATTRIBUTE, Action.READ_ITEM, Action.WRITE_ITEM, Action.DELETE_ITEM,
    Action.CONTAINS, Action.HASH, Action.HASH_ALL, Action.COMPARE, Action.SAME, Action.MATCH_CLASS,
])  # fmt: skip
# By `Action.value`, since hashing a member runs Python.
_ROWS = {each.value: (_GATES.get(each, _Gate.ALWAYS), each in _SEES_IDENTITY) for each in Action}
_GRAD = vars(_C.TensorBase)["grad"]


@unwatched
def describe(code: CodeType) -> list[tuple[int, ...]]:
    """What the core needs of each instruction."""
    return [
        (units, *_ROWS[action._value_], follows_maker, first, count, end, kept)
        for units, action, _, _, follows_maker, first, count, end, kept, _ in bytecode_of(
            code
        ).instructions.values()
    ]


def call_of(instruction: Instruction, operands: tuple[Any, ...]) -> Call | None:
    """None if the arguments come from an iterable that cannot be looked into."""
    function, *arguments = operands
    if instruction.action is Action.SPREAD_CALL:
        if not isinstance(arguments[0], list | tuple):
            return None
        return Call(function, tuple(arguments[0]), arguments[1] if len(arguments) > 1 else {})
    count = len(arguments) - len(instruction.detail)
    keywords = dict(zip(instruction.detail, arguments[count:], strict=True))
    return Call(function, tuple(arguments[:count]), keywords)


@unwatched
def judge(code: CodeType, offset: int, operands: tuple[Any, ...]) -> None:
    """Logs what the instruction is about to change, or makes sure that eager mode gets this far."""
    instruction = bytecode_of(code).instructions[offset]
    if (rule := _RULES.get(instruction.action)) is not None:
        rule(instruction, *operands)
    else:
        core.before_irreversible(f"has the instruction {instruction.detail}")


@unwatched
def before_switch(mode: str) -> None:
    """For a constructor that switches a mode at once, which only a `with` would switch back."""
    if core.is_speculating():
        caller = sys._getframe(2)
        instruction = bytecode_of(caller.f_code).instructions.get(caller.f_lasti)
        if instruction is None or not instruction.is_entered:
            core.before_irreversible(f"switches {mode} outside a `with` block")


def _call(instruction: Instruction, *operands: Any) -> None:
    if (call := call_of(instruction, operands)) is not None:
        calls.before_call(*call)
    else:
        calls.before_spread_call(*operands[:2])


def _read_attribute(instruction: Instruction, mapping: dict[Any, Any]) -> None:
    name = instruction.detail
    if lookup(type(mapping), name) is None and name not in (monitor.attributes_of(mapping) or ()):
        calls.before_special_method(mapping, "__getattr__", name)


def _write_attribute(instruction: Instruction, value: object, owner: object) -> None:
    kind, name = type(owner), instruction.detail
    # The core logs this one, which a step assigns for every parameter.
    is_grad = name == "grad" and lookup(kind, name) is _GRAD
    if not is_grad or kind.__setattr__ is not object.__setattr__:
        calls.before_special_method(owner, "__setattr__", name, value)


def _write_global(instruction: Instruction, *value: object) -> None:
    namespace = sys._getframe(2).f_globals  # That of the caller of `judge`.
    place = Entry(namespace, instruction.detail, f"`{instruction.detail}`")
    changes.before_entry_write(place, *value) if value else changes.before_entry_removal(place)


def _import(instruction: Instruction, level: int, names: tuple[str, ...] | None) -> None:
    name = instruction.detail
    if level > 0:
        name = importlib.util.resolve_name(
            "." * level + name, sys._getframe(2).f_globals["__package__"]
        )
    if name.partition(".")[0] == "lamina":
        __import__(name, fromlist=names)  # Its modules only define things.
    elif name not in sys.modules:
        core.before_irreversible(f"imports {name}")


def _enter(instruction: Instruction, manager: object) -> None:
    if any(
        type(lookup(type(manager), name)) is not FunctionType for name in ("__enter__", "__exit__")
    ):
        core.before_irreversible(f"enters a {type(manager).__name__}")


def _suspend(instruction: Instruction, value: object) -> None:
    calls.before_step(value)
    # Its cleanup would be undone, or run later for what was undone. An arm closes its generators.
    if thread.undo_log is None:
        core.before_irreversible("runs a generator that yields inside a `try` or `with`")


def _special(name: str, order: Callable[..., tuple[Any, ...]]) -> Callable[..., None]:
    """The rule of an instruction that calls a special method. `order` puts the owner first."""

    def rule(instruction: Instruction, *operands: Any) -> None:
        owner, *arguments = order(instruction.detail, *operands)
        calls.before_special_method(owner, name, *arguments)

    return rule


def _step(instruction: Instruction, *operands: object) -> None:
    calls.before_step(operands[-1])


_RULES: dict[Action, Callable[..., None]] = {
    Action.CALL: _call,
    Action.SPREAD_CALL: _call,
    Action.READ_ATTRIBUTE: _read_attribute,
    Action.WRITE_ATTRIBUTE: _write_attribute,
    Action.DELETE_ATTRIBUTE: _special("__delattr__", lambda name, owner: (owner, name)),
    Action.READ_ITEM: lambda _, mapping, key: calls.before_lookup(mapping, key),
    Action.WRITE_ITEM: _special("__setitem__", lambda _, value, items, key: (items, key, value)),
    Action.WRITE_SLICE: _special(
        "__setitem__", lambda _, value, items, *bounds: (items, slice(*bounds), value)
    ),
    Action.DELETE_ITEM: _special("__delitem__", lambda _, items, key: (items, key)),
    Action.UPDATE: lambda each, left, right: calls.before_special_method(left, each.detail, right),
    Action.FORMAT: lambda _, *values: calls.before_indexing(values),
    Action.WRITE_GLOBAL: _write_global,
    Action.WRITE_CELL: lambda each, cell: note(Variable(cell, each.detail)),
    Action.IMPORT: _import,
    Action.ENTER: _enter,
    Action.SUSPEND: _suspend,
    Action.SWITCH: lambda each, *_: core.before_irreversible(f"calls `{each.detail}` itself"),
    **dict.fromkeys([Action.ITERATE, Action.HAND_OVER, Action.CONTAINS, Action.HASH_ALL], _step),
}
