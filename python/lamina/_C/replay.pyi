"""The core's part in replay. See python/bindings/replay_guards.h and frontend/replay."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina._C import TensorBase

# The rules for a part that is no node.
EQUAL: int
ANYTHING: int
VARIABLE: int

# Two of the reasons that `replay` gives for a miss.
OTHER_VARIABLES: int
FAILED: int

type _Parts = tuple[list[Any], list[Any], list[Any]]

class Guards:
    def add(
        self,
        value: object,
        names: frozenset[str] | None,
        parts: _Parts,
        rules: Sequence[Sequence[int]],
        keep: bool,
    ) -> None: ...
    def pin(self, node: int) -> None: ...
    def pick(self, node: int) -> int: ...
    def find(self, root: object, value: object) -> int | None: ...
    def check(self, root: object) -> tuple[int | None, list[Any], list[Any]]:
        """The first node that differs, the picks, and the values of the variables."""
    def first_replaced(self) -> int | None: ...

class ReplayPlan: ...

class Recorder:
    def call[T](self, body: Callable[[], T]) -> T: ...
    def obstacle(self) -> tuple[str, str]:
        """The place (" at file:line") and the reason, which is empty if there is none."""
    def finish(
        self, results: Sequence[TensorBase], earlier: ReplayPlan | None
    ) -> ReplayPlan | None:
        """With `earlier`, from a call that differed only in its variables, these stay variable."""

def with_signals_held[T](work: Callable[[], T]) -> T: ...
def new_guards() -> Guards: ...
def new_recorder(guards: Guards, root: object, reads_offsets: bool) -> Recorder | None:
    """None if the guards do not hold."""

def parts_of(value: object, names: frozenset[str] | None) -> _Parts: ...
def native_base(kind: type) -> type: ...
def must_trace() -> bool: ...
def replay(
    guards: Guards,
    plan: ReplayPlan,
    root: object,
    reserve: Callable[[list[Any], list[Any]], bool] | None,
) -> list[Any] | int:
    """The result's tensors and then the picks, or the reason for a miss.

    Once all checks have passed, `reserve` gets the picks and the variables, and may refuse.
    """
