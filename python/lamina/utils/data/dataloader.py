"""The loader, which reads batches in this process or in workers."""

from __future__ import annotations

import itertools
import multiprocessing
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.context import BaseContext
from typing import Any

import lamina.distributed as dist
from lamina._core import _types
from lamina.random import Generator
from lamina.utils.data._collate import default_collate, default_convert
from lamina.utils.data._passes import LocalPass, Pass, WorkerPass
from lamina.utils.data._prefetch import OnDevice
from lamina.utils.data._progress import Progress, at_start_of_pass, without_draws
from lamina.utils.data._random import host_stream
from lamina.utils.data._reader import Reader
from lamina.utils.data._snapshots import (
    Generators,
    State,
    is_stateful,
    own_state,
    restore_own_state,
)
from lamina.utils.data._worker import get_worker_info
from lamina.utils.data.dataset import Dataset, IterableDataset, _length
from lamina.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

# The samplers are built from these, so a later change would have no effect.
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


class DataLoader[Sample]:
    """An iterable of batches.

    Args:
        batch_size: How many samples `collate_fn` merges. With None, they come one by one.
        shuffle, sampler, batch_sampler: At most one of these sets the order: a new random one on
            each pass, an iterable of indices, or an iterable of lists of them.
        num_workers: How many processes read ahead, by `prefetch_factor` batches each (default 2).
            Each seeds lamina, NumPy and `random` from `generator`, its number and the rank, and
            then calls `worker_init_fn(id)`. They are forked, unless `multiprocessing_context` says
            otherwise.
        pin_memory: Pins each batch, if there is a GPU to copy it to.
        drop_last: Leaves out a short last batch, so that all batches have one shape.
        timeout: The seconds to wait for a worker's batch, or 0 for no limit.
        persistent_workers: Keeps the workers from one pass to the next.
        in_order: If false, workers' batches come as soon as they are ready.
        device: Where to deliver the tensors of each batch, and anything else in it that has a
            method `to`. A GPU gets the next batch while it computes on the present one.
        stall_warning: The seconds to wait for a worker's batch before a warning, which comes once
            in a pass. With None there is none.
    """

    def __init__(
        self,
        dataset: Dataset[Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        in_order: bool = True,
        device: _types.DeviceLike | None = None,
        stall_warning: float | None = 30,
    ) -> None:
        if num_workers < 0 or timeout < 0:
            raise ValueError(
                f"num_workers and timeout cannot be negative: {num_workers}, {timeout}"
            )
        if stall_warning is not None and not stall_warning > 0:
            raise ValueError(f"stall_warning must be positive or None, but got {stall_warning}")
        if prefetch_factor is not None and prefetch_factor < 1:
            raise ValueError(f"prefetch_factor must be at least 1, but got {prefetch_factor}")
        worker_options = {
            "prefetch_factor": prefetch_factor,
            "persistent_workers": persistent_workers,
            "multiprocessing_context": multiprocessing_context,
            "timeout": timeout,
        }
        for name, value in worker_options.items():
            if value and not num_workers:
                raise ValueError(f"{name} needs num_workers above 0")
        orders = bool(shuffle) + (sampler is not None) + (batch_sampler is not None)
        if orders > 1:
            raise ValueError("shuffle, sampler and batch_sampler are mutually exclusive")
        if orders and isinstance(dataset, IterableDataset):
            raise ValueError("an IterableDataset has its own order: it takes no shuffle or sampler")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("batch_sampler is mutually exclusive with batch_size and drop_last")
        if batch_size is None and drop_last:
            raise ValueError("drop_last needs a batch_size")

        source: Any = dataset
        if isinstance(dataset, IterableDataset):
            sampler = itertools.repeat(0)
        elif sampler is None:
            sampler = (
                RandomSampler(source, generator=generator) if shuffle else SequentialSampler(source)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = (prefetch_factor or 2) if num_workers else None
        self.persistent_workers = persistent_workers
        self.in_order = in_order
        self.device = None if device is None else _types.device(device)
        self.stall_warning = stall_warning
        self._progress: Progress | None = None
        # What `load_state_dict` has left for the next pass.
        self._loaded: State | None = None
        self._persistent_pass: WorkerPass | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and hasattr(self, "_persistent_pass"):
            raise ValueError(f"{name} cannot be changed once a DataLoader is made")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_progress": None, "_persistent_pass": None}

    def __len__(self) -> int:
        """The number of batches. For a stream, it is an estimate from the stream's length."""
        if not isinstance(self.dataset, IterableDataset):
            return _length(self._requests())
        samples = range(_length(self.dataset))
        return len(BatchSampler(samples, self.batch_size or 1, self.drop_last))

    def __iter__(self) -> Iterator[Any]:
        batches = self._start_pass()
        return batches if self.device is None else OnDevice(batches, self.device)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that the latest pass delivered.

        It holds the random generators of this process and of the workers, and the `state_dict` of
        each sampler, data set or data set's iterator that has one.
        """
        return {
            "sizes": self._sizes(),
            "rank": _rank(),
            "num_workers": self.num_workers,
            "generators": self._generators().state(),
            "samplers": [own_state(sampler) for sampler in self._samplers()],
            "pass": self._loaded or (self._progress and self._progress.state()),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass go on where `state_dict` was taken, or follow a finished one.

        It restores the default generators of lamina, Python and NumPy at once, unless another rank
        saved them.
        """
        if missing := sorted(self.state_dict().keys() - state_dict.keys()):
            raise ValueError(f"this is not the state of a DataLoader: it lacks {missing}")
        place = state_dict["pass"]
        if place and not place["is_finished"]:
            self._check_can_resume(state_dict)
        if place and state_dict["num_workers"] != self.num_workers:
            place = {**place, "readers": []}
        is_own = state_dict["rank"] == _rank()
        if place and not is_own:
            place = without_draws(place)
        if not place or place["is_finished"]:
            for sampler, state in zip(self._samplers(), state_dict["samplers"], strict=False):
                restore_own_state(sampler, state)
        if place and place["is_finished"] and not self.num_workers:
            for reader in place["readers"]:
                restore_own_state(self.dataset, reader["dataset"])
        if is_own:
            self._generators().restore(state_dict["generators"])
        if self._persistent_pass is not None:
            self._persistent_pass.close()
        self._loaded, self._progress = place, None

    def _check_can_resume(self, state: Mapping[str, Any]) -> None:
        if state["sizes"] != self._sizes():
            raise ValueError(
                f"a pass can go on only with the same batches, but it began with {state['sizes']} "
                f"and this DataLoader has {self._sizes()}"
            )
        depends_on_workers = isinstance(self.dataset, IterableDataset) or is_stateful(self.dataset)
        if depends_on_workers and state["num_workers"] != self.num_workers:
            raise ValueError(
                "each worker has its own place in a stream or a data set with a state, so "
                f"num_workers must stay {state['num_workers']}, but is {self.num_workers}"
            )

    def _start_pass(self) -> Pass:
        loaded, self._loaded = self._loaded, None
        resumed = None if loaded is None or loaded["is_finished"] else loaded
        seed = resumed["seed"] if resumed and resumed["seed"] is not None else self._draw_seed()
        batches: LocalPass | WorkerPass
        if not self.num_workers:
            batches = LocalPass(self, self._reader())
        elif self._persistent_pass is not None and self._persistent_pass.has_workers():
            batches = self._persistent_pass
            batches.rewind()
        else:
            states = resumed["readers"] if resumed else []
            if loaded and not resumed and self.persistent_workers:
                states = [at_start_of_pass(state) for state in loaded["readers"]]
            batches = WorkerPass(self, self._reader(), seed, states)
            if self.persistent_workers:
                self._persistent_pass = batches
        self._progress = Progress(self._samplers(), self._generators(), seed)
        batches.start(self._progress, self._progress.requests(self._requests(), resumed), resumed)
        return batches

    def _draw_seed(self) -> int:
        # Drawn without workers too, so that their number does not change the shuffle. Ranks are
        # usually seeded alike, for equal weights, but must not augment alike.
        return int(host_stream(self.generator).integers(1 << 62, size=_rank() + 1)[-1])

    def _reader(self) -> Reader:
        batch_size = None if self.batch_sampler is None else self.batch_size or 1
        return Reader(self.dataset, self.collate_fn, batch_size, self.drop_last)

    def _requests(self) -> Iterable[Any]:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def _samplers(self) -> list[Any]:
        """What gives the requests, the sampler that it wraps, and so on."""
        chain = [self._requests()]
        while (inner := getattr(chain[-1], "sampler", None)) is not None and inner is not chain[-1]:
            chain.append(inner)
        return chain

    def _generators(self) -> Generators:
        # A stand-in, since the progress of a pass must not keep the loader and its workers alive.
        options = types.SimpleNamespace(generator=self.generator)
        return Generators(options, self.dataset, *self._samplers())

    def _length_if_known(self) -> int | None:
        try:
            return len(self)
        except (TypeError, NotImplementedError):
            return None

    def _sizes(self) -> dict[str, int | None]:
        return {"batch_size": self.batch_size, "batches": self._length_if_known()}


def _rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0
