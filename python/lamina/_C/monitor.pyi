"""The core's part in watching Python. See python/bindings/monitor.h."""

from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from lamina._C import TensorBase

type _Judge = Callable[[CodeType, int, tuple[Any, ...]], None]

def configure(
    describe: Callable[[CodeType], Sequence[tuple[int, ...]]] | None,
    judge_effect: _Judge,
    judge_identity: _Judge,
    may_catch: Callable[[list[tuple[CodeType, int, list[Any], Any]]], bool],
    /,
) -> None:
    """A judge gets the code, the offset of an instruction that is about to run, and its operands.

    `may_catch` gets the code, offset, operand stack and generator of each frame of the call.
    """

def mark(code: CodeType, mark: int, /) -> None: ...
def is_marked(code: object, /) -> bool: ...
def add_reader(function: object, sees_identity: bool, /) -> None: ...
def add_reader_type(kind: type, /) -> None: ...
def forget_other_threads() -> None: ...

# Speculation.

def speculate[T](work: Callable[[], T], /) -> T:
    """Runs a speculative trace."""

def call_arm[T](arm: Callable[[], T], fresh: dict[int, object], /) -> T:
    """The objects that the arm makes are added to `fresh`, by their ids."""

def is_fresh(value: object, /) -> bool:
    """Whether nothing could see it any more if the running code were taken back."""

def forget_fresh() -> None: ...
def attributes_of(value: object, /) -> dict[str, Any] | None:
    """The `__dict__` that `object.__setattr__` writes to. It runs no code of the class."""

def has_gaps(mapping: dict[Any, Any], /) -> bool:
    """Whether deleted entries lie before others, which would move when the dict grows."""

def has_signal_handlers() -> bool: ...

# Tensors that stand in for one that the graph has yet to choose.

def add_stand_in(tensor: TensorBase, special_options: list[Any], /) -> None: ...
def stand_ins() -> list[TensorBase]: ...
def special_options() -> list[TensorBase]:
    """Those options of any choice that have a class or attributes of their own."""

def is_undecided(value: object, /) -> bool: ...
def is_older(a: TensorBase, b: TensorBase, /) -> bool: ...
def decide(tensor: TensorBase, /) -> None:
    """Breaks the graph, unless no option is visible any more."""

# Replay.

def observe[T](
    body: Callable[[], T], on_start: Callable[[CodeType], None], on_instruction: _Judge, /
) -> tuple[T] | None:
    """Reports each instruction at least once, with the operands of calls of native code.

    Gives None, and does not call `body`, if it cannot be observed.
    """
