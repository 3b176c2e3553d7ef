"""Reading one batch, in whichever process does that."""

import enum
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from lamina.utils.data._snapshots import (
    Generators,
    State,
    is_stateful,
    own_state,
    restore_own_state,
)
from lamina.utils.data.dataset import IterableDataset, _samples_at


class End(enum.Enum):
    """What a reader gives in place of a batch when its stream has run out."""

    OF_STREAM = enum.auto()


class Remainder[Item](Iterator[Item]):
    """What is left of an iterator, which may start again on `iter` or when asked after its end."""

    def __init__(self, iterator: Iterator[Item]) -> None:
        self._iterator = iterator

    def __next__(self) -> Item:
        try:
            return next(self._iterator)
        except StopIteration:
            self._iterator = iter(())
            raise


class Reader:
    """Answers requests. A request is what the sampler gave; a stream needs only their number."""

    def __init__(
        self, dataset: Any, collate: Callable[[Any], Any], batch_size: int | None, drop_last: bool
    ) -> None:
        """`batch_size` is None if a request is one index. Only a stream needs its true value."""
        self.dataset = dataset
        self.generators = Generators(dataset)
        self._collate = collate
        self._batch_size = batch_size
        self._drop_last = drop_last
        self.rewind()

    def rewind(self) -> None:
        self._samples: Iterator[Any] | None = None
        self._stateful_iterator: Iterator[Any] | None = None
        self._reads = 0
        self._has_ended = False
        # The generators as the stream began, if only reading it again leads back to a place in it.
        self._start: State | None = None

    def let_go(self) -> None:
        """Lets an abandoned stream clean up. `state` still tells how far it got."""
        self._samples = iter(())

    def read(self, request: Any) -> Any:
        is_batched, dataset = self._batch_size is not None, self.dataset
        if not isinstance(dataset, IterableDataset):
            return self._collate(_samples_at(dataset, request) if is_batched else dataset[request])
        if self._samples is None:
            self._samples = self._open_stream()
        self._reads += 1
        wanted = self._batch_size or 1
        samples = list(itertools.islice(self._samples, wanted))
        if len(samples) < wanted:
            self._has_ended = True
            if not samples or self._drop_last:
                return End.OF_STREAM
        return self._collate(samples if is_batched else samples[0])

    def state(self) -> State:
        """Where the reader stands. Under "stream" is its place in a stream that it has begun."""
        state: State = {"generators": self.generators.state(), "dataset": own_state(self.dataset)}
        if self._reads:
            state["stream"] = {
                "reads": self._reads,
                "has_ended": self._has_ended,
                "start": self._start,
                "iterator": own_state(self._stateful_iterator),
            }
        return state

    def seek(self, state: State) -> None:
        """Returns to the place in the data of `state`. It leaves the generators as they are."""
        restore_own_state(self.dataset, state["dataset"])
        if (stream := state.get("stream")) is None:
            return
        with self.generators.rewound(stream["start"]):
            if stream["has_ended"]:
                self._samples = iter(())
            elif stream["start"] is None:
                self._samples = self._open_stream()
                restore_own_state(self._stateful_iterator, stream["iterator"])
            else:
                for _ in range(stream["reads"]):
                    self.read(None)
        self._reads, self._has_ended = stream["reads"], stream["has_ended"]

    def _open_stream(self) -> Iterator[Any]:
        start = self.generators.state()
        iterator = iter(self.dataset)
        if is_stateful(iterator):
            self._stateful_iterator = iterator
        elif not is_stateful(self.dataset):
            self._start = start
        return Remainder(iterator)
