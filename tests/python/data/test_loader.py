import gc
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import lamina
from lamina.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info


class Calls(Dataset):
    def __init__(self, function, length=6):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


class Shares(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return iter(range(7) if worker is None else [range(5), range(5, 7)][worker.id])


def lists(batches):
    return [batch.tolist() for batch in batches]


@pytest.fixture(autouse=True)
def no_worker_outlives_its_test():
    yield
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 2}, [[0, 1], [2, 3], [4]]),
        ({"batch_size": 2, "drop_last": True}, [[0, 1], [2, 3]]),
        ({"batch_size": 2, "sampler": [4, 4, 1]}, [[4, 4], [1]]),
        ({"batch_sampler": [[3], [0, 1, 2]]}, [[3], [0, 1, 2]]),
        ({"batch_size": None}, [0, 1, 2, 3, 4]),
        ({"sampler": []}, []),
    ],
)
def test_batches_come_in_order(options, expected, workers):
    loader = DataLoader(np.arange(5), num_workers=workers, **options)
    assert lists(loader) == lists(loader) == expected
    assert len(loader) == len(expected)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0, 1], [2, 3], [4, 5], [6]]),
        ({"num_workers": 2}, [[0, 1], [5, 6], [2, 3], [4]]),
        (
            {"num_workers": 2, "drop_last": True, "persistent_workers": True},
            [[0, 1], [5, 6], [2, 3]],
        ),
    ],
)
def test_streams(options, expected):
    loader = DataLoader(Shares(), batch_size=2, **options)
    assert lists(loader) == lists(loader) == expected


def test_the_shuffle_does_not_depend_on_the_workers():
    def epochs(**options):
        lamina.manual_seed(1)
        loader = DataLoader(range(12), 4, shuffle=True, **options)
        return lists(loader), lists(loader)

    assert epochs() == epochs(num_workers=3) == epochs(num_workers=2, persistent_workers=True)


def test_random_streams_differ_by_worker_and_epoch_but_repeat_under_a_seed():
    def draws():
        source = Calls(lambda _: [lamina.rand(()).item(), np.random.rand(), random.random()], 4)
        generator = lamina.Generator().manual_seed(5)
        loader = DataLoader(source, None, num_workers=2, generator=generator)
        return [value for sample in [*loader, *loader] for value in sample]

    assert len(set(draws())) == 24
    assert draws() == draws()


@pytest.mark.parametrize("dtype", [lamina.float16, lamina.bfloat16])
def test_workers_run_tensor_ops_after_the_parent_has_used_its_threads(dtype):
    def sample(index):
        x = lamina.full((256, 256), index, dtype=dtype)
        return (x @ x)[0, :2]

    expected = [[sample(index).tolist()] for index in range(3)]
    assert lists(DataLoader(Calls(sample, 3), num_workers=2)) == expected


def test_large_requests_and_replies_do_not_deadlock():
    indices = [list(range(200_000))] * 4
    loader = DataLoader(range(200_000), batch_sampler=indices, collate_fn=np.array, num_workers=1)
    assert [batch[-1] for batch in loader] == [199_999] * 4


def test_each_worker_is_initialized_with_its_own_data_set():
    def initialize(worker):
        get_worker_info().dataset.function = lambda _: worker

    loader = DataLoader(Calls(None, 4), None, num_workers=2, worker_init_fn=initialize)
    assert list(loader) == [0, 1, 0, 1]
    assert get_worker_info() is None


def test_out_of_order_batches_pass_a_slow_one():
    gate = multiprocessing.get_context("fork").Event()
    source = Calls(lambda index: (index or gate.wait()) and index, 2)
    batches = iter(DataLoader(source, None, num_workers=2, in_order=False))
    assert next(batches) == 1
    gate.set()
    assert list(batches) == [0]


def test_persistent_workers_start_afresh_after_a_break():
    source = Calls(lambda index: [index, os.getpid()])
    loader = DataLoader(source, None, num_workers=2, persistent_workers=True)
    first = next(iter(loader))
    second = list(loader)
    assert second[0] == first and [index for index, _ in second] == list(range(6))


