"""What grows with the length of a run: memory, and the depth of the stack."""

import ctypes
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import lamina
from lamina import nn
from tests.python.faults.children import in_child
from tests.python.graph.support import training_step

CHAIN = 100_000


def some_by_default(cases, count):
    """The cases after the first `count` run only with --exhaustive."""
    slow = pytest.mark.only_with("exhaustive")
    return [*cases[:count], *(pytest.param(case, marks=slow) for case in cases[count:])]


def chain(link, length):
    x = y = lamina.ones(2, requires_grad=True)
    for _ in range(length):
        y = link(y)
    return x, y


class Identity(lamina.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def with_hook(y):
    y = y.clone()
    y.register_hook(lambda gradient: gradient)
    return y


LINKS = {
    "saves its input": lambda y: y.abs(),
    "saves its output": lambda y: y.relu(),
    "view": lambda y: y.view(2),
    "hook": with_hook,
    "in place": lambda y: y.clone() if y.is_leaf else y.mul_(1),
    "function": Identity.apply,
    "compiled calls": lamina.compile(lambda y: y.abs()),
}


def run_and_free(name):
    def work():
        if name == "one graph":
            x, y = lamina.compile(chain)(lambda y: y.abs() * 1, CHAIN // 2)
        else:
            chain(LINKS[name], CHAIN)  # Freed with all that it has saved.
            x, y = chain(LINKS[name], CHAIN)
        y.sum().backward()
        del y
        return x.grad.tolist()

    threading.stack_size(2**20)  # Recursion would need more, at 16 bytes or more for each op.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("name", some_by_default([*LINKS, "one graph"], 4))
def test_a_chain_of_100_000_ops_runs_and_is_freed(name):
    assert in_child(run_and_free, name, LAMINA_VERIFY_IR="") == [1, 1]


class _HeapReport(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)  # The eighth is `uordblks`.


def memory_in_mib():
    """What the process holds, and what of it `malloc` has handed out."""
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _HeapReport
    return resident / 2**20, mallinfo().counts[7] / 2**20


def memory_while_training(mode, new_shapes):
    layers = [nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.ReLU(), nn.AdaptiveAvgPool1d(1)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(), nn.Linear(4, 3))
    if mode == "compiled model":
        model = lamina.compile(model)
    step = training_step(model, lamina.optim.AdamW(model.parameters()))
    if mode == "compiled step":
        step = lamina.compile(step)
    readings = []
    for number in range(1, 5001):
        # Every pair is new, and large and small ones come throughout.
        batch, length = (2 + number % 53, 8 + number % 101) if new_shapes else (8, 32)
        step(lamina.randn(batch, 2, length), lamina.randint(3, (batch,))).item()
        if number % 500 == 0:
            readings.append(memory_in_mib())
    return readings


MODES = ["eager", "compiled step", "compiled model"]


@pytest.mark.parametrize("mode", MODES)
def test_memory_is_flat_over_5000_steps(mode):
    for readings in zip(*in_child(memory_while_training, mode, False), strict=True):
        assert max(readings) - readings[0] < 1, readings


@pytest.mark.parametrize("mode", some_by_default(MODES, 2))
def test_memory_is_flat_with_a_new_shape_on_every_step(mode):
    """The caches of plans fill in the first half, and then replace one entry with another."""
    resident, in_use = zip(*in_child(memory_while_training, mode, True), strict=True)
    assert max(in_use[5:]) - min(in_use[5:]) < 2 and max(in_use) < in_use[4] + 3, in_use
    assert max(resident[5:]) < 1.1 * max(resident[:5]) < 400, resident
