"""Collects the core's spans, and the ranges that Python code marks, for each running profiler."""

import contextlib
import os
import re
import threading
import time
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from lamina import _C
from lamina._core._marks import unwatched


class Span(NamedTuple):
    """A `Span` of runtime/profiler.h, or a range. Times are nanoseconds of the monotonic clock."""

    kind: str  # "op", "stage", "kernel" or "range"
    name: str
    location: str
    shapes: Sequence[Sequence[int]]
    thread: int
    start: int
    duration: int
    new_bytes: int = 0
    device: str = "cpu"
    bytes_in_use: int = 0
    gpu_start: int = 0
    gpu_duration: int = 0
    layer: str = ""  # Such as "layer2.0.conv1 (Conv2d)". A fused kernel may have several.


def _span(kind: str, name: str, place: str, *fields: Any) -> Span:
    """From the core's fields, whose `place` is "file:line" or "file:line in layer"."""
    parts = re.fullmatch(r"(.*:\d+) in (.*)", place)
    location, layer = parts.groups() if parts else (place, "")
    return Span(kind, name, location, *fields)._replace(layer=layer)


_running: list["Collector"] = []
_lock = threading.RLock()


def _forget_parent() -> None:
    global _lock
    _lock = threading.RLock()
    _running.clear()


os.register_at_fork(after_in_child=_forget_parent)


def _hand_out_spans() -> None:
    spans = [_span(*fields) for fields in _C.profiler.take_spans()]
    for recording in _running:
        recording.spans += spans
    if len(spans) == _C.profiler.max_spans:
        warnings.warn(
            f"the profile is full, and has only the first {len(spans):,} ops and kernels",
            stacklevel=5,
        )


class Collector:
    """All threads' spans, from construction until `finish`. Several may run at once."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        with _lock:
            _hand_out_spans()
            _running.append(self)
            _C.profiler.set_enabled(True)

    def finish(self) -> list[Span]:
        """Stops, and waits for the kernels that are still on a GPU."""
        with _lock:
            if self in _running:  # Or else it belongs to the parent of this process.
                try:
                    _hand_out_spans()
                finally:
                    _running.remove(self)
                    _C.profiler.set_enabled(bool(_running))
        return self.spans


class record_function(contextlib.ContextDecorator):
    """Names a block or a function in profiles. `args` is a remark, which is added to the name.

    Put it around a compiled call. Inside one it covers only the tracing, since the ops run later.
    """

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name = name if args is None else f"{name} ({args})"
        self._starts: list[int] = []

    def _recreate_cm(self) -> "record_function":
        return record_function(self.name)  # A decorated function may run on several threads.

    @unwatched
    def __enter__(self) -> Self:
        self._starts.append(time.monotonic_ns())
        return self

    @unwatched
    def __exit__(self, *exception: object) -> None:
        start = self._starts.pop()
        for recording in _running:
            duration = time.monotonic_ns() - start
            thread = threading.get_native_id()
            recording.spans.append(Span("range", self.name, "", (), thread, start, duration))