def test_an_exception_keeps_its_type_and_place_and_the_pass_goes_on():
    batches = iter(DataLoader(Calls(lambda index: 6 // (index - 1), 3), None, num_workers=2))
    assert next(batches) == -6
    with pytest.raises(ZeroDivisionError, match=r"(?s)worker 1.*6 // \(index - 1\)"):
        next(batches)
    assert list(batches) == [6]


def raise_local_error(_):
    class Local(Exception):
        pass

    raise Local("oops")


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (raise_local_error, RuntimeError, "Local: oops"),
        (lambda _: next(iter(())), RuntimeError, "StopIteration"),
        (lambda _: threading.Lock(), TypeError, "cannot pickle"),
        (lambda _: os._exit(3), RuntimeError, r"worker 0 \(pid \d+\) exited .* status 3"),
        (lambda _: os.kill(os.getpid(), signal.SIGKILL), RuntimeError, "signal 9.*out of memory"),
    ],
)
def test_other_failures_of_a_worker(function, error, message):
    with pytest.raises(error, match=message):
        list(DataLoader(Calls(function), None, num_workers=1))


def test_timeout():
    loader = DataLoader(Calls(lambda _: signal.pause()), num_workers=1, timeout=0.05)
    with pytest.raises(RuntimeError, match="timed out"):
        list(loader)


def test_leaving_a_loop_ends_busy_workers():
    loader = DataLoader(Calls(lambda index: index and signal.pause()), None, num_workers=2)
    assert list(itertools.islice(loader, 1)) == [0]
    assert not multiprocessing.active_children()


def test_workers_end_when_their_parent_is_killed():
    script = (
        "import os, signal; from lamina.utils.data import DataLoader\n"
        "for _ in DataLoader(range(99), None, num_workers=2): os.kill(os.getpid(), signal.SIGKILL)"
    )
    # The output ends only when the workers, which share it, have ended too.
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (-signal.SIGKILL, b"")


def test_spawned_workers():
    loader = DataLoader(range(4), 2, num_workers=1, multiprocessing_context="spawn")
    assert lists(loader) == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be a positive integer"),
        ({"shuffle": True, "sampler": [0]}, "mutually exclusive"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "mutually exclusive"),
        ({"num_workers": -1}, "cannot be negative"),
        ({"prefetch_factor": 2}, "prefetch_factor needs num_workers"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        DataLoader(range(3), **options)


class Rewinding(IterableDataset):
    def __init__(self, items):
        self.items, self.passes = items, 0

    def __iter__(self):
        self.left, self.passes = list(self.items), self.passes + 1
        return self

    def __next__(self):
        if not self.left:
            self.left = list(self.items)
            raise StopIteration
        return self.left.pop(0)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("role", ["dataset", "sampler", "batch_sampler"])
def test_a_source_that_rewinds_and_returns_itself_is_read_once(role, workers):
    expected = [[0, 1], [2, 3], [4]]
    is_batched = role == "batch_sampler"
    source = Rewinding(expected if is_batched else range(5))
    options = {"dataset": range(5), "batch_size": 1 if is_batched else 2, role: source}
    assert lists(itertools.islice(DataLoader(**options, num_workers=workers), 9)) == expected
    assert source.passes == (0 if workers and role == "dataset" else 1)


def test_leaving_a_loop_lets_a_stream_clean_up():
    class Tidy(IterableDataset):
        def __iter__(self):
            try:
                yield from range(5)
            finally:
                self.is_closed = True

    loader = DataLoader(Tidy())
    next(iter(loader))
    assert loader.dataset.is_closed


def test_a_worker_leaves_its_parents_garbage_alone():
    freed = []

    class Cycle:
        def __del__(self):
            freed.append(get_worker_info())

    loader = DataLoader(
        Calls(lambda _: (gc.collect(), any(freed), gc.isenabled())[1:], 1), num_workers=1
    )
    gc.collect()
    garbage = Cycle()
    garbage.itself = garbage
    del garbage
    assert lists(*loader) == [[False], [True]]
