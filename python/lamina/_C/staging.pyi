"""What `lamina._capture._staging` needs of the tape."""

from collections.abc import Callable, Sequence
from typing import final

from lamina import Tensor
from lamina._C import Capture

class Abandoned(BaseException):
    """Raised in place of a break during a speculative trace."""

def is_pending(value: object, /) -> bool:
    """Whether it is a tensor of one element that the graph has yet to compute."""

def is_speculating() -> bool:
    """Whether Python's writes may have to be undone: in an arm, or after a fallible op."""

def capture() -> Capture: ...
def is_fullgraph() -> bool: ...
def break_graph(reason: str, /) -> None: ...

# Speculative traces.

def call_under[T](flag: Tensor, holds: bool, arm: Callable[[], T], /) -> T: ...
def truth(condition: Tensor, /) -> Tensor: ...
def choose(selector: Tensor, options: Sequence[Tensor], /) -> Tensor: ...

@final
class Loop:
    def carry(self, initial: Tensor, /) -> Tensor: ...
    def record(
        self, body: Callable[[], tuple[Tensor, Sequence[tuple[Tensor | None, Tensor]]]], /
    ) -> bool: ...

def new_loop(flag: Tensor, /) -> Loop: ...

# The order of errors.

def latest_fallible_op() -> int:
    """Names the latest op that may yet fail, or is 0."""

def before_irreversible(action: str, /) -> None:
    """Makes sure that eager mode would get this far. `action` is such as "calls `print`"."""

def on_rollback(swap: Callable[[], None], prune: Callable[[], None] | None, /) -> None:
    """See `UndoLog::Change` in frontend/capture/undo_log.h."""

def raise_later(summary: str, action: Callable[[], object], /) -> None: ...
def add_traceback(error: BaseException, file: str, function: str, line: int, /) -> None: ...
