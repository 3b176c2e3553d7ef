"""Lists of events, which can be summed and printed."""

import os
from collections.abc import Callable, Hashable
from operator import attrgetter

from lamina._units import format_bytes
from lamina.profiler._events import Event, sum_of

_SORT_KEYS = (
    *("count", "cpu_time", "cpu_time_total", "self_cpu_time_total"),
    *("device_time", "device_time_total", "self_device_time_total"),
    *("cpu_memory_usage", "self_cpu_memory_usage"),
    *("device_memory_usage", "self_device_memory_usage"),
)
_TEXT_COLUMNS = ("Name", "Layer", "Input Shapes", "Source Location")

type _Columns = dict[str, Callable[[Event], str]]


def _format_time(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= size:
            return f"{microseconds / size:.3f}{unit}"
    return f"{microseconds:.3f}us"


def _costliest(places: list[str]) -> str:
    return "".join(places) if len(places) <= 1 else f"{places[0]} (+{len(places) - 1})"


def _format_source(lines: list[str]) -> str:
    return _costliest(lines).removeprefix(os.getcwd() + os.sep)


def _cut_end(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else text[: max(width - 3, 0)] + "..."


def _cut_start(text: str, width: int | None) -> str:
    return _cut_end(text[::-1], width)[::-1]


def _cost_columns(title: str, kind: str, whole: float) -> _Columns:
    own_time = attrgetter(f"self_{kind}_time_total")
    own_bytes = attrgetter(f"self_{kind}_memory_usage")
    return {
        f"Self {title} %": lambda event: f"{own_time(event) / (whole or 1):.2%}",
        f"Self {title}": lambda event: _format_time(own_time(event)),
        f"{title} total": lambda event: _format_time(getattr(event, f"{kind}_time_total")),
        f"{title} time avg": lambda event: _format_time(getattr(event, f"{kind}_time")),
        f"Self {title} Mem": lambda event: format_bytes(own_bytes(event)),
    }


def _lay_out(columns: _Columns, events: list[Event]) -> list[str]:
    cells = []
    for title, cell_of in columns.items():
        texts = [cell_of(event) for event in events]
        width = max(map(len, [title, *texts]))
        align = str.ljust if title in _TEXT_COLUMNS else str.rjust
        rule = "-" * width
        cells.append([align(text, width) for text in (rule, title, rule, *texts, rule)])
    return ["  ".join(row).rstrip() for row in zip(*cells, strict=True)]


class EventList(list[Event]):
    """Events, or sums of them."""

    @property
    def self_cpu_time_total(self) -> float:
        """All the host's time that the events account for."""
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(
        self,
        group_by_input_shapes: bool = False,
        group_by_stack_n: int = 0,
        *,
        group_by_layer: bool = False,
    ) -> "EventList":
        """Sums by name, and if asked also by the operands' shapes, by source line or by layer."""
        groups: dict[Hashable, list[Event]] = {}
        for event in self:
            shapes = str(event.input_shapes) if group_by_input_shapes else None
            lines = event.stack[:group_by_stack_n]
            layers = str(event.layers) if group_by_layer else None
            groups.setdefault((event.key, shapes, layers, *lines), []).append(event)
        sums = EventList()
        for members in groups.values():
            sums.append(sum_of(members[0].key, members))
            if group_by_input_shapes:
                sums[-1].input_shapes = members[0].input_shapes
        return sums

    def total_average(self) -> Event:
        """The sum of all."""
        return sum_of("Total", self)

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
    ) -> str:
        """A row for each event, with the greatest `sort_by` first. A `row_limit` of -1 is none."""
        rows = [event for event in self if not (top_level_events_only and event.cpu_parent)]
        if sort_by is not None:
            if (key := sort_by.replace("cuda", "device")) not in _SORT_KEYS:
                raise AttributeError(
                    f"sort_by must be one of {', '.join(_SORT_KEYS)}, but got {sort_by!r}"
                )
            rows.sort(key=attrgetter(key), reverse=True)
        totals = {"CPU": self.self_cpu_time_total}
        columns: _Columns = {"Name": lambda event: _cut_end(event.key, max_name_column_width)}
        if any(event.layers for event in self):
            columns["Layer"] = lambda event: _cut_end(
                _costliest(event.layers), max_name_column_width
            )
        columns |= _cost_columns("CPU", "cpu", totals["CPU"])
        if gpu_time := sum(event.self_device_time_total for event in self):
            totals["CUDA"] = gpu_time
            columns |= _cost_columns("CUDA", "device", gpu_time)
        columns["# of Calls"] = lambda event: str(event.count)
        if any(event.input_shapes for event in self):
            columns["Input Shapes"] = lambda event: _cut_end(
                str(event.input_shapes), max_shapes_column_width
            )
        if any(event.stack for event in self):
            columns["Source Location"] = lambda event: _cut_start(
                _format_source(event.stack), max_src_column_width
            )
        lines = [] if header is None else [header]
        lines += _lay_out(columns, rows if row_limit < 0 else rows[:row_limit])
        lines += [f"Self {title} time total: {_format_time(t)}" for title, t in totals.items()]
        return "\n".join(lines) + "\n"

    def __str__(self) -> str:
        return self.table()
