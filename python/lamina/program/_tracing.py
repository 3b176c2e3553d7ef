"""Traces a call in one region of its dynamic sizes, until the trace holds for all that is left."""

import contextlib
import io
from dataclasses import dataclass, field

from lamina import _C
from lamina._capture._staging.calls import substitutes
from lamina.program._builtins import substitutes_among
from lamina.program._call import Call
from lamina.program._state import ADVICE, ModelState, StateError

type Point = tuple[int, ...]  # A value for each dynamic size.

_MOST_STATE_DISCOVERIES = 8


class StateFound(Exception):
    """A call has changed something that earlier traces took for a constant."""


@dataclass
class Outcome:
    """What the model does at a point, and wherever else `decisions` hold."""

    region: _C.program.Region  # Where they do.
    point: Point
    decisions: list[_C.program.Decision] = field(default_factory=list)
    traces: list[_C.program.TracedCall] = field(default_factory=list)  # Two, unless it raises.
    error: Exception | None = None


class RegionTracer:
    """Traces a call as the model is after its first one."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._state = ModelState(call.model)
        self._substitutes = substitutes_among(self._state.values())
        self._discoveries = 0

    def trace(self, region: _C.program.Region, point: Point) -> Outcome:
        """Raises `StateFound`, after which every region must be traced again."""
        outcome = Outcome(region, point)
        try:
            self._complete(outcome)
        except (StateFound, StateError, _C.GraphBreakError):
            raise
        except Exception as error:
            if self._state.changing:
                error.add_note(f"It was traced without {self._state.names()}. {ADVICE}.")
            outcome.error = error
        return outcome

    def _complete(self, outcome: Outcome) -> None:
        if not self._state.is_settled:
            with self._state.first_call():
                self._record(outcome, fills_caches=True)
        else:
            self._later_call(outcome, fills_caches=True)
        # A trace that assumes the decisions of the one before has simpler sizes.
        while True:
            decided = len(outcome.decisions)
            trace = self._later_call(outcome)
            first = self._first_call(outcome) if self._state.first_call_differs else trace
            if len(outcome.decisions) == decided:
                break
        outcome.traces = [trace, self._later_call(outcome)]
        if difference := trace.difference(outcome.traces[1]):
            raise StateError(f"from one call to the next, the model {difference}. {ADVICE}")
        if difference := first.difference_on_arguments(trace):
            raise StateError(f"after its first call, the model {difference}. {ADVICE}")

    def _first_call(self, outcome: Outcome) -> _C.program.TracedCall:
        with self._state.later_call(as_first=True):
            return self._record(outcome)

    def _later_call(self, outcome: Outcome, fills_caches: bool = False) -> _C.program.TracedCall:
        known, region = len(self._state.changing), outcome.region
        with self._state.later_call():
            trace = self._record(outcome, fills_caches)
        if len(self._state.changing) == known:
            return trace
        # `is` and `isinstance` can tell an unknown value from the true one without asking it.
        self._discoveries += 1
        problem = StateError(
            f"the model depends on {self._state.names()}, which it changes from call to call. "
            + ADVICE
        )
        try:
            with self._state.later_call():
                without = self._record(Outcome(region, outcome.point))
        except StateError:
            raise
        except Exception as error:
            raise problem from error
        if trace.difference(without) or self._discoveries > _MOST_STATE_DISCOVERIES:
            raise problem
        raise StateFound

    def _record(self, outcome: Outcome, fills_caches: bool = False) -> _C.program.TracedCall:
        log = _C.program.decision_log(outcome.region, outcome.point)
        substitutes.update(self._substitutes)
        try:
            # What the model prints would be repeated for each trace.
            with contextlib.redirect_stdout(io.StringIO()):
                return self._call.trace(log, fills_caches)
        finally:
            substitutes.clear()
            for decision in log.decisions():
                outcome.decisions.append(decision)
                outcome.region = outcome.region.where(decision.condition) or outcome.region
