"""What outlives a call of a random program, and what happens around that call unasked."""

import collections
import contextlib
import functools
import io
import itertools
import signal
import threading

import numpy as np

import lamina
from lamina._core._marks import unwatched


class DotDict(dict):
    __getattr__ = dict.get
    __setattr__ = dict.__setitem__


class Stack(list):
    """Keeps a count beside its items."""

    pushes = 0

    def push(self, item):
        self.pushes += 1
        super().append(item)


class Slots:
    __slots__ = ("count", "vector")


class Cursor:
    """An iterator that is written in Python."""

    def __init__(self, items):
        self.items, self.position = items, 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.position == len(self.items):
            raise StopIteration
        self.position += 1
        return self.items[self.position - 1]


class State:
    def __init__(self):
        self.calls, self.log, self.seen = 0, [], {}
        self.output, self.numbers, self.tickets = io.StringIO(), itertools.count(), 0
        self.tags, self.counts = set(), collections.Counter()
        self.groups, self.stack = collections.defaultdict(list), Stack()
        self.array = np.zeros(4)
        self.view = self.array[1:3]
        self.kind = type("Kind", (), {"count": 0})
        self.module = lamina.nn.Sequential(lamina.nn.Dropout(0))
        # A counter in Python and one in a tensor, which `tick` advances in this order.
        self.ticks, self.clock = 0, lamina.tensor(0)
        self.sightings, self.readers, self.interrupts = [], [], False

    def renew(self, vectors):
        """Puts tensors of this call into every container."""
        first, second, third = vectors
        self.batch = {"gone": None, "x": first, "y": second, "z": third}
        del self.batch["gone"]
        self.ordered = collections.OrderedDict(x=second, y=third)
        self.queue = collections.deque(vectors[:2], maxlen=2)
        self.dots, self.slots = DotDict(vector=first, count=0), Slots()
        self.slots.vector, self.slots.count = second, 0
        self.module.register_buffer("vector", third)
        self.stream, self.cursor = iter(vectors * 2), Cursor(vectors)
        self.generator = (vector for vector in vectors * 2)
        vars(self).pop("cached", None)

    @property
    def ticket(self):
        self.tickets += 1
        return self.tickets

    @functools.cached_property
    def cached(self):
        return self.vector * 2

    @contextlib.contextmanager
    def section(self):
        self.log.append("enter")
        try:
            yield
        finally:
            self.log.append("exit")

    def tick(self):
        self.ticks += 1
        self.clock += 1

    def tensors(self):
        held = [self.batch, self.ordered, list(self.queue), self.dots.vector, self.slots.vector]
        return [self.vector, *held, self.module.vector]

    def observed(self):
        """All of it. This uses up the iterators."""
        return [
            [self.calls, list(self.log), [[key, value] for key, value in self.seen.items()]],
            [self.output.getvalue(), self.tickets, repr(self.numbers), self.array.tolist()],
            [
                list(self.tags),
                dict(self.counts),
                dict(self.groups),
                [*self.stack, self.stack.pushes],
            ],
            [self.dots.count, self.slots.count, self.kind.count, self.module[0].training],
            [len(list(each)) for each in (self.stream, self.cursor, self.generator)],
            [vars(self).get("cached"), self.ticks, self.clock.item()],
        ]

    # These stand for events from outside, which come whether or not their line would really run.

    @unwatched
    def signal(self):
        signal.raise_signal(signal.SIGINT if self.interrupts else signal.SIGUSR1)

    def on_signal(self, *_):
        self.sightings.append((self.ticks, self.clock.item()))
        self.vector.tolist()

    @unwatched
    def start_reader(self):
        def read():
            self.sightings.append((None, self.clock.item()))

        self.readers.append(threading.Thread(target=read))
        self.readers[-1].start()
        self.readers[-1].join(0.002)

    def check_sightings(self):
        """After a call: whatever came from outside has seen a state that eager mode has had."""
        readers, self.readers = self.readers, []
        for reader in readers:
            reader.join()
        sightings, self.sightings = self.sightings, []
        assert sum(ticks is None for ticks, _ in sightings) == len(readers), "a reader has failed"
        for ticks, clock in [*sightings, (self.ticks, self.clock.item())]:
            assert clock <= self.clock.item(), f"the clock was seen at {clock}"
            assert ticks is None or (ticks - clock in (0, 1) and ticks <= self.ticks), (
                ticks,
                clock,
            )
