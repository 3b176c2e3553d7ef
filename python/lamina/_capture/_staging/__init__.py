"""Staging: Python's control flow on tensors that the graph has yet to compute.

Inside a compiled call, each function of the user's is rewritten to call `hooks`. On
Python values the hooks do what Python does. On a pending tensor they run every arm of the statement
as a speculative trace, and merge the results. `_speculation` watches the arms. A trace that would
do something irreversible is abandoned: it is undone, the graph breaks, and Python takes the real
path.

    source -> desugar -> rewrite     rewrite a function; `flow` and `sites` find the arms
    calls                            which function a call runs
    control, loops, sequences        the speculative traces, which `merge` joins
    iteration                        the rest of a `for` loop, for an arm that leaves it
"""

from lamina._capture._staging import hooks, rewrite
from lamina._capture._staging.calls import callee
from lamina._capture._staging.entry import call_staged

__all__ = ["call_staged", "callee"]

rewrite.hooks = hooks
