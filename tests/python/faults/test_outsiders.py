"""Signal handlers and other threads are no part of a compiled call. They see computed state.

PYTEST_DONT_REWRITE, since an `assert` is staged only if the bytecode is that of its source.
"""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import lamina
from lamina import nn, tensor
from lamina._capture._staging import control
from tests.python.faults.children import in_child


class Stop(Exception):
    pass


class Training:
    """After each step, the counter, the schedule and the weights say how many there have been."""

    def __init__(self):
        self.weight, self.steps = nn.Parameter(lamina.zeros(64)), 0
        self.optimizer = lamina.optim.SGD([self.weight], lr=1.0)
        self.schedule = lamina.optim.lr_scheduler.LambdaLR(self.optimizer, lambda _: 1.0)

    def step(self, x):
        self.optimizer.zero_grad()
        loss = (self.weight * -x).sum()
        assert loss.isfinite()
        loss.backward()
        if loss > 1:  # Never.
            self.weight.detach().fill_(-1)
            self.steps = self.steps + 0
        self.optimizer.step()
        self.steps += 1
        self.schedule.step()

    def counts(self):
        return [int(self.weight[0]), self.steps, self.schedule.last_epoch]


def counts_seen_by_a_handler(ends):
    training, seen = Training(), []
    step = lamina.compile(training.step, fullgraph=True)

    def handler(*_):
        seen.append(training.counts())
        if ends:
            raise Stop

    signal.signal(signal.SIGALRM, signal.default_int_handler if ends == "Ctrl-C" else handler)
    step(lamina.ones(64))
    for attempt in range(60):
        count = len(seen)
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-3 + attempt * 3e-5)
            while len(seen) == count or ends:
                step(lamina.ones(64))
        except (Stop, KeyboardInterrupt):
            seen.append(training.counts())
            training.steps = training.schedule.last_epoch = seen[-1][0]
    return seen


@pytest.mark.parametrize("ends", [False, True, "Ctrl-C"])
def test_a_signal_at_any_moment_finds_one_point_of_the_eager_program(ends):
    seen = in_child(counts_seen_by_a_handler, ends)
    assert len(seen) == (120 if ends is True else 60)
    for updates, steps, epochs in seen:
        assert updates >= steps >= epochs >= updates - 1 >= 0


def signals_in_the_first_calls():
    """Those calls are watched for replay. Counts the exceptions that arrive in a sound state."""

    def handler(*_):
        raise Stop

    signal.signal(signal.SIGALRM, handler)
    count = 0
    for attempt in range(150):
        step = lamina.compile(Training().step, fullgraph=True)
        for _ in range(3):
            step(lamina.ones(64))
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-4 + attempt * 1e-4)
            while signal.getitimer(signal.ITIMER_REAL)[0] > 0:
                step(lamina.ones(64))
            time.sleep(0.1)
        except Stop:
            count += lamina.is_grad_enabled()
    return count


def test_preparing_for_replay_neither_loses_a_handlers_exception_nor_leaves_a_mode_on():
    assert in_child(signals_in_the_first_calls) == 150


def signals_in_a_loop():
    before, after, log, limit = tensor(0), tensor(0), [], tensor(1.0)

    @lamina.compile(fullgraph=True)
    def function(x):
        before.add_(1)
        log.append("before")
        while x * 1 < limit:
            x = x * 1
        log.append("after")
        after.add_(1)
        return x

    def look(*_):
        log.append([before.item(), after.item()])
        if len(log) == 3:
            limit.zero_()

    def stop(*_):
        raise Stop

    for _ in range(10):  # So that it is replayed.
        function(tensor(2.0))
    log.clear()
    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    function(tensor(0.0))
    signal.signal(signal.SIGALRM, stop)
    limit.fill_(1)
    try:
        function(tensor(0.0))
    except Stop:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return log, before.item(), after.item()


def test_a_handler_runs_inside_a_staged_loop():
    log, before, after = in_child(signals_in_a_loop)
    assert (log, before, after) == (["before", [11, 10], [11, 10], "after", "before"], 12, 11)


def stop_a_loop_by_a_flag(way):
    stop = threading.Event()

    @lamina.compile
    def function(x):
        while x.sum() > 0 and not stop.is_set():
            x = x * 1
        return x

    if way == "signal":
        signal.signal(signal.SIGALRM, lambda *_: stop.set())
        signal.setitimer(signal.ITIMER_REAL, 0.3)
    else:
        threading.Timer(0.3, stop.set).start()
    return function(lamina.ones(1)).item()


@pytest.mark.parametrize("way", ["signal", "thread"])
def test_a_loop_sees_a_flag_that_is_set_from_outside(way):
    assert in_child(stop_a_loop_by_a_flag, way) == 1


def test_handlers_are_as_they_were_after_a_call():
    earlier = signal.signal(signal.SIGUSR1, print)

    @lamina.compile
    def function(x):
        signal.signal(signal.SIGUSR1, signal.signal(signal.SIGUSR1, signal.SIG_IGN))
        return x + 1

    function(lamina.ones(1))
    assert signal.signal(signal.SIGUSR1, earlier) is print


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_pool_computes_with_the_calls_tensors(is_compiled):
    experts = [nn.Linear(4, 4) for _ in range(3)]
    layers = [lamina.compile(expert, disable=not is_compiled) for expert in experts]

    def ensemble(x):
        hidden = x * 2
        return sum(pool.map(lambda layer: layer(hidden), layers))

    with ThreadPoolExecutor(2) as pool:
        compiled = lamina.compile(ensemble, fullgraph=True)
        for x in lamina.randn(12, 4):
            assert lamina.allclose(compiled(x), sum(expert(x * 2) for expert in experts), atol=1e-6)


def test_a_thread_sees_earlier_writes_and_does_not_change_earlier_reads():
    @lamina.compile
    def step(weight, buffer):
        weight.add_(buffer)
        saved = pool.submit(weight.tolist).result()
        doubled = buffer * 2
        pool.submit(buffer.fill_, 100).result()
        return saved, doubled.tolist(), (weight + buffer).tolist()

    with ThreadPoolExecutor(1) as pool:
        assert step(lamina.zeros(1), lamina.ones(1)) == ([1], [2], [101])


def test_a_condition_may_be_computed_from_outside_while_it_is_being_staged(monkeypatch):
    class Interrupted(control.SpeculativeTrace):
        def __init__(self, *arguments):
            pool.submit(total.item).result()
            super().__init__(*arguments)

    monkeypatch.setattr(control, "SpeculativeTrace", Interrupted)
    total = tensor(0.0)
    function = lamina.compile(lambda x: x * 2 if total.add_(x) > 0 else x, fullgraph=True)
    with ThreadPoolExecutor(1) as pool:
        assert function(tensor(3.0)).item() == 6


def watch_a_training():
    training, seen, done = Training(), [], threading.Event()
    step = lamina.compile(training.step, fullgraph=True)

    def watch():
        while not done.is_set():
            seen.append(training.weight[0].item())
            time.sleep(1e-4)

    (thread := threading.Thread(target=watch)).start()
    while len(seen) < 100:
        step(lamina.ones(64))
    done.set()
    thread.join()
    return seen, training.counts()


def test_a_thread_may_read_the_weights_at_any_moment():
    seen, (updates, steps, epochs) = in_child(watch_a_training)
    assert seen == sorted(seen) and seen[0] >= 0 and updates == steps == epochs >= seen[-1]
