"""Speculation: Python that runs although eager mode may never get to it.

That is an arm of a staged `if`, and whatever follows an op that may yet fail. The core shows each
instruction of such code to the rules here, with its operands. Only what is proved undoable runs
ahead. Anything else computes the graph first, which costs time and never a result.

    effects       the one table of what native code does; replay reads it too
    instructions  the rule for each kind of instruction
    calls         the rules for calls of native code, and for iterators
    changes       which place a write to a container or an attribute changes
    handlers      whether an error that comes late could have been caught
    identity      whether it matters which tensor a condition has chosen

The log of writes is `lamina._core._undo`.
"""

import os

from lamina._C import monitor
from lamina._capture import _cpython
from lamina._capture._speculation import handlers, identity, instructions
from lamina._capture._speculation.instructions import before_switch

__all__ = ["before_switch"]

monitor.configure(
    None if _cpython.decode is None else instructions.describe,
    instructions.judge,
    identity.judge,
    handlers.may_catch,
)
os.register_at_fork(after_in_child=monitor.forget_other_threads)
