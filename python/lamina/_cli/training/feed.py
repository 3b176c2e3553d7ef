"""The training batches of a run.

Each is a function of the seed, its number and the rank alone. So the number of workers changes
nothing, and one rank's place in its loader is that of all.
"""

import enum
import functools
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import lamina
from lamina._cli.inference.predictor import loaded
from lamina._cli.training.task import Task


class Stream(enum.IntEnum):
    """The uses of randomness. Resumed runs rely on these numbers."""

    ORDER = 1
    TRAINING_BATCH = 2
    STEP = 4


class _Numbers:
    """The sampler. It has no end, so that a resumed run may have more epochs."""

    def __init__(self, first: int) -> None:
        self._first = first

    def __iter__(self) -> Iterator[int]:
        return itertools.count(self._first)

    def state_dict(self) -> dict[str, int]:
        return {"first": self._first}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._first = state["first"]


class Feed:
    """This rank's share of the training data of a task, on its device."""

    def __init__(self, task: Task[Any], first_step: int = 0) -> None:
        self._task = task
        settings, batch_size = task.settings, task.batch_size
        self.images_per_step: int = batch_size * task.ranks.count * settings.accumulate
        # Without a short last batch, one graph serves every step.
        self.steps_per_epoch: int = len(task.train_set) // self.images_per_step
        if self.steps_per_epoch == 0:
            is_plain = self.images_per_step == batch_size
            total = "" if is_plain else f", which makes {self.images_per_step} images in a step"
            raise ValueError(
                f"--batch-size is {batch_size}{total}, but there are only "
                f"{len(task.train_set)} training images"
            )
        self._order = functools.lru_cache(1)(self._order_of_epoch)
        numbers = _Numbers(first_step * settings.accumulate)
        self.loader = loaded(self._batch, numbers, settings.workers, task.ranks.device)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """For each step, the batches that it accumulates."""
        return itertools.batched(self.loader, self._task.settings.accumulate)

    def seed(self, stream: Stream, number: int) -> int:
        """A seed that differs with the stream, the number and the rank."""
        key = (stream, number, self._task.ranks.index)
        sequence = np.random.SeedSequence(self._task.settings.seed, spawn_key=key)
        return int(sequence.generate_state(1, np.uint64)[0])

    def _order_of_epoch(self, epoch: int) -> Sequence[int]:
        task = self._task
        seeds = np.random.SeedSequence(task.settings.seed, spawn_key=(Stream.ORDER, epoch))
        return task.order(np.random.default_rng(seeds), task.batch_size * task.ranks.count)

    def _batch(self, number: int) -> Any:
        task = self._task
        epoch, position = divmod(number, self.steps_per_epoch * task.settings.accumulate)
        start = (position * task.ranks.count + task.ranks.index) * task.batch_size
        indices = self._order(epoch)[start : start + task.batch_size]
        lamina.manual_seed(seed := self.seed(Stream.TRAINING_BATCH, number))
        random.seed(seed)
        np.random.seed(divmod(seed, 1 << 32))
        return task.collate(task.predictor.map(task.train_set.__getitem__, indices))
