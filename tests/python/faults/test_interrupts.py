"""Ctrl-C. Delays are in the main thread's processor time, which other load cannot stretch.

PYTEST_DONT_REWRITE, since an `assert` is staged only if the bytecode is that of its source.
"""

import gc
import itertools
import os
import signal
import threading
import time

import pytest

import lamina
from lamina._core._marks import unwatched
from tests.python.faults.children import in_child


def seconds_to_stop(work, is_under_way):
    """Presses Ctrl-C once `is_under_way()`."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    clock = time.pthread_getcpuclockid(threading.get_ident())
    pressed = []

    def press():
        while not is_under_way():
            time.sleep(0.01)
        pressed.append(time.clock_gettime(clock))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        work()
    return time.clock_gettime(clock) - pressed[0]


def kernels_compiled():
    return lamina.compiler.stats()["kernels_compiled"]


def interrupt_a_step(phase, checks_first):
    weight = lamina.ones(1000, requires_grad=True)
    optimizer = lamina.optim.SGD([weight], lr=1)
    traced, steps = threading.Event(), []

    @lamina.compile
    def step(sizes, repeats=0):
        if checks_first:
            assert weight.sum().isfinite()
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()
        steps.append(1)
        y = weight.detach()
        for _ in range(repeats):
            y = y.sin().flip(0) + y.sum()
        results = []
        for count, size in enumerate(sizes):
            results.append(y[:size].softmax(0))  # Each size needs a kernel of its own.
            if phase == "tracing" and count == 900:
                announce()
        announce()
        return results

    announce = unwatched(lambda: traced.set())
    before = kernels_compiled()
    work, is_under_way = {
        "tracing": (lambda: step(Endless()), traced.is_set),
        "passes": (lambda: step([5], repeats=30_000), traced.is_set),
        "kernels": (lambda: step(range(2, 1000)), lambda: kernels_compiled() > before + 5),
    }[phase]
    seconds = seconds_to_stop(work, is_under_way)
    gc.collect()  # The traceback holds the results, which would all have to be computed.
    # The call has ended before the op that could raise, and without one where it had got to.
    count = 0 if checks_first else 1
    assert (len(steps), weight.tolist()) == (count, [1 - count] * 1000)
    assert (weight.grad is None) if checks_first else weight.grad.tolist() == [1] * 1000
    assert step([2])[0].tolist() == [0.5, 0.5] and weight.tolist() == [-count] * 1000
    return seconds


class Endless:
    def __iter__(self):
        return itertools.cycle(range(2, 1000))


@pytest.mark.parametrize("checks_first", [True, False])
@pytest.mark.parametrize("phase", ["tracing", "passes", "kernels"])
def test_a_compilation_stops_and_counter_and_weights_agree(phase, checks_first, tmp_path):
    variables = {"LAMINA_CACHE_DIR": tmp_path, "LAMINA_VERIFY_IR": ""}
    assert in_child(interrupt_a_step, phase, checks_first, **variables) < 2


def interrupt_a_loop():
    count = lamina.zeros(100_000)
    step = lamina.compile(lambda: count.add_(1))

    def loop():
        while True:
            step()

    seconds = seconds_to_stop(loop, lambda: lamina.compiler.stats()["graphs_run"] > 10)
    assert count.min() == count.max() >= 10
    return seconds


def test_a_loop_of_compiled_steps_stops_between_two():
    assert in_child(interrupt_a_loop) < 2


def interrupt_with_a_handler():
    x, seen = lamina.zeros(100), []
    signal.signal(signal.SIGINT, lambda *_: seen.append(x[0].item()))
    before = kernels_compiled()

    def press():
        while kernels_compiled() == before:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    (thread := threading.Thread(target=press)).start()
    lamina.compile(lambda: [x.add_(1), *(x[:size].softmax(0) for size in range(2, 30))])()
    thread.join()
    return seen


def test_a_handler_of_the_user_runs_once_the_step_is_done(tmp_path):
    assert in_child(interrupt_with_a_handler, LAMINA_CACHE_DIR=tmp_path) == [1]
