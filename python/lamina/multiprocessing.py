"""Python's `multiprocessing`, and `spawn`.

A tensor in shared memory goes to another process as a handle to that memory. Any other is copied.
"""

import multiprocessing
import resource
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing import *  # noqa: F403
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
__all__ += multiprocessing.__all__

# How long a process gets to end by itself before it is killed.
_GRACE_SECONDS = 30

_sharing_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """What `set_sharing_strategy` takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The one that was last set."""
    return _sharing_strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """With "file_system", raises the limit on open files as far as the process may.

    Each shared storage has a descriptor in either case, so that none outlives a killed process.
    """
    global _sharing_strategy
    if new_strategy not in get_all_sharing_strategies():
        known = sorted(get_all_sharing_strategies())
        raise ValueError(f"the sharing strategy must be one of {known}, but got {new_strategy!r}")
    if new_strategy == "file_system":
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    _sharing_strategy = new_strategy


class ProcessException(Exception):
    """A spawned process has failed."""

    def __init__(self, msg: str, error_index: int, pid: int | None) -> None:
        super().__init__(msg, error_index, pid)
        self.msg = msg
        self.error_index = error_index
        self.pid = pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """The function of a spawned process has raised. The message has its traceback."""


class ProcessExitedException(ProcessException):
    """A spawned process has exited with an error code, or has been ended by a signal."""

    def __init__(self, msg: str, error_index: int, pid: int | None, exit_code: int) -> None:
        super().__init__(msg, error_index, pid)
        self.args = (*self.args, exit_code)
        self.exit_code = exit_code
        self.signal_name = signal.Signals(-exit_code).name if exit_code < 0 else None


def _run(fn: Callable[..., object], index: int, args: Sequence[Any], errors: Connection) -> None:
    try:
        fn(index, *args)
    except Exception:
        errors.send(traceback.format_exc())
        sys.exit(1)


class ProcessContext:
    """The processes of one `spawn`."""

    def __init__(self, processes: list[BaseProcess], errors: list[Connection]) -> None:
        self.processes = processes
        self._running = dict(enumerate(errors))

    def pids(self) -> list[int | None]:
        """The id of each process."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None) -> bool:
        """Waits until a process ends, and tells whether all have.

        If one has failed, this ends the others and raises a `ProcessException`.
        """
        sentinels = [self.processes[index].sentinel for index in self._running]
        ready = wait([*sentinels, *self._running.values()], timeout) if sentinels else []
        for index, errors in list(self._running.items()):
            if errors in ready or self.processes[index].sentinel in ready:
                self._finish(index)
        return not self._running

    def _finish(self, index: int) -> None:
        process = self.processes[index]
        with self._running.pop(index) as errors:
            try:
                trace = errors.recv() if errors.poll() else None
            except EOFError:
                trace = None
        if trace is not None:
            self._stop()
            raise ProcessRaisedException(f"process {index} raised:\n{trace}", index, process.pid)
        process.join()
        if code := process.exitcode:
            self._stop()
            cause = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit code {code}"
            message = f"process {index} terminated with {cause}"
            raise ProcessExitedException(message, index, process.pid, code)

    def _stop(self) -> None:
        for index, errors in self._running.items():
            self.processes[index].terminate()
            errors.close()
        self._running.clear()
        for process in self.processes:
            process.join(_GRACE_SECONDS)
            process.kill()
            process.join()


def start_processes(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Calls `fn(i, *args)` in each of `nprocs` new processes, with `i` counting from 0.

    With `join`, it waits for them all; if one fails, it ends the others and raises a
    `ProcessException`. Otherwise it returns them at once.
    """
    starter: Any = multiprocessing.get_context(start_method)
    processes, errors = [], []
    for index in range(nprocs):
        receiver, sender = starter.Pipe(duplex=False)
        with sender:
            processes.append(starter.Process(target=_run, args=(fn, index, args, sender)))
            processes[-1].daemon = daemon
            processes[-1].start()
        errors.append(receiver)
    context = ProcessContext(processes, errors)
    if not join:
        return context
    while not context.join():
        pass
    return None


spawn = start_processes
