"""State that a model reads and advances is followed or refused, and never frozen."""

import itertools
import random
import sys
import threading
import types

import numpy as np
import pytest

import lamina
from lamina import nn
from lamina.testing import assert_close
from tests.python.program.building import build, source_of


class Cache(nn.Module):
    def __init__(self, read):
        super().__init__()
        self.read = read
        self.register_buffer("cache", lamina.zeros(4))
        self.register_buffer("position", lamina.zeros((), dtype=lamina.long))

    def forward(self, x):
        self.cache[self.read(self.position)] = x.sum()
        self.position += 1
        return self.cache * 1


@pytest.mark.parametrize(
    "read", [int, lambda t: t.item(), lambda t: t.view(1).tolist()[0], lambda t: [0, 1, 2, 3][t]]
)
def test_a_position_that_python_reads_is_followed_or_refused_at_its_line(read):
    try:
        program = build(Cache(read), "f32[1]")
    except RuntimeError as error:
        assert "test_model_state.py:" in str(error)
    else:
        assert [program(lamina.ones(1)).sum().item() for _ in range(3)] == [1, 2, 3]


def test_the_refusal_says_what_to_do_and_that_works():
    with pytest.raises(RuntimeError, match=r"also writes to, .* as in cache\[position\]"):
        source_of(Cache(int), "f32[1]")
    program, model = (
        make(Cache(lambda t: t)) for make in (lambda m: build(m, "f32[1]"), lambda m: m)
    )
    for value in (1.0, 2.0, 3.0):
        assert_close(program(lamina.tensor([value])), model(lamina.tensor([value])))


def test_a_buffer_that_only_another_variant_writes_to_is_state_too():
    position = lamina.zeros((), dtype=lamina.long)

    def function(x):
        if len(x) > 4:
            return x * int(position)
        position.add_(1)
        return x

    with pytest.raises(RuntimeError, match="also writes to"):
        source_of(function, "f32[N]")


def test_a_buffer_that_nothing_writes_to_may_be_read():
    scale = lamina.tensor(3)
    assert build(lambda x: x * int(scale), "f32[1]")(lamina.ones(1)).item() == 3


def test_a_buffer_cannot_advance_through_numpy():
    position = lamina.zeros(1)

    def function(x):
        position.numpy()[0] += 1
        return x + position

    with pytest.raises(ValueError, match="read-only"):
        source_of(function, "f32[1]")
    assert position.item() == 0


class Model(nn.Module):
    total = 0

    def __init__(self, step):
        super().__init__()
        self.step = step
        self.calls, self.log, self.counts, self.is_first = 0, [], {"calls": 0}, True
        self.nested = types.SimpleNamespace(calls=0)
        self.ticks, self.array = itertools.count(), np.zeros(1)

    def forward(self, x):
        return self.step(self, x)


calls = 0


def attribute(self, x):
    self.calls += 1
    return x * 2 if self.calls > 1000 else x


def nested(self, x):
    self.nested.calls += 1
    return x * (self.nested.calls // 1000)


def item(self, x):
    self.counts["calls"] += 1
    return x[self.counts["calls"] // 1000]


def of_the_class(self, x):
    Model.total += 1
    return x * min(1000 // Model.total, 1)


def new_to_the_class(self, x):
    Model.created = getattr(Model, "created", 0) + 1
    return x if Model.created < 1000 else -x


per_thread = threading.local()


def of_the_thread(self, x):
    per_thread.calls = getattr(per_thread, "calls", 0) + 1
    return x if per_thread.calls < 1000 else -x


def variable(self, x):
    global calls
    calls += 1
    return x if calls % 1000 else -x


def length(self, x):
    self.log.append(None)
    return x if len(self.log) < 1000 else -x


def iterator(self, x):
    return x if next(self.ticks) < 1000 else -x


def array(self, x):
    self.array[0] += 1
    return x if self.array[0] < 1000 else -x


def caught(self, x):
    self.calls += 1
    try:
        return x if self.calls < 1000 else -x
    except Exception:
        return x


def chance(self, x):
    return x if random.random() < 0.999999 else -x


def longest(self, x):
    self.calls = max(self.calls, len(x))
    return x * self.calls


def only_when_large(self, x):
    if len(x) > 5000:
        self.calls = 1
    return x * self.calls


@pytest.mark.parametrize(
    "step",
    [attribute, nested, item, of_the_class, variable, length, iterator, array, caught, chance,
     longest, only_when_large, new_to_the_class, of_the_thread],
)  # fmt: skip
def test_python_state_that_the_model_goes_by_is_refused_at_its_line(step):
    with pytest.raises(RuntimeError, match=r"depends on `.*`.* from call to call") as caught:
        source_of(Model(step), "f32[N]")
    if step is not only_when_large:
        line = int(str(caught.value).split("test_model_state.py:")[1].split(",")[0])
        assert 0 < line - step.__code__.co_firstlineno <= 3


def test_a_first_call_that_does_other_work_is_refused():
    def step(self, x):
        gain, self.is_first = 2 if self.is_first else 3, False
        return x * gain

    with pytest.raises(RuntimeError, match="after its first call, the model does other work at"):
        source_of(Model(step), "f32[2]")


def test_flags_that_take_turns_are_refused():
    def step(self, x):
        result = x if self.is_first is True else -x
        self.is_first, self.is_second = self.is_second, self.is_first
        return result

    model = Model(step)
    model.is_second = False
    with pytest.raises(RuntimeError, match=r"`self\.is_first` changes from call to call"):
        source_of(model, "f32[2]")


def test_a_table_for_the_first_size_is_not_used_for_others():
    def step(self, x):
        if not self.log:
            self.log = [lamina.arange(len(x))]
        return x + self.log[0]

    with pytest.raises(RuntimeError, match=r"depends on `self\.log\[0\]`"):
        source_of(Model(step), "f32[N]")


def test_state_that_is_only_written_does_no_harm():
    def step(self, x):
        self.calls += 1
        self.counts["calls"] += len(x)
        self.log.append(x.shape)
        self.last = x * 2
        print(f"call {self.calls}", file=sys.stdout)
        return self.last + 1

    model = Model(step)
    assert build(model, "f32[N]")(lamina.ones(3)).tolist() == [3, 3, 3]
    assert model(lamina.ones(1)).tolist() == [3]
    assert type(model.calls) is int
