"""Calls that cannot be replayed, or only if replay follows how they read their state."""

import collections
import functools
import operator
import random
import sys
import time
import types

import numpy as np
import pytest

import lamina
from tests.python.graph.replaying import STEADY, replays
from tests.python.graph.support import line_of


def impure_functions():
    """Each gives a function that has to run on every call, and what `explain` says of it."""
    state = types.SimpleNamespace(count=0, last=lamina.zeros(1))
    log, numbers, array = [], iter(range(1000)), np.zeros(1)
    counter = lamina.zeros(1)

    def counts(x):
        state.count += 1
        return x + state.count

    def keeps(x):
        previous, state.last = state.last, state.last + x
        return previous + 0

    def appends(x):
        log.append(1)
        return x * len(log)

    def reads_a_value(x):
        total = counter.item()
        counter.add_(1)
        return x + total

    def reads_an_array(x):
        array[0] += 1
        return x * float(array[0])

    generator = random.Random(0)
    return {
        "changes a SimpleNamespace": counts,
        "changes a Tensor": keeps,
        "changes a list": appends,
        "item": reads_a_value,
        "ndarray": reads_an_array,
        "range_iterator": lambda x: x + next(numbers),
        "Random": lambda x: x + generator.random(),
        "Random ": lambda x: x * sorted([1, 2, 3], key=lambda _: generator.random())[0],
    }


@pytest.mark.parametrize("reason", impure_functions())
def test_what_cannot_be_accounted_for_is_never_replayed(reason):
    compiled, eager = lamina.compile(impure_functions()[reason]), impure_functions()[reason]
    for _ in range(3 * STEADY):
        assert compiled(lamina.ones(1)).item() == eager(lamina.ones(1)).item()
    assert replays(compiled) == 0
    expected = "Python reads the values" if reason == "item" else reason.strip()
    assert expected in lamina.explain(compiled)


def test_explain_names_the_line_that_prevents_replay(capsys):
    def function(x):
        y = x + 1
        print(time.time())
        return y

    compiled = lamina.compile(function)
    for _ in range(STEADY):
        compiled(lamina.ones(1))
    assert len(capsys.readouterr().out.splitlines()) == STEADY
    assert f"{line_of(function, 'print')} because it uses `" in lamina.explain(compiled)


def test_explain_names_what_keeps_changing():
    config = types.SimpleNamespace()
    function = lamina.compile(lambda x: x * config.step)
    for config.step in range(3 * STEADY):
        assert function(lamina.ones(1)).item() == config.step
    assert "through `config` keeps changing" in lamina.explain(function)


def test_attributes_that_are_named_by_strings():
    class Holder:
        pass

    holder, name = Holder(), "size"
    for read in (
        lambda: getattr(holder, name),
        lambda: vars(holder)[name],
        lambda: holder.__dict__[name],
        lambda: functools.reduce(getattr, [name], holder),
        lambda: int("{0.size}".format(holder)),  # noqa: UP030, UP032
    ):
        function = lamina.compile(lambda x, read=read: x * read())
        for holder.size in [1] * STEADY + [2]:
            assert function(lamina.ones(1)).item() == holder.size


def test_state_that_is_read_by_reflection():
    class Settings:
        template, name, size = "{0.size}", "size", 1

        def method(self):
            pass

    class Forwarding:
        __getitem__ = object.__getattribute__

        def __getattribute__(self, name):
            return object.__getattribute__(settings, name)

    settings, forwarding, plain_one = Settings(), Forwarding(), Forwarding()
    for read in (
        lambda: int(settings.template.format(settings)),
        lambda: int(next(map(settings.template.format, [settings]))),
        lambda: getattr(settings.method, settings.name),
        lambda: operator.attrgetter(settings.name)(settings),
        lambda: forwarding.size,
        lambda: plain_one["size"],
        lambda: settings.queue.maxlen,
        lambda: int(settings.method.__doc__),
    ):
        function = lamina.compile(lambda x, read=read: x * read())
        for size in [1] * 2 * STEADY + [2]:
            settings.size = Settings.method.size = plain_one.size = size
            settings.queue, Settings.method.__doc__ = collections.deque(maxlen=size), str(size)
            assert function(lamina.ones(1)).item() == size


def test_a_call_that_cannot_be_replayed_is_seldom_watched():
    watched = []

    @lamina.compile
    def function(x):
        watched.append(sys.monitoring.get_tool(sys.monitoring.OPTIMIZER_ID) is not None)
        return x + 1

    for _ in range(1000):
        function(lamina.ones(1))
    assert watched[:3] == [False] * 3
    assert 0 < sum(watched) < 20
