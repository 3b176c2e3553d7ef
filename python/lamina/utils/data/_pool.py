"""A loader's worker processes, as the loader sees them."""

import collections
import contextlib
import gc
import os
import signal
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from multiprocessing import reduction
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

from lamina.utils.data import _transport
from lamina.utils.data._reader import Reader
from lamina.utils.data._snapshots import State
from lamina.utils.data._worker import Command, WorkerInfo, serve

# How long an idle worker gets to flush its files and leave.
_SECONDS_TO_STOP = 2
_SECONDS_BETWEEN_CHECKS = 0.5


class WorkerPool:
    """Each worker replies to its requests in order. All end on `close`, or with the pool."""

    def __init__(
        self,
        context: Any,
        states: list[State | None],
        reader: Reader,
        seed: int,
        initialize: Callable[[int], object] | None,
        stall_warning: float | None,
    ) -> None:
        self._stall_warning = stall_warning
        self._has_warned = False
        self._processes: list[BaseProcess] = []
        self._connections: list[Connection] = []
        # The worker of each request that has had no reply, oldest first.
        self.pending: collections.deque[int] = collections.deque()
        self.close = weakref.finalize(
            self, _stop, os.getpid(), self._processes, self._connections, self.pending
        )
        for worker, state in enumerate(states):
            ours, theirs = context.Pipe()
            info = WorkerInfo(worker, len(states), seed + worker, reader.dataset)
            arguments = (theirs, reader, info, initialize, state)
            process = context.Process(target=serve, args=arguments, daemon=True)
            with theirs, _collecting_no_garbage(), warnings.catch_warnings():
                # Python warns about forking with threads, but lamina's are made for it.
                warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
                process.start()
            self._processes.append(process)
            self._connections.append(ours)

    def submit(self, worker: int, request: Any) -> None:
        self.pending.append(worker)
        self._send(worker, request)

    def receive(self, timeout: float | None, in_order: bool) -> tuple[int, Any]:
        """A worker and its reply: to the oldest request if `in_order`, else the first to come."""
        candidates = [self.pending[0]] if in_order else list(self.pending)
        worker = self._wait_for(candidates, timeout)
        try:
            descriptor = reduction.recv_handle(self._connections[worker])
        except (EOFError, ConnectionError):
            self._report_death(worker)
        self.pending.remove(worker)
        return worker, _transport.unpack(descriptor)

    def _wait_for(self, candidates: list[int], timeout: float | None) -> int:
        awaited: list[Any] = [self._connections[each] for each in set(candidates)]
        awaited += [process.sentinel for process in self._processes]
        start = time.monotonic()
        while True:
            # A sentinel stays silent if the dead worker has a child, which holds a copy of it.
            ready = wait(awaited, min(timeout or _SECONDS_BETWEEN_CHECKS, _SECONDS_BETWEEN_CHECKS))
            for worker, process in enumerate(self._processes):
                if process.sentinel in ready or not process.is_alive():
                    self._report_death(worker)
            if ready:
                return next(each for each in candidates if self._connections[each] in ready)
            waited = time.monotonic() - start
            if timeout is not None and waited >= timeout:
                self.close()
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
            if self._stall_warning is not None and waited >= self._stall_warning:
                self._report_stall(candidates[0])

    def _report_stall(self, worker: int) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"the feed has stalled: {self._name(worker)} has delivered no batch for "
                f"{self._stall_warning:g} seconds. Look for a slow disk or a sample that hangs, or "
                "use more workers.",
                RuntimeWarning,
                skip_file_prefixes=(os.path.dirname(__file__),),
            )

    def _name(self, worker: int) -> str:
        return f"DataLoader worker {worker} (pid {self._processes[worker].pid})"

    def rewind(self) -> None:
        """Restarts the workers' streams. No request may be pending."""
        self._has_warned = False
        for worker in range(len(self._processes)):
            self._send(worker, Command.REWIND)

    def _send(self, worker: int, message: Any) -> None:
        try:
            self._connections[worker].send(message)
        except ConnectionError:
            self._report_death(worker)

    def _report_death(self, worker: int) -> NoReturn:
        process = self._processes[worker]
        process.join(_SECONDS_TO_STOP)
        name, status = self._name(worker), process.exitcode
        self.close()
        if status is None or status >= 0:
            raise RuntimeError(f"{name} exited unexpectedly, with status {status}")
        hint = "; the machine may have run out of memory" if -status == signal.SIGKILL else ""
        raise RuntimeError(
            f"{name} was ended by signal {-status} ({signal.strsignal(-status)}){hint}"
        )


@contextlib.contextmanager
def _collecting_no_garbage() -> Iterator[None]:
    """A forked worker must not free its parent's garbage, which may hold a GPU's resources."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _stop(
    owner: int,
    processes: list[BaseProcess],
    connections: list[Connection],
    busy: collections.deque[int],
) -> None:
    if os.getpid() != owner:  # A forked child has collected its copy of the pool.
        return
    for worker, connection in enumerate(connections):
        if worker in busy:
            processes[worker].kill()
        with connection, contextlib.suppress(ConnectionError):
            connection.send(Command.STOP)
    for process in processes:
        process.join(_SECONDS_TO_STOP)
        process.kill()
        process.join()
    busy.clear()
