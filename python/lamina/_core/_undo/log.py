"""The undo logs of Python's state: one for each arm, and one for what follows a fallible op."""

import sys
import threading
import weakref
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Sequence
from typing import Any

from lamina._C import staging as core
from lamina._core._marks import unwatched
from lamina._core._undo.places import End, Entry, Items, Place, Variable, restore

type State = dict[Hashable, tuple[Place, Any]]  # By `Place.key`.


def _forget_unseen(states: Sequence[State]) -> None:
    """Drops the places that only the log still holds, with the tensors that they held."""
    holds = Counter(id(place.target) for state in states for place, _ in state.values())
    for state in states:
        for key in list(state):
            target = id(state[key][0].target)
            if sys.getrefcount(state[key][0].target) == holds[target] + 1:
                holds[target] -= 1
                del state[key]


def _swapped(state: State) -> State:
    """Restores every place, and returns what each held instead."""
    other = {key: (place, place.read()) for key, (place, _) in state.items()}
    restore(state.values())
    return other


class UndoLog:
    """What one run of one arm has changed, and what it has made."""

    def __init__(
        self, variables: Iterable[Variable], local: Container[Hashable], private: Container[int]
    ) -> None:
        """`local` has the keys of the function's own variables.

        `private` has the ids of the containers that nothing but one of those holds.
        """
        self.before: State = {place.key: (place, place.read()) for place in variables}
        # The places that are not local, each with the fallible op when it was first written.
        self.shared: dict[Hashable, int] = {}
        self.fresh: dict[int, object] = {}
        self.private = private
        self.keeps_generator = False
        self.shows_objects = False  # Through an exception, which may lead to private ones.
        self.outer = thread.undo_log
        self._local = local

    def note(self, place: Place) -> None:
        if isinstance(place, End | Items):
            place = Items(place.target)  # All of it, so that the arms can be compared.
        if id(place.target) in self.fresh or place.key in self.shared or place.key in self._local:
            return
        self.shared[place.key] = core.latest_fallible_op()
        if place.key not in self.before:
            self.before[place.key] = place, place.read()

    def undo(self) -> State:
        """Restores every place, and returns what each held instead."""
        _forget_unseen([self.before])
        self.shared = {
            key: fallible_op for key, fallible_op in self.shared.items() if key in self.before
        }
        return _swapped(self.before)


class _Epoch:
    """The writes between one fallible op and the next."""

    def __init__(self, fallible_op: int) -> None:
        self.fallible_op = fallible_op
        self.state: State = {}
        self.steps: State = {}  # Changes of lists and deques, which are undone one by one.

    def note(self, place: Place) -> None:
        if isinstance(place, End | Items):
            self.steps[id(place)] = place, not place.read() if type(place) is End else place.read()
        elif place.key not in self.state:
            self.state[place.key] = place, place.read()

    @unwatched
    def swap(self) -> None:
        self.state = _swapped(self.state)
        self.steps = {key: _swapped({key: step})[key] for key, step in reversed(self.steps.items())}


class _Epochs(list[_Epoch]):
    """Those since the last flush. The tape owns them."""

    @unwatched
    def prune(self) -> None:
        _forget_unseen([each for epoch in self for each in (epoch.state, epoch.steps)])


class _Thread(threading.local):
    def __init__(self) -> None:
        self.undo_log: UndoLog | None = None  # Of the innermost arm that is running.
        self.epochs: weakref.ref[_Epochs] | None = None


thread = _Thread()


def note(place: Place) -> None:
    """Announces a write."""
    if thread.undo_log is not None:
        thread.undo_log.note(place)
    elif fallible_op := core.latest_fallible_op():
        epochs = thread.epochs() if thread.epochs else None
        if not epochs:
            epochs = _Epochs()
            thread.epochs = weakref.ref(epochs)
        if not epochs or epochs[-1].fallible_op != fallible_op:
            epochs.append(_Epoch(fallible_op))
            core.on_rollback(epochs[-1].swap, epochs.prune if len(epochs) == 1 else None)
        epochs[-1].note(place)


@unwatched
def note_attribute(owner: object, name: str) -> None:
    """For a function that is marked as pure, before it changes an attribute that exists."""
    if core.is_speculating():
        note(Entry(vars(owner), name, f"`{name}` of a {type(owner).__name__}"))


@unwatched
def outside_arms(action: str) -> None:
    """Abandons the speculative trace, if there is one. `action` is such as "uses a MapTensor"."""
    if thread.undo_log is not None:
        core.break_graph(f"it {action}")
