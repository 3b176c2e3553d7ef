"""Spans as a tree of events, and their sums."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from lamina.profiler._recording import Span

# Each total has the events inside; its partner does not.
_TOTALS = {
    "cpu_time_total": "self_cpu_time_total",
    "device_time_total": "self_device_time_total",
    "cpu_memory_usage": "self_cpu_memory_usage",
    "device_memory_usage": "self_device_memory_usage",
}


class Interval(NamedTuple):
    """Microseconds since the first event of a profile began."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        """Its length."""
        return self.end - self.start


@dataclasses.dataclass(eq=False, slots=True)
class Event:
    """An eager op, a kernel, a stage of a compiled call or a range; or the sum of several.

    Times are in microseconds. Memory is the bytes of the results and temporaries that it fills.
    """

    key: str
    count: int = 0
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    device_time_total: float = 0.0
    self_device_time_total: float = 0.0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    device_memory_usage: int = 0
    self_device_memory_usage: int = 0
    input_shapes: list[list[int]] = dataclasses.field(default_factory=list)
    stack: list[str] = dataclasses.field(default_factory=list)  # "file:line"; costliest first.
    layers: list[str] = dataclasses.field(default_factory=list)  # Costliest first.
    thread: int = 0
    time_range: Interval = Interval(0.0, 0.0)  # noqa: RUF009  It is immutable.
    cpu_parent: "Event | None" = dataclasses.field(default=None, repr=False)
    cpu_children: list["Event"] = dataclasses.field(default_factory=list, repr=False)

    @property
    def name(self) -> str:
        """The same as `key`."""
        return self.key

    @property
    def cpu_time(self) -> float:
        """The mean of one call on the host."""
        return self.cpu_time_total / max(self.count, 1)

    @property
    def device_time(self) -> float:
        """The mean of one call on a GPU."""
        return self.device_time_total / max(self.count, 1)


def _charge(event: Event, span: Span) -> None:
    event.self_device_time_total += span.gpu_duration / 1000
    if span.device.startswith("cuda"):
        event.self_device_memory_usage += span.new_bytes
    else:
        event.self_cpu_memory_usage += span.new_bytes


def events_of(spans: Iterable[Span]) -> list[Event]:
    """In the order of their starts. The kernels of an eager op count as the op itself."""
    ordered = sorted(spans, key=lambda span: (span.start, -span.duration))
    events: list[Event] = []
    open_by_thread: dict[int, list[tuple[Span, Event]]] = {}
    for span in ordered:
        around = open_by_thread.setdefault(span.thread, [])
        end = span.start + span.duration
        while around and around[-1][0].start + around[-1][0].duration < end:
            around.pop()
        outer, parent = around[-1] if around else (None, None)
        if outer and parent and (outer.kind, span.kind) == ("op", "kernel"):
            _charge(parent, span)
            continue
        event = Event(
            span.name,
            count=1,
            self_cpu_time_total=span.duration / 1000,
            input_shapes=[list(shape) for shape in span.shapes],
            stack=[span.location] if span.location else [],
            layers=[span.layer] if span.layer else [],
            thread=span.thread,
            time_range=Interval(*((time - ordered[0].start) / 1000 for time in (span.start, end))),
            cpu_parent=parent,
        )
        _charge(event, span)
        if parent is not None:
            parent.cpu_children.append(event)
            parent.self_cpu_time_total -= span.duration / 1000
        around.append((span, event))
        events.append(event)
    for event in reversed(events):
        for total, own in _TOTALS.items():
            inside = sum(getattr(child, total) for child in event.cpu_children)
            setattr(event, total, getattr(event, own) + inside)
    return events


def sum_of(key: str, events: list[Event]) -> Event:
    """One event that stands for all of them."""
    result = Event(key)
    for field in ("count", *_TOTALS, *_TOTALS.values()):
        setattr(result, field, sum(getattr(event, field) for event in events))
    for field in ("stack", "layers"):
        costs = Counter[str]()
        for event in events:
            for place in getattr(event, field):
                costs[place] += round(1000 * (event.cpu_time_total + event.device_time_total))
        setattr(result, field, [place for place, _ in costs.most_common()])
    return result
