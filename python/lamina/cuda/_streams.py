"""Streams and events.

A graph runs on the streams that are current when it is flushed. So whatever switches streams, or
marks or awaits a point in one, first breaks the graph of a compiled call.
"""

from __future__ import annotations

from lamina import _C
from lamina._core import _types
from lamina.cuda import _devices
from lamina.cuda._devices import Gpu, break_graph, index_of

_SWITCH = "it switches to another CUDA stream"


class Stream:
    """An ordered queue of work on one GPU. New ones come in turn from a pool of 32 for each."""

    def __init__(self, device: Gpu = None, priority: int = 0) -> None:
        if priority != 0:
            raise NotImplementedError(f"all streams have priority 0, but got {priority}")
        self._core = _C.cuda.new_stream(index_of(device))

    @classmethod
    def _wrap(cls, core: _C.cuda.Stream) -> Stream:
        wrapper = cls.__new__(cls)
        wrapper._core = core
        return wrapper

    @property
    def device(self) -> _types.device:
        """The GPU that runs the work."""
        return self._core.device()

    @property
    def cuda_stream(self) -> int:
        """The driver's handle, for other libraries. It belongs to the GPU's primary context."""
        return self._core.handle()

    def query(self) -> bool:
        """Whether all work so far has finished."""
        break_graph("it asks whether a CUDA stream has finished")
        return self._core.is_idle()

    def synchronize(self) -> None:
        """Waits for all work so far. Raises what a kernel's check has found."""
        break_graph("it waits for a CUDA stream")
        self._core.synchronize()

    def _record_use(self, tensor: _C.TensorBase) -> None:
        """Implements `Tensor.record_stream`."""
        break_graph("it ties the memory of a tensor to a CUDA stream")
        _C.cuda.record_stream(tensor, self._core)

    def record_event(self, event: Event | None = None) -> Event:
        """Marks the end of the work so far with an event, by default a new one."""
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Makes later work of this stream start after an event."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Makes later work of this stream start after the other's work so far."""
        self.wait_event(stream.record_event())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.cuda_stream == other.cuda_stream

    def __hash__(self) -> int:
        return hash(self.cuda_stream)

    def __repr__(self) -> str:
        return f"<lamina.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


def core_of(stream: Stream) -> _C.cuda.Stream:
    """The core's stream behind an argument."""
    if not isinstance(stream, Stream):
        raise TypeError(f"expected a cuda.Stream, but got {type(stream).__name__}")
    return stream._core


class Event:
    """A point in a stream's work. Until it is recorded, it counts as done."""

    def __init__(self, enable_timing: bool = False) -> None:
        self._is_timed = bool(enable_timing)
        self._core: _C.cuda.Event | None = None
        self.device: _types.device | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Marks the end of the work so far in a stream, by default the current one."""
        target = core_of(current_stream() if stream is None else stream)
        break_graph("it records a CUDA event")
        self._core, self.device = target.record(self._is_timed), target.device()

    def wait(self, stream: Stream | None = None) -> None:
        """Makes later work of a stream, by default the current one, start after this point."""
        target = core_of(current_stream() if stream is None else stream)
        if self._core is not None:
            break_graph("it makes a CUDA stream wait for an event")
            target.wait(self._core)

    def query(self) -> bool:
        """Whether the work before this point has finished."""
        return self._core is None or self._core.done()

    def synchronize(self) -> None:
        """Waits for the work before this point."""
        if self._core is not None:
            self._core.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """Milliseconds from this event to another. Both need `enable_timing`, and must be done."""
        if self._core is None or end_event._core is None:
            raise ValueError("the time between two events is known only once both are recorded")
        return self._core.milliseconds_until(end_event._core)


def current_stream(device: Gpu = None) -> Stream:
    """The stream that this thread's work on a GPU goes to."""
    return Stream._wrap(_C.cuda.current_stream(index_of(device)))


def default_stream(device: Gpu = None) -> Stream:
    """The current stream of every thread that has not chosen another."""
    return Stream._wrap(_C.cuda.default_stream(index_of(device)))


def set_stream(stream: Stream | None) -> None:
    """Makes a stream and its GPU current on this thread. None changes nothing."""
    if stream is None:
        return
    core = core_of(stream)
    if stream != current_stream(core.device()):
        break_graph(_SWITCH)
        core.make_current()
    _devices.set_device(core.device())


class StreamContext:
    """A context in which a stream and its GPU are current. None changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream
        self._previous: list[tuple[Stream, int]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            previous = current_stream(core_of(self.stream).device()), _devices.current_device()
            set_stream(self.stream)
            self._previous.append(previous)

    def __exit__(self, *exception: object) -> None:
        if self.stream is None:
            return
        stream, index = self._previous.pop()
        try:
            set_stream(stream)
        finally:  # The work that this flushes may raise.
            stream._core.make_current()
            _devices.set_device(index)


def stream(stream: Stream | None) -> StreamContext:
    """A context in which a stream and its GPU are current."""
    return StreamContext(stream)
