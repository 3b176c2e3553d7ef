"""Divides the values of the dynamic sizes among the variants of a program.

A trace is right wherever its decisions on the sizes hold. For each decision, the region where the
earlier ones hold and this one does not is traced in its turn. Regions in which the model raises are
left out. A program checks its conditions, so one that is never reached is refused and not wrong.
"""

import collections
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lamina import _C
from lamina.program._call import Call
from lamina.program._tracing import Outcome, Point, RegionTracer, StateFound

type Range = tuple[int, int]  # Both ends are included.

DEFAULT_RANGE = (1, 2**20)
MOST_NAMES = 6
MOST_VARIANTS = 64
_MOST_FAILURES = 256
_MOST_FAILING_VALUES = 8
_MOST_NOTES = 8
# Large enough to stay above 1 through a network's strides.
_PREFERRED_SIZE = 521
# A size that shrinks to 1 in more places than this gets no variants for that, since those of a
# network's height and width would multiply.
_MOST_SHRINKING_STEPS = 3


@dataclass
class _Pending:
    region: _C.program.Region
    cause: _C.program.Decision | None = None  # The region is where this goes the other way.


def _restricted(
    region: _C.program.Region, decisions: Iterable[_C.program.Decision]
) -> _C.program.Region:
    for decision in decisions:
        region = region.where(decision.condition) or region
    return region


