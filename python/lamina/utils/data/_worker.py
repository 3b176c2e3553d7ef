"""What a loader's worker process runs. Requests arrive on a socket."""

import contextlib
import dataclasses
import enum
import gc
import multiprocessing
import os
import pickle
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from lamina import _core
from lamina.utils.data import _transport
from lamina.utils.data._reader import Reader
from lamina.utils.data._snapshots import State

_SECONDS_BETWEEN_PARENT_CHECKS = 0.5


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """A worker's number, the number of workers, its seed, and its own copy of the data set."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Describes the loader worker that calls it. Gives None in any other process."""
    return _this_worker


class Command(enum.Enum):
    """The messages to a worker that get no reply."""

    REWIND = enum.auto()
    STOP = enum.auto()


class Failure:
    """An exception of a worker, in a form that always survives the journey to the loader."""

    def __init__(self, error: Exception, worker: int) -> None:
        self._summary = f"{type(error).__name__}: {error}"
        self._note = f"In DataLoader worker {worker}:\n{''.join(traceback.format_exception(error))}"
        try:
            self._pickled = pickle.dumps(error)
        except Exception:
            self._pickled = b""

    def exception(self) -> Exception:
        try:
            error: Exception = pickle.loads(self._pickled)
        except Exception:
            error = RuntimeError(self._summary)
        if isinstance(error, StopIteration):  # It would end the epoch in silence.
            error = RuntimeError(self._summary)
        error.add_note(self._note)
        return error


def serve(
    connection: Connection,
    reader: Reader,
    info: WorkerInfo,
    initialize: Callable[[int], object] | None,
    state: State | None,
) -> None:
    """Answers requests in order, until it is told to stop or its parent is gone.

    It begins at `state`, if there is one. A reply is a batch or a `Failure`, and the new state.
    """
    global _this_worker
    _this_worker = info
    # Collection was off for the fork. From now on, it passes over the parent's objects.
    gc.freeze()
    gc.enable()
    # Ctrl-C reaches the whole process group, and the parent decides what comes of it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _core.set_num_threads(1)
    _core.manual_seed(info.seed)
    random.seed(info.seed)
    np.random.seed(np.random.SeedSequence(info.seed).generate_state(4))

    failure = None
    try:
        if initialize is not None:
            initialize(info.id)
        if state is not None:
            reader.seek(state)
            reader.generators.restore(state["generators"])
    except Exception as error:
        failure = Failure(error, info.id)

    with contextlib.suppress(EOFError, ConnectionError):
        while (request := connection.recv()) is not Command.STOP:
            if request is Command.REWIND:
                reader.rewind()
                continue
            try:
                reply = _transport.pack((failure or reader.read(request), reader.state()))
            except Exception as error:
                reply = _transport.pack((Failure(error, info.id), None))
            with reply:
                reduction.send_handle(connection, reply.fileno(), None)


def _exit_with_parent() -> None:
    # The socket cannot tell: the parent's other children hold copies of its end.
    parent = multiprocessing.parent_process()
    first = os.getppid()
    while parent is not None and parent.is_alive() and os.getppid() == first:
        time.sleep(_SECONDS_BETWEEN_PARENT_CHECKS)
    os._exit(1)
