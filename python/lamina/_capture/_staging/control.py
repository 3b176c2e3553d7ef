"""Stages a site: tries its arms, merges what they leave, or gives up and breaks the graph."""

import ast
import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from lamina._C import monitor
from lamina._C import staging as core
from lamina._capture._speculation.identity import stand_in
from lamina._capture._staging.loops import stage_loop
from lamina._capture._staging.merge import UNDEFINED, Merger, Truth, keep_fresh, refuse
from lamina._capture._staging.sites import Site
from lamina._capture._staging.speculative_trace import Outcome, SpeculativeTrace, budget
from lamina._core._marks import unwatched
from lamina._core._undo.log import thread
from lamina._core._undo.places import UNBOUND, Entry, Place

type Writes = list[tuple[Place, Any]]

# A site that keeps being abandoned is tried only now and then.
_PATIENCE = 4
_RETRY_EVERY = 64

NOT_STAGED: Any = object()

# For each compiled function and site: the failures since the last success, and the latest reason.
_failures: WeakKeyDictionary[object, WeakKeyDictionary[Site, tuple[int, str]]] = WeakKeyDictionary()


@unwatched
def stage(site: Site, scope: FunctionType, condition: Any) -> Any:
    """The value that the arms return, or NOT_STAGED, in which case the condition is now known."""
    monitor.forget_fresh()  # It would count as a holder of the variables' containers.
    trace = SpeculativeTrace(site, scope)

    def work() -> Any:
        if site.obstacle is not None:
            refuse(site.obstacle)
        value = Truth(False)
        value.value = core.truth(condition)  # Another thread may have had it computed by now.
        writes: Writes = []
        device = condition.device
        if site.arms is not None:
            functions = [
                (lambda: condition) if arm is None else trace.function(arm) for arm in site.arms
            ]
            value, writes = _stage_branch(trace, value.value, functions)
        if site.iteration is not None and value.value is not False:
            iteration = trace.function(site.iteration)
            writes = stage_loop(trace, value.as_tensor(device), iteration, writes)
        trace.commit(writes)
        is_condition = isinstance(value, Truth) and site.jump is not ast.Return
        return value.value if is_condition else value

    return work() if thread.undo_log is not None else _attempt_or_break(site, work)


def attempt(work: Callable[[], Any]) -> tuple[Any, str]:
    """The result, or NOT_STAGED and the reason. Abandoning a trace abandons those around it."""
    if thread.undo_log is not None:
        return work(), ""
    budget.depth = budget.arms = 0
    try:
        return monitor.speculate(work), ""
    except core.Abandoned as refusal:
        return NOT_STAGED, str(refusal)


def chooser(selector: Any) -> Callable[[Sequence[Any]], Any]:
    """Merges tensors by picking the one at the position that `selector` holds."""
    made: dict[tuple[int, ...], tuple[Any, Sequence[Any]]] = {}

    def choose(options: Sequence[Any]) -> Any:
        defined = [option for option in options if option is not UNDEFINED]
        if len(defined) == 1:
            return defined[0]
        key = tuple(map(id, options))
        if key not in made:
            # With the options, which keeps their ids in use.
            made[key] = stand_in(core.choose(selector, options), options), options
        return made[key][0]

    return choose


def _attempt_or_break(site: Site, work: Callable[[], Any]) -> Any:
    record = _failures.setdefault(core.capture(), WeakKeyDictionary())
    count, reason = record.pop(site, (0, ""))
    if count < _PATIENCE or count % _RETRY_EVERY == 0 or core.is_fullgraph():
        result, reason = attempt(work)
        if result is not NOT_STAGED:
            return result
    record[site] = count + 1, reason
    core.break_graph(f"the {site.construct} on a tensor cannot be staged: {reason}")
    return NOT_STAGED


def _stage_branch(
    trace: SpeculativeTrace, flag: Any, functions: Sequence[Callable[[], Any]]
) -> tuple[Any, Writes]:
    if_true, if_false = (
        core.call_under(flag, holds, functools.partial(trace.run, function))
        for holds, function in zip((True, False), functions, strict=True)
    )
    # Past a check, the program goes on only if the other arm ran.
    outcomes = [outcome for outcome in (if_false, if_true) if not outcome.raises]
    if not outcomes:
        refuse("every path through it raises")
    return _merge_outcomes(trace, outcomes, flag)


def _merge_outcomes(
    trace: SpeculativeTrace, outcomes: Sequence[Outcome], flag: Any
) -> tuple[Any, Writes]:
    places = {key: place for outcome in outcomes for key, (place, _) in outcome.state.items()}
    added = [
        [place for place, _ in each.state.values() if _is_new_entry(place)] for each in outcomes
    ]
    keys = [[(place.key, type(place.part)) for place in each] for each in added]
    if keys[0] != keys[-1] and {key for key, _ in keys[0]} == {key for key, _ in keys[-1]}:
        refuse("the new keys or attributes, or their order, depend on the path; assign them first")
    private = trace.private - {id(place.target) for place in places.values()}
    for outcome in outcomes:
        private |= outcome.undo_log.fresh.keys()
        keep_fresh(list(outcome.undo_log.fresh.values()))
    merger = Merger(chooser(flag), private, flag.device)
    writes: Writes = []
    for key, place in places.items():
        before = place.read()
        values = [each.state[key][1] if key in each.state else before for each in outcomes]
        if trace.is_dead(place):
            merged = before if all(value is before for value in values) else UNBOUND
        else:
            merged = merger.merge(values, place)
        if merged is not before:
            writes.append((place, merged))
    result = merger.merge([outcome.value for outcome in outcomes], "the result")
    keep_fresh(merger.made)
    return result, writes


def _is_new_entry(place: Place) -> bool:
    return isinstance(place, Entry) and place.read() is UNBOUND
