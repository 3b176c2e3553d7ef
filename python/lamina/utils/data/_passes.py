"""The iterators of a loader: one reads in this process, the other in workers."""

from __future__ import annotations

import itertools
import multiprocessing
from collections.abc import Iterator
from typing import Any, Protocol

from lamina import cuda
from lamina.utils.data._collate import map_leaves
from lamina.utils.data._pool import WorkerPool
from lamina.utils.data._progress import Progress, at_start_of_pass
from lamina.utils.data._reader import End, Reader
from lamina.utils.data._snapshots import State
from lamina.utils.data._worker import Failure

type Requests = Iterator[tuple[int, Any]]


class _Settings(Protocol):
    """What a pass reads of its loader."""

    in_order: bool
    multiprocessing_context: Any
    num_workers: int
    persistent_workers: bool
    pin_memory: bool
    prefetch_factor: int | None
    stall_warning: float | None
    timeout: float
    worker_init_fn: Any

    def _length_if_known(self) -> int | None: ...


class Pass(Iterator[Any]):
    """One pass over a loader. It does not refer to the loader, which may own it."""

    progress: Progress

    def __init__(self, loader: _Settings) -> None:
        self._pins = loader.pin_memory and cuda.is_available()
        self._length = loader._length_if_known()

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("this DataLoader has no length")
        return self._length

    def __next__(self) -> Any:
        try:
            batch = self._next_batch()
        except StopIteration:
            self.progress.is_finished = True
            raise
        return map_leaves(_pin, batch) if self._pins else batch

    def _next_batch(self) -> Any:
        raise NotImplementedError


def _pin(leaf: Any) -> Any:
    return leaf.pin_memory() if hasattr(leaf, "pin_memory") else leaf


class LocalPass(Pass):
    """Reads each batch when it is asked for, with the script's own generators."""

    def __init__(self, loader: _Settings, reader: Reader) -> None:
        self._reader = reader
        super().__init__(loader)

    def __del__(self) -> None:
        self._reader.let_go()

    def start(self, progress: Progress, requests: Requests, resumed: State | None) -> None:
        reader = self._reader
        self.progress, self._requests = progress, requests
        progress.readers = lambda: [reader.state()]
        # The generators that the next batch was first read with, if the script has drawn since.
        self._earlier_generators: State | None = None
        if resumed and resumed["readers"]:
            (state,) = resumed["readers"]
            reader.seek(state)
            if resumed["has_looked_ahead"]:
                self._earlier_generators = state["generators"]

    def _next_batch(self) -> Any:
        if self._earlier_generators is not None:
            earlier, self._earlier_generators = self._earlier_generators, None
            with self._reader.generators.rewound(earlier):
                return self._next_batch()
        batch = self._reader.read(next(self._requests)[1])
        if batch is End.OF_STREAM:
            raise StopIteration
        return batch


class WorkerPass(Pass):
    """Deals requests to the workers in turn: each reply earns its worker the next request."""

    def __init__(
        self, loader: _Settings, reader: Reader, seed: int, states: list[State | None]
    ) -> None:
        """Each worker begins at its entry of `states`, if there is one."""
        super().__init__(loader)
        context = loader.multiprocessing_context or multiprocessing.get_context("fork")
        self._states = list(states) or [None] * loader.num_workers
        self._pool = WorkerPool(
            context, self._states, reader, seed, loader.worker_init_fn, loader.stall_warning
        )
        self._first_turns = list(range(loader.num_workers)) * (loader.prefetch_factor or 2)
        self._timeout = loader.timeout or None
        self._in_order = loader.in_order
        self._is_persistent = loader.persistent_workers

    def has_workers(self) -> bool:
        return self._pool.close.alive

    def close(self) -> None:
        self._pool.close()

    def rewind(self) -> None:
        """Drops what is left of the last pass, and restarts the workers' streams."""
        while self._pool.pending:
            self._receive(in_order=False)
        self._pool.rewind()
        self._states = [at_start_of_pass(state) for state in self._states]

    def start(self, progress: Progress, requests: Requests, resumed: State | None) -> None:
        self.progress, self._requests = progress, requests
        progress.readers = self._states.copy
        for worker in resumed["turns"] if resumed and resumed["readers"] else self._first_turns:
            self._deal(worker)

    def _deal(self, worker: int) -> None:
        for number, request in itertools.islice(self._requests, 1):
            self.progress.pending.append((number, worker))
            self._pool.submit(worker, request)

    def _receive(self, in_order: bool) -> tuple[int, Any]:
        worker, (reply, state) = self._pool.receive(self._timeout, in_order)
        pending = self.progress.pending
        pending.remove(next(each for each in pending if each[1] == worker))
        self._states[worker] = state or self._states[worker]
        return worker, reply

    def _next_batch(self) -> Any:
        while self._pool.pending:
            worker, reply = self._receive(self._in_order)
            if reply is End.OF_STREAM:
                continue
            self._deal(worker)
            if isinstance(reply, Failure):
                raise reply.exception()
            return reply
        if not self._is_persistent:
            self.close()
        raise StopIteration
