"""Ops whose host function is written in Python."""

from collections.abc import Callable, Sequence

from lamina._core._tensor import Tensor
from lamina._core._types import dtype

class PythonOp: ...

def define(name: str, function: Callable[[str, list[Tensor]], list[Tensor]]) -> PythonOp:
    """The function gets the text that `apply` was given, and copies of the operands."""

def apply(
    op: PythonOp,
    operands: Sequence[Tensor],
    call: str,
    results: Sequence[tuple[Sequence[int], dtype]],
) -> list[Tensor]:
    """The operands and results are on the CPU."""

def call_without_values[T](function: Callable[[], T]) -> T:
    """Ops are typed but never run. Reading a value raises `GraphBreakError`."""

def share_memory(a: Tensor, b: Tensor) -> bool: ...
