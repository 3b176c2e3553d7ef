"""Running the arms of a site without committing to them."""

import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from types import FunctionType, GeneratorType
from typing import Any

from lamina._C import monitor
from lamina._C import staging as core
from lamina._capture._staging import flow, sites
from lamina._capture._staging.merge import is_tensor, refuse
from lamina._capture._staging.raises import carried_by, raise_later
from lamina._capture._staging.rewrite import arm_code
from lamina._capture._staging.sites import Arm, Site
from lamina._capture._staging.syntax import is_temporary, names_in
from lamina._core._marks import unwatched, watched
from lamina._core._undo.log import State, UndoLog, note, thread
from lamina._core._undo.places import Place, Variable, restore

# Recursion on a tensor would never end, since every arm is followed.
_DEEPEST = 64
_MOST_ARMS = 1024
# They may be due to staging itself, or mean something else further up.
_NOT_DEFERRED = (MemoryError, NameError, RecursionError, StopIteration)


class Budget(threading.local):
    """How much the outermost speculative trace of a thread has done."""

    depth = arms = loops = 0


budget = Budget()


@dataclass
class Outcome:
    """What an arm would have done."""

    state: State
    undo_log: UndoLog
    value: Any = None
    raises: bool = False


class SpeculativeTrace:
    """The variables of one visit to a site. `scope` is a function that has them in its closure."""

    def __init__(self, site: Site, scope: FunctionType) -> None:
        self._site = site
        self._namespace = scope.__globals__
        self._cells = dict(zip(scope.__code__.co_freevars, scope.__closure__ or (), strict=True))
        self.variables = [Variable(cell, name) for name, cell in self._cells.items()]
        mangled = site.context.definition.mangled
        if site.live is None:
            site.live = _live_after(site)
        self._live = site.live
        live = set(map(mangled, site.live))
        self._dead = {place.key for place in self.variables if place.name not in live}
        # These end with the frame. A closure may outlive an error, and show any other variable.
        own = site.context.locals - set(map(mangled, site.context.lasting))
        local = [each for each in self.variables if each.name in own or is_temporary(each.name)]
        self._local = {place.key for place in local}
        # Containers that nothing but their variable holds.
        self.private = {id(place.read()) for place in self.variables if _is_only_holder(place)}
        self._dies_with_frame = self.private & {id(place.read()) for place in local}

    def function(self, arm: Arm) -> Callable[[], Any]:
        code = self._site.code.get(id(arm))
        if code is None:
            code = arm_code(self._site, arm, list(self._cells), self._live)
            self._site.code[id(arm)] = code
        closure = tuple(self._cells[name] for name in code.co_freevars)
        return FunctionType(code, self._namespace, closure=closure)

    def run(self, function: Callable[[], Any], start: Iterable[tuple[Place, Any]] = ()) -> Outcome:
        """Runs an arm, after setting the places in `start`, and undoes all that."""
        if budget.depth >= _DEEPEST or budget.arms >= _MOST_ARMS:
            refuse("it has too many paths, as recursion or a long loop with an exit has")
        undo_log = UndoLog(self.variables, self._local, self._dies_with_frame)
        start = list(start)
        for place, _ in start:
            undo_log.note(place)
        restore(start)
        outcome = Outcome({}, undo_log)
        outer, thread.undo_log = thread.undo_log, undo_log
        budget.depth += 1
        budget.arms += 1
        try:
            outcome.value = monitor.call_arm(lambda: _run_arm(function, undo_log), undo_log.fresh)
        except core.Abandoned:
            raise
        except BaseException as error:
            if not isinstance(error, Exception | SystemExit) or isinstance(error, _NOT_DEFERRED):
                refuse(f"a path through it raises {type(error).__name__}")
            outcome.raises = True
            _before_deferring(error)
            raise_later(error)
        finally:
            budget.depth -= 1
            thread.undo_log = outer
            outcome.state = undo_log.undo()
        if undo_log.keeps_generator and not outcome.raises:
            refuse("it keeps a generator that it has begun to step")
        # If an op fails, all that the statement did to Python's state is undone as one.
        if any(
            fallible_op != core.latest_fallible_op()
            for fallible_op in self.visible_writes(undo_log).values()
        ):
            refuse("it changes Python's state before something that can raise")
        return outcome

    def visible_writes(self, undo_log: UndoLog) -> dict[Hashable, int]:
        """Those of `UndoLog.shared` that would outlast an exception."""
        unseen = () if undo_log.shows_objects else self._dies_with_frame
        return {
            key: fallible_op
            for key, fallible_op in undo_log.shared.items()
            if id(undo_log.before[key][0].target) not in unseen
        }

    def is_dead(self, place: Place) -> bool:
        """Whether it is a variable that is not read again before it is assigned."""
        return place.key in self._dead

    def commit(self, writes: Sequence[tuple[Place, Any]]) -> None:
        for place, _ in writes:
            if place.key not in self._local:
                note(place)
        restore(writes)


def _before_deferring(error: BaseException) -> None:
    """The user will look at what the exception holds, long after the arm has been undone."""
    held = list(carried_by(error))
    if held and budget.loops > 0:
        refuse("it raises an exception that holds values of one iteration; pass only a message")
    undo_log = thread.undo_log if not all(map(is_tensor, held)) else None
    while undo_log is not None:
        undo_log.shows_objects = True
        undo_log = undo_log.outer


@watched
def _run_arm(function: Callable[[], Any], undo_log: UndoLog) -> Any:
    try:
        return function()
    finally:
        # A generator's cleanup must be logged with what it cleans up.
        for generator in _suspended_generators(undo_log):
            try:  # noqa: SIM105  `suppress` would be watched.
                generator.close()
            except (Exception, core.Abandoned):  # Python ignores the first, and the tape knows.
                pass


@unwatched
def _suspended_generators(undo_log: UndoLog) -> list[Any]:
    generators = [each for each in undo_log.fresh.values() if type(each) is GeneratorType]
    suspended = [each for each in generators if each.gi_suspended]
    # The table, both lists, `each` and the argument.
    undo_log.keeps_generator = any(sys.getrefcount(each) > 5 for each in suspended)
    return suspended


def _live_after(site: Site) -> frozenset[str]:
    if sites.yields(site):
        site.obstacle = "it yields"
    if site.end is not None:
        return flow.live_at(site.end, site.context.live_at_end)
    return frozenset(name for name in names_in(site.parts()) if not is_temporary(name))


def _is_only_holder(place: Variable) -> bool:
    value = place.read()
    # The cell, `value`, and the argument.
    return type(value) in (list, dict, OrderedDict, deque) and sys.getrefcount(value) == 3
