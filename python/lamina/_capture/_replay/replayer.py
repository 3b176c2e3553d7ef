"""Makes the calls of one compiled function: by replay where it can, and else by tracing."""

import functools
from collections.abc import Callable
from sys import monitoring
from typing import Any

from lamina import _C
from lamina._C import replay as core
from lamina._capture._replay.entry import Entry, RecordedCall, Root
from lamina._capture._replay.read_set import Declined, ReadSet, watch
from lamina._capture._replay.snapshot import Snapshot
from lamina._capture._staging import call_staged
from lamina._core._marks import hook

# How many calls are traced before one is watched. That costs as much as several of them, so the
# wait grows for as long as nothing comes of it.
_FIRST_WAIT = 3
_LONGEST_WAIT = 8192
_REPLAYS_THAT_PAY = 64
_MOST_WATCHED = 5  # Calls in a row, until their read set has stopped growing.
_MOST_ENTRIES = 4
_OFFSET_READERS = ("as_strided", "storage_offset")


class Replayer:
    """Calls that are made on several threads at once can at worst cost it an entry."""

    def __init__(self, capture: _C.Capture) -> None:
        self.capture = capture
        self.replays = 0
        self._obstacle: tuple[str, str] | None = None  # In the latest call that was watched.
        self._difference: tuple[str, str] | None = None  # Between the latest two entries.
        self._entries: tuple[Entry, ...] = ()  # The latest to be used comes first.
        self._wait = self._countdown = _FIRST_WAIT
        self._read_set: ReadSet | None = None
        self._watched = 0
        self._replays_at_last_attempt = self._replays_at_last_entry = 0

    @hook
    def call(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Calls the function in graph mode."""
        root = (function, args, kwargs)
        if core.must_trace() or monitoring.get_tool(monitoring.DEBUGGER_ID) is not None:
            return call_staged(self.capture, *root)
        entries = self._entries
        for entry in entries:
            values = entry.replay(root)
            if isinstance(values, list):
                self.replays += 1
                if entry is not entries[0]:
                    self._put_first(entry, entry)
                return entry.build(values)
            if values == core.OTHER_VARIABLES:
                return self._learn_variables(entry, root)
            if values == core.FAILED:
                return call_staged(self.capture, *root)
        if self._countdown > 0:
            self._countdown -= 1
            return call_staged(self.capture, *root)
        return self._watch(root)

    def obstacle(self) -> tuple[str, str] | None:
        """The place and the reason, if calls are known not to be replayed."""
        is_unused = self.replays == self._replays_at_last_entry
        return self._obstacle or (self._difference if is_unused else None)

    def _put_first(self, entry: Entry, replaced: Entry | None) -> None:
        others = (each for each in self._entries if each is not replaced)
        self._entries = (entry, *others)[:_MOST_ENTRIES]

    def _watch(self, root: Root) -> Any:
        """The first call only finds the names, which a snapshot before the next one follows."""
        read_set, self._read_set = self._read_set, None
        watched, self._watched = self._watched + 1, 0
        attempt = self._wait, self._countdown, self._replays_at_last_attempt
        self._back_off()  # Now, since the call may raise.
        body = functools.partial(call_staged, self.capture, *root)
        snapshot = recording = None
        if read_set is not None:
            prepared = self._attempt(functools.partial(_prepare, root, read_set))
            if prepared is None:
                return body()
            snapshot, recording = prepared
            body = functools.partial(recording.call, body)
        result, used = watch(body)

        read_set = read_set or ReadSet()
        has_grown = read_set.absorb(used)
        if used.refusal is not None:
            self._obstacle = used.refusal
        elif not has_grown and snapshot is not None and recording is not None:
            snapshot.pin(used.identified)
            self._add(snapshot, recording, root, result)
        elif watched < _MOST_WATCHED:
            self._read_set, self._watched = read_set, watched
            self._wait, self._countdown, self._replays_at_last_attempt = attempt
        else:
            self._obstacle = "", "it runs other code on each call"
        return result

    def _attempt[T](self, step: Callable[[], T]) -> T | None:
        """An error in a step towards replay only means that the call goes on being traced."""

        def guarded() -> T | None:
            try:
                return step()
            except Exception as error:
                self._obstacle = _described(error)
                return None

        return core.with_signals_held(guarded)

    def _back_off(self) -> None:
        has_paid = self.replays - self._replays_at_last_attempt >= _REPLAYS_THAT_PAY
        self._countdown = _FIRST_WAIT if has_paid else self._wait
        self._wait = min(2 * self._countdown + 2, _LONGEST_WAIT)
        self._replays_at_last_attempt = self.replays

    def _learn_variables(self, entry: Entry, root: Root) -> Any:
        """The guards hold, so the call goes the same way, and need not be watched."""
        self._entries = tuple(each for each in self._entries if each is not entry)
        recording = RecordedCall(entry.guards, root, entry.reads_offsets)
        result = recording.call(functools.partial(call_staged, self.capture, *root))
        self._add(entry, recording, root, result)
        return result

    def _add(
        self, source: Snapshot | Entry, recording: RecordedCall, root: Root, result: object
    ) -> None:
        entry = self._attempt(functools.partial(Entry, source, recording, root, result))
        if entry is None:
            return
        entries, is_unused = self._entries, self.replays == self._replays_at_last_entry
        self._difference = entries[0].difference(root) if entries and is_unused else None
        self._obstacle, self._replays_at_last_entry = None, self.replays
        self._put_first(entry, None)


def _described(error: Exception) -> tuple[str, str]:
    """Looking at the user's objects can raise anything, and must not fail the call."""
    if isinstance(error, Declined):
        return error.args[0], error.args[1]
    return "", f"looking at what it uses has raised {error!r}"


def _prepare(root: Root, read_set: ReadSet) -> tuple[Snapshot, RecordedCall]:
    snapshot = _snapshot(root, read_set)
    reads_offsets = not read_set.attributes.isdisjoint(_OFFSET_READERS)
    return snapshot, RecordedCall(snapshot.guards, root, reads_offsets)


def _snapshot(root: Root, read_set: ReadSet) -> Snapshot:
    snapshot = Snapshot(root, read_set)
    return Snapshot(root, read_set, rates_vary=False) if snapshot.has_shared_groups() else snapshot
