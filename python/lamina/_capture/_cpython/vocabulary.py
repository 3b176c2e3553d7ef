"""What an instruction does, in words that no version of CPython changes."""

import enum
from typing import Any, Literal, NamedTuple


class Action(enum.Enum):
    """With the operands that it has. Code that an instruction calls is watched on its own."""

    NONE = enum.auto()  # It changes nothing but its own frame.
    UNKNOWN = enum.auto()
    CALL = enum.auto()  # The function and the arguments. `detail` names the last few.
    SPREAD_CALL = enum.auto()  # The function, an iterable and perhaps a dict.
    READ_ATTRIBUTE = enum.auto()  # The owner. Here and below, `detail` is the name.
    WRITE_ATTRIBUTE = enum.auto()  # The value and the owner.
    DELETE_ATTRIBUTE = enum.auto()  # The owner.
    WRITE_GLOBAL = enum.auto()
    WRITE_CELL = enum.auto()  # The cell.
    IMPORT = enum.auto()  # The level and the names.
    UPDATE = enum.auto()  # Both sides of `+=` or the like. `detail` is the special method.
    FORMAT = enum.auto()  # The right side of `%`.
    READ_ITEM = enum.auto()  # The container and the key.
    WRITE_ITEM = enum.auto()  # The value, the container and the key.
    WRITE_SLICE = enum.auto()  # The value, the container and two bounds.
    DELETE_ITEM = enum.auto()  # The container and the key.
    ITERATE = enum.auto()  # What is stepped.
    HAND_OVER = enum.auto()  # What is returned or yielded, perhaps to native code.
    SUSPEND = enum.auto()  # As `HAND_OVER`, for a generator that stops or goes on inside a `try`.
    CONTAINS = enum.auto()  # The item and the container.
    HASH_ALL = enum.auto()  # What a set takes its items from.
    HASH = enum.auto()  # Keys, of which `detail` is the slice.
    COMPARE = enum.auto()  # Both sides.
    SAME = enum.auto()  # Both sides of `is`.
    MATCH_CLASS = enum.auto()  # The subject, the class and the names of attributes.
    ENTER = enum.auto()  # The manager of a `with`.
    SWITCH = enum.auto()  # It looks up `__enter__` or `__exit__`, to call one without the other.
    REPEAT = enum.auto()  # It jumps back.


class Use(NamedTuple):
    """A name that an instruction reads or writes. For "refused", the reason that it has none."""

    kind: Literal["attribute", "cell", "global", "import", "refused"]
    name: str


class Instruction(NamedTuple):
    """Positions are among the frame's slots: its variables, and then its operand stack."""

    units: int  # Its length, in steps of two bytes.
    action: Action
    detail: Any
    uses: tuple[Use, ...]
    follows_maker: bool  # Whether the top of the stack may be a new object.
    first_operand: int
    operand_count: int
    end: int  # Of the stack, before it runs.
    kept: int  # Of the part of the stack that it leaves alone.
    is_entered: bool  # Whether its result is the manager of a `with`.


class Handler(NamedTuple):
    """A block that an exception would enter."""

    # "cleanup" is a `finally`, or an `except` for every exception.
    kind: Literal["with", "except", "cleanup"]
    exit_position: int  # For a `with`: that of its `__exit__` on the operand stack.


class Bytecode(NamedTuple):
    """By offset."""

    instructions: dict[int, Instruction]
    handlers: dict[int, tuple[Handler, ...]]  # Innermost first. It has the offsets of caches too.
