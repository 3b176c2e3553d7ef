"""Stages a `while`: its body is recorded once, on tensors that carry its state.

Which tensors those are is found by trying. The body is run; wherever it leaves another tensor than
it found, a carried one is put; and it is run again, until no more are needed.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from lamina import _C
from lamina._C import monitor
from lamina._C import staging as core
from lamina._capture._speculation.identity import stand_in
from lamina._capture._staging.merge import UNDEFINED, Merger, keep_fresh, refuse
from lamina._capture._staging.speculative_trace import Outcome, SpeculativeTrace, budget
from lamina._core._marks import unwatched
from lamina._core._undo.log import State
from lamina._core._undo.places import UNBOUND, Place

_MOST_RUNS = 6


@unwatched
def polled[T](condition: T) -> T:
    """For a part of an exit's condition that is not a local variable.

    The recorded loop would never see a thread or a signal's handler change it.
    """
    if budget.loops == 0 or isinstance(condition, _C.TensorBase) or core.is_fullgraph():
        return condition
    if threading.active_count() > 1 or monitor.has_signal_handlers():
        refuse("its exit depends on a Python value, which a thread or a signal may change")
    return condition


def stage_loop(
    trace: SpeculativeTrace,
    flag: Any,
    iteration: Callable[[], Any],
    start: Sequence[tuple[Place, Any]],
) -> list[tuple[Place, Any]]:
    """The state after the loop. `start` says how the state before it differs from the present."""
    entry: State = {place.key: (place, value) for place, value in start}
    private = set(trace.private)
    loop = core.new_loop(flag)
    outcomes: list[Outcome] = []

    def join(outcome: Outcome, combine: Callable[[Sequence[Any]], Any]) -> State:
        mutated = {id(place.target) for place, _ in outcome.state.values()}
        merger = Merger(combine, (private - mutated) | outcome.undo_log.fresh.keys(), flag.device)
        state: State = {}
        for key, (place, after) in outcome.state.items():
            before = entry[key][1] if key in entry else place.read()
            if trace.is_dead(place):
                value = before if after is before else UNBOUND
            else:
                value = merger.merge([before, after], place)
            if key in entry or value is not before:
                state[key] = place, value
        private.update(map(id, merger.made))
        keep_fresh(merger.made)
        return state

    def run() -> tuple[Any, list[tuple[Any, Any]]]:
        fallible_op = core.latest_fallible_op()
        budget.loops += 1
        try:
            outcome = trace.run(iteration, entry.values())
        finally:
            budget.loops -= 1
        outcomes.append(outcome)
        if outcome.raises:
            refuse("its body always raises")
        if core.latest_fallible_op() != fallible_op and trace.visible_writes(outcome.undo_log):
            refuse("it changes Python's state, and has something that can raise")
        changes: list[tuple[Any, Any]] = []

        def record(pair: Sequence[Any]) -> Any:
            changes.append((None if pair[0] is UNDEFINED else pair[0], pair[1]))
            return pair[0]

        join(outcome, lambda pair: pair[0] if pair[1] is UNDEFINED else record(pair))
        return outcome.value.as_tensor(flag.device), changes

    def carry(pair: Sequence[Any]) -> Any:
        before, after = pair
        if after is UNDEFINED:
            return before
        initial = after.new_empty(after.shape) if before is UNDEFINED else before
        return stand_in(loop.carry(initial), (initial, after))

    for _ in range(_MOST_RUNS):
        if loop.record(run):
            return list(join(outcomes.pop(), lambda pair: pair[0]).values())
        entry = join(outcomes.pop(), carry)
    refuse("what it changes differs from one iteration to the next")