class _Explorer:
    def __init__(self, call: Call, tracer: RegionTracer, declared: dict[str, Range]) -> None:
        self.names = call.size_names
        self.tracer = tracer
        self.declared = declared
        self.whole = _C.program.region([declared.get(name, DEFAULT_RANGE) for name in self.names])
        # Distinct, so that no two sizes are equal by chance.
        self.preferred = tuple(
            min(_PREFERRED_SIZE + 2 * axis, high)
            for axis, (_, high) in enumerate(self.whole.ranges())
        )
        self.variants: list[Outcome] = []
        self.failures: list[tuple[Outcome, _C.program.Decision | None]] = []
        self.notes: dict[object, str] = {}

    def explore(self) -> None:
        pending = collections.deque([_Pending(self.whole)])
        while pending and len(self.failures) < _MOST_FAILURES:
            task = pending.popleft()
            if (point := task.region.find_point(self.preferred)) is None:
                continue
            outcome = self.tracer.trace(task.region, point)
            if outcome.error is None:
                self._add_variant(task, outcome)
            else:
                self._add_failure(task, outcome)
            pending += self._other_sides(task.region, outcome)
        if pending:
            self.notes["cut short"] = (
                f"the model raises in {_MOST_FAILURES} regions of its sizes, so the rest were not "
                "tried, and the program does not take them"
            )
        self._report_failures()

    def _describe(self, point: Point) -> str:
        return ", ".join(f"{name}={size}" for name, size in zip(self.names, point, strict=True))

    def _names_in(self, decision: _C.program.Decision) -> list[str]:
        return [name for axis, name in enumerate(self.names) if decision.condition.names_size(axis)]

    def _refusal(self, decision: _C.program.Decision, reason: str) -> RuntimeError:
        names = self._names_in(decision)
        error = RuntimeError(f"{' and '.join(names)} cannot be dynamic: {reason}")
        error.add_note(
            f"Give a fixed size, a multiple such as 32*{names[0]}, or --range {names[0]}=MIN:MAX."
        )
        return error

    def _is_open(
        self, region: _C.program.Region, decision: _C.program.Decision, most_values: int
    ) -> bool:
        """Whether it is on the value of a number that has too many to try each."""
        return decision.is_value and (
            region.count_values(decision.condition, self.preferred, most_values + 1) > most_values
        )

    def _add_failure(self, task: _Pending, outcome: Outcome) -> None:
        # The text of an error needs the values of sizes, but the failure seldom does.
        outcome.decisions = [
            each
            for each in outcome.decisions
            if not self._is_open(task.region, each, _MOST_FAILING_VALUES)
        ]
        outcome.region = _restricted(task.region, outcome.decisions)
        self.failures.append((outcome, [task.cause, *outcome.decisions][-1]))

    def _add_variant(self, task: _Pending, outcome: Outcome) -> None:
        values = [each for each in outcome.decisions if each.is_value]
        others = [each for each in outcome.decisions if not each.is_value]
        region = _restricted(task.region, others)
        for decision in values:
            if self._is_open(region, decision, MOST_VARIANTS):
                raise self._refusal(
                    decision,
                    f"the model needs a plain number{decision.place}, as a loop, a key, a text or "
                    f"NumPy does, and that number has more than {MOST_VARIANTS} values",
                )
        # A value that a comparison goes on to settle then needs no variants of its own.
        outcome.decisions = others + values
        self.variants.append(outcome)
        if len(self.variants) > MOST_VARIANTS and task.cause is not None:
            condition = task.cause.condition.describe(self.names)
            raise self._refusal(
                task.cause,
                f"the program would need more than {MOST_VARIANTS} variants, the last for whether "
                f"{condition}{task.cause.place}",
            )

    def _other_sides(self, region: _C.program.Region, outcome: Outcome) -> Iterator[_Pending]:
        floors = self._floors(region, outcome)
        for decision in outcome.decisions:
            other = region.where(decision.condition.negated())
            region = _restricted(region, [decision])
            if other is None:
                continue
            too_small = [axis for axis, floor in floors.items() if other.ranges()[axis][1] < floor]
            if not decision.is_extent or not too_small:
                yield _Pending(other, decision)
            elif outcome.error is None:
                axis, name = too_small[0], self.names[too_small[0]]
                self.notes[name] = (
                    f"{name} must be at least {floors[axis]}: below that, the model meets a size "
                    f"of 0 or 1{decision.place}"
                )

    def _floors(self, region: _C.program.Region, outcome: Outcome) -> dict[int, int]:
        """The sizes whose range ends where a network's features shrink to one pixel."""
        steps = collections.Counter[int]()
        floors = {}
        for decision in outcome.decisions:
            before, region = region.ranges(), _restricted(region, [decision])
            for axis, (low, _) in enumerate(region.ranges()):
                if decision.is_extent and low > before[axis][0]:
                    steps[axis] += 1
                    floors[axis] = low
        return {
            axis: low
            for axis, low in floors.items()
            if steps[axis] > _MOST_SHRINKING_STEPS and self.names[axis] not in self.declared
        }

    def _is_fixed(self, name: str) -> bool:
        """Whether the model takes only one value of a size."""
        axis = self.names.index(name)
        return len({end for each in self.variants for end in each.region.ranges()[axis]}) == 1

    def _report_failures(self) -> None:
        for outcome, cause in self.failures:
            error = outcome.error
            assert error is not None
            if not self.variants or cause is None:
                if outcome.point:
                    error.add_note(f"It was traced with {self._describe(outcome.point)}.")
                raise error
            failure = f"the model raises {type(error).__name__}: {error}"
            if all(name in self.declared or self._is_fixed(name) for name in self._names_in(cause)):
                point = self._describe(outcome.point)
                raise self._refusal(cause, f"with {point}, {failure}") from error
            left_out = outcome.region.simplified(outcome.point).describe(self.names)
            self.notes.setdefault(
                (type(error), cause.place),
                f"the program does not take {left_out}: with {self._describe(outcome.point)}, "
                + failure,
            )


def find_variants(call: Call, declared: dict[str, Range]) -> tuple[list[Outcome], list[str]]:
    """The variants, from general to special, and notes on the sizes that they leave out."""
    if len(call.size_names) > MOST_NAMES:
        raise ValueError(f"there may be {MOST_NAMES} dynamic sizes, but got {call.size_names}")
    tracer = RegionTracer(call)
    while True:
        explorer = _Explorer(call, tracer, declared)
        try:
            explorer.explore()
        except StateFound:
            continue
        for variant in explorer.variants:
            variant.region = variant.region.simplified(variant.point)
        variants = sorted(
            explorer.variants, key=lambda each: sum(a == b for a, b in each.region.ranges())
        )
        return variants, list(explorer.notes.values())[:_MOST_NOTES]
