"""The profiler that users hold."""

import enum
import json
import os
import socket
import time
from collections.abc import Callable, Iterable
from typing import Self

from lamina import cuda
from lamina.profiler._events import events_of
from lamina.profiler._recording import Collector, Span, record_function
from lamina.profiler._schedule import ProfilerAction
from lamina.profiler._table import EventList
from lamina.profiler._trace import write_trace

_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


class ProfilerActivity(enum.Enum):
    """Whose time is measured."""

    CPU = 0
    CUDA = 2


def supported_activities() -> set[ProfilerActivity]:
    """CPU, and CUDA if there is a GPU."""
    return set(ProfilerActivity) if cuda.is_available() else {ProfilerActivity.CPU}


class profile:
    """A block in which every thread's eager ops, kernels, compilations and ranges are measured.

    Memory and source lines are always recorded, so `profile_memory` and `with_stack` add nothing;
    nor does `with_modules`, which in PyTorch concerns only TorchScript. With a `schedule`, call
    `step` after each step; the results are those of the last cycle, or of all with `acc_events`.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[["profile"], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        if with_flops:
            raise NotImplementedError("the profiler does not count operations: with_flops=True")
        self.activities = set(activities or ProfilerActivity)
        if unknown := self.activities - set(ProfilerActivity):
            raise TypeError(f"activities must be members of ProfilerActivity, but got {unknown}")
        self.schedule = schedule
        self.on_trace_ready = on_trace_ready
        self.record_shapes = record_shapes
        self.acc_events = acc_events
        self.step_num = 0
        self.current_action = ProfilerAction.NONE
        self._is_running = False
        self._collector: Collector | None = None
        self._step_range: record_function | None = None
        self._spans: list[Span] = []
        self._metadata: dict[str, object] = {}

    def start(self) -> None:
        """Starts, as entering the block does."""
        if self._is_running:
            raise RuntimeError("the profiler is already running")
        self._is_running = True
        self._begin_step()

    def stop(self) -> None:
        """Stops, and calls `on_trace_ready` if it was recording."""
        if not self._is_running:
            raise RuntimeError("the profiler is not running")
        self._is_running = False
        self._end_step(ends_cycle=True)

    def step(self) -> None:
        """Tells the schedule that the next step begins."""
        if not self._is_running:
            raise RuntimeError("the profiler is not running")
        self.step_num += 1
        is_last = self.current_action is ProfilerAction.RECORD_AND_SAVE
        self._end_step(ends_cycle=is_last or self._action() not in _RECORDING)
        self._begin_step()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def events(self) -> EventList:
        """Every event, in the order of their starts."""
        events = events_of(self._finished_spans())
        on_host = ProfilerActivity.CPU in self.activities
        return EventList(event for event in events if on_host or event.device_time_total)

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        *,
        group_by_layer: bool = False,
    ) -> EventList:
        """The events summed by name, and if asked also by the operands' shapes, line or layer."""
        return self.events().key_averages(
            group_by_input_shape, group_by_stack_n, group_by_layer=group_by_layer
        )

    def add_metadata(self, key: str, value: str) -> None:
        """Adds a string to the trace's file."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Adds what a JSON text holds to the trace's file."""
        self._metadata[key] = json.loads(value)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace for Perfetto, compressed if the name ends in `.gz`."""
        write_trace(path, self._finished_spans(), self._metadata)

    def _finished_spans(self) -> list[Span]:
        if self._collector is not None:
            raise RuntimeError("the profiler is still recording; read it after its block ends")
        return self._spans

    def _action(self) -> ProfilerAction:
        return self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD

    def _begin_step(self) -> None:
        self.current_action = self._action()
        if self.current_action not in _RECORDING:
            return
        self._collector = self._collector or Collector()
        if self.schedule:
            self._step_range = record_function(f"ProfilerStep#{self.step_num}").__enter__()

    def _end_step(self, ends_cycle: bool) -> None:
        if self._step_range is not None:
            self._step_range.__exit__()
            self._step_range = None
        if self._collector is None or not ends_cycle:
            return
        recording, self._collector = self._collector, None
        earlier = self._spans if self.acc_events else []
        self._spans = earlier + [self._as_asked_for(span) for span in recording.finish()]
        if self.on_trace_ready is not None:
            self.on_trace_ready(self)

    def _as_asked_for(self, span: Span) -> Span:
        if span.shapes and not self.record_shapes:
            span = span._replace(shapes=())
        if span.gpu_duration and ProfilerActivity.CUDA not in self.activities:
            span = span._replace(gpu_duration=0)
        return span


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle's trace to a new file in a folder."""

    def write(profiler: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' if use_gzip else ''}"
        profiler.export_chrome_trace(os.path.join(dir_name, name))

    return write
