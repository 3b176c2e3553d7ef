"""How far a pass over a loader has got, and the way back to that place.

The order is not stored. The samplers are put back as the pass found them, and are run again.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lamina.utils.data._reader import Remainder
from lamina.utils.data._snapshots import Generators, State, own_state, restore_own_state


class Progress:
    """The record of one pass. It outlives the pass, so it holds no worker and no iterator."""

    def __init__(self, samplers: list[Any], generators: Generators, seed: int) -> None:
        self._samplers = samplers
        self._generators = generators
        self.seed = seed
        self.is_finished = False
        # The number of each request that has been dealt but not delivered, with its worker.
        self.pending: list[tuple[int, int]] = []
        # The state of each reader after its last delivered batch, or None before the first.
        self.readers: Callable[[], list[State | None]] = list
        self._drawn = 0
        self._skipped: list[int] = []
        self._start: State = {}
        self._before_look_ahead: State | None = None

    def requests(self, source: Iterable[Any], resumed: State | None) -> Iterator[tuple[int, Any]]:
        """The numbered requests of the pass; if it is `resumed`, those that were not delivered."""
        if resumed is None:
            self._start = {
                "samplers": [own_state(sampler) for sampler in self._samplers],
                "at_iter": self._generators.state(),
                "at_next": None,
            }
            return self._numbered(Remainder(iter(source)), {})
        self._start, self._drawn = dict(resumed["start"]), resumed["drawn"]
        self._skipped = sorted(resumed["undelivered"])
        for sampler, state in zip(self._samplers, self._start["samplers"], strict=True):
            restore_own_state(sampler, state)
        with self._generators.rewound(self._start["at_iter"]):
            rest = Remainder(iter(source))
            self._generators.restore(self._start["at_next"])
            drawn = enumerate(itertools.islice(rest, self._drawn))
            again = {number: request for number, request in drawn if number in self._skipped}
        return self._numbered(rest, again)

    def _numbered(self, rest: Iterator[Any], again: dict[int, Any]) -> Iterator[tuple[int, Any]]:
        def draw() -> tuple[int, Any]:
            if self._skipped:
                number = self._skipped.pop(0)
                return number, again.pop(number)
            if not self._drawn:  # Most samplers shuffle now, rather than on `iter`.
                self._start["at_next"] = self._generators.state()
            request = next(rest)
            self._drawn += 1
            return self._drawn - 1, request

        return iter(draw, None)

    def look_ahead(self) -> None:
        """Keeps `state` as it is until `catch_up`, while a batch is read before its time."""
        self._before_look_ahead = {**self.state(), "has_looked_ahead": True}

    def catch_up(self) -> None:
        """Says that the script has all batches so far."""
        self._before_look_ahead = None

    def state(self) -> State:
        return self._before_look_ahead or {
            "seed": self.seed,
            "is_finished": self.is_finished,
            "start": dict(self._start),
            "drawn": self._drawn,
            "undelivered": [number for number, _ in self.pending] + self._skipped,
            "turns": [worker for _, worker in self.pending],
            "readers": self.readers(),
            "has_looked_ahead": False,
        }


def at_start_of_pass(reader: State | None) -> State | None:
    """What a reader carries over from one pass into the next."""
    return reader and {**reader, "stream": None}


def without_draws(state: State) -> State:
    """The place alone, for another rank, which must not shuffle or augment as the saver did."""
    readers = []
    for reader in state["readers"]:
        if reader is not None:
            stream = reader.get("stream")
            if "state_dict" in reader["dataset"] or (stream and stream["iterator"]):
                raise ValueError(
                    "the data set has a state of its own, so each rank must load the state that "
                    "its own DataLoader saved"
                )
            stream = stream and {**stream, "start": {}, "has_ended": False}
            reader = {**reader, "generators": None, "stream": stream}
        readers.append(reader)
    start = {**state["start"], "at_iter": None, "at_next": None}
    return {**state, "seed": None, "start": start, "readers": readers, "has_looked_ahead": False}
