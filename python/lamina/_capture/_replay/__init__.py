"""Replay: a call that would only record the same tape again runs its graph and skips its Python.

A call can read or change only what it can reach, from its function and arguments, by the names that
its instructions use. If all of that is plain data and pure code, is the same after the call as
before, and is the same again at a later call, then that call would go the same way.

    read_set     watches one call, and notes the names that it uses
    snapshot     follows those names, and turns what it finds into guards
    natives      what is known about objects that are not written in Python
    result       how to build a call's result from new tensors
    entry        one recorded call: its guards, its plan for tensors, and its result
    replayer     tries the entries, and decides when to record another
"""

from lamina._capture._replay.replayer import Replayer

__all__ = ["Replayer"]
