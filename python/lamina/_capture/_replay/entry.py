"""One recorded call: when it may be replayed, and how."""

from collections.abc import Callable
from typing import Any

from lamina._C import replay as core
from lamina._capture._replay.read_set import Declined
from lamina._capture._replay.result import Builder, Result
from lamina._capture._replay.snapshot import Label, Snapshot
from lamina._core import _random
from lamina._core._marks import hook

type Root = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


class RecordedCall:
    """The core's record of one traced call, from just before it."""

    def __init__(self, guards: core.Guards, root: Root, reads_offsets: bool) -> None:
        self.recorder = core.new_recorder(guards, root, reads_offsets)
        self.variables = guards.check(root)[2]
        self.reads_offsets = reads_offsets

    @hook
    def call(self, body: Callable[[], Any]) -> Any:
        return body() if self.recorder is None else self.recorder.call(body)


class Entry:
    """Holds none of the objects or tensors that the call has used."""

    def __init__(
        self,
        source: "Snapshot | Entry",
        recording: RecordedCall,
        root: Root,
        result: object,
    ) -> None:
        """Raises `Declined`. From an entry, it takes the guards and learns what varies."""
        self.guards: core.Guards = source.guards
        self.settings: dict[Callable[[], object], object] = source.settings
        self.generators: list[tuple[int, int]] = source.generators
        self.reads_offsets = recording.reads_offsets
        self._labels: list[Label] = (
            source.labels() if isinstance(source, Snapshot) else source._labels
        )
        recorder = recording.recorder
        if recorder is not None and recorder.obstacle()[1]:
            raise Declined(*recorder.obstacle())
        changed, _, variables = self.guards.check(root)
        if isinstance(source, Snapshot):
            # An equal object in the place of another is a change too.
            changed = self.guards.first_replaced() if changed is None else changed
            if changed is not None:
                raise Declined(self._labels[changed].place, f"it changes {self._labels[changed]}")
        if changed is not None or recorder is None:
            raise Declined("", "another thread changes what it uses")
        # How far the call has advanced each generator.
        self._draws: list[int] = [
            variables[position] - recording.variables[position] for _, position in self.generators
        ]
        earlier = source if isinstance(source, Entry) else None
        if earlier is not None and earlier._draws != self._draws:
            raise Declined("", "another thread draws from its random generator")
        parts = Result(result, self.guards, root)
        plan = recorder.finish(parts.tensors, None if earlier is None else earlier.plan)
        if plan is None:
            place, reason = recorder.obstacle()
            raise Declined(place, reason or "it passes other numbers to its ops on each call")
        self.plan: core.ReplayPlan = plan
        self.build: Builder = parts.build

    def replay(self, root: Root) -> list[Any] | int:
        """What `build` takes, or the reason for a miss."""
        for read, value in self.settings.items():
            if read() != value:
                return -1
        if not self.generators:
            return core.replay(self.guards, self.plan, root, None)
        return self._replay_with_draws(root)

    def difference(self, root: Root) -> tuple[str, str]:
        """For a call that has missed: the place and the reason."""
        changed = self.guards.check(root)[0]
        if changed is None:
            return "", "the sizes or layouts of its tensors, or the thread's modes, keep changing"
        label = self._labels[changed]
        is_argument = label.kind and not label.name
        return label.place, f"{'an argument' if is_argument else label} keeps changing"

    def _replay_with_draws(self, root: Root) -> list[Any] | int:
        reserved: list[tuple[Any, int, int]] = []

        def reserve(picks: list[Any], variables: list[Any]) -> bool:
            wanted = [
                (picks[pick], variables[position], count)
                for (pick, position), count in zip(self.generators, self._draws, strict=True)
            ]
            if _random._move_offsets(
                [(generator, start, start + count) for generator, start, count in wanted]
            ):
                reserved.extend(wanted)
            return bool(reserved)

        values = core.replay(self.guards, self.plan, root, reserve)
        if values == core.FAILED:
            _random._move_offsets(
                [(generator, start + count, start) for generator, start, count in reserved]
            )
        return values
