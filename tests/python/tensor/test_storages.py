"""Storages, `set_`, and memory that processes share."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import time

import pytest

import lamina
from lamina import multiprocessing, nn
from tests.python.autograd.modes import in_both_modes


@in_both_modes
def test_a_storage_is_the_bytes_of_a_tensor_and_its_views():
    x = lamina.tensor([1, 2, 3], dtype=lamina.int16) + 0
    storage = x[1:].untyped_storage()
    assert storage is x.untyped_storage() is x.storage().untyped()
    assert (storage.nbytes(), storage.device, x.storage().size()) == (6, x.device, 3)
    before = x * 1
    storage[1] = 1
    x.storage()[2] = -1
    assert (before.tolist(), x.tolist()) == ([1, 2, 3], [257, 2, -1])
    assert storage.tolist() == [1, 1, 2, 0, 255, 255]
    storage[2:4].fill_(0)
    assert (x + 0).tolist() == [257, 0, -1]
    assert storage[2:].data_ptr() == x.data_ptr() + 2


def test_a_storage_is_copied_and_pickled_by_value():
    typed = lamina.TypedStorage([1.5, 2.5])
    copies = [typed.clone(), copy.deepcopy(typed), pickle.loads(pickle.dumps(typed))]
    copies.append(lamina.TypedStorage(2).copy_(typed))
    typed.fill_(0)
    assert [each.tolist() for each in copies] == [[1.5, 2.5]] * 4
    with pytest.raises(RuntimeError, match="sizes must match"):
        lamina.UntypedStorage(3).copy_(typed)


@in_both_modes
def test_set_makes_any_view_of_a_storage():
    source = lamina.arange(6.0)
    x = lamina.empty(0)
    assert x.set_(source.untyped_storage(), 1, (2, 2), (1, 2)).tolist() == [[1, 3], [2, 4]]
    x += 10
    assert source.tolist() == [0, 11, 12, 13, 14, 5]
    assert x.set_(source[2:], 1, (2,)).is_set_to(source[3:5])
    assert x.set_(source).is_set_to(source)
    assert not x.is_set_to(source.clone())
    assert x.set_().shape == (0,)
    grown = lamina.UntypedStorage([1, 0])
    assert lamina.empty(0, dtype=lamina.int16).set_(grown, 0, (3,))[0].item() == 1
    assert grown.nbytes() == 6


def test_set_refuses_what_makes_no_tensor():
    x = lamina.zeros(2)
    with pytest.raises(RuntimeError, match=r"expected lamina\.float32"):
        x.set_(lamina.zeros(2).long())
    with pytest.raises(RuntimeError, match="must not be negative"):
        x.set_(x.untyped_storage(), -1, (1,))
    with pytest.raises(RuntimeError, match="requires grad"):
        nn.Parameter(x).set_(x)


def test_memory_can_be_freed_and_brought_back_under_a_tensor(device):
    x = lamina.ones(4, device=device)
    doubled = lamina.compile(lambda x: x * 2)
    for _ in range(8):
        doubled(x)
    x.untyped_storage().resize_(8)
    assert x[:2].tolist() == [1, 1]
    for use in (x.sum, x.tolist, x.zero_, lambda: doubled(x)):
        with pytest.raises(RuntimeError, match="out of bounds for"):
            use()
    x.untyped_storage().resize_(16)
    x[2:] = 3
    assert doubled(x).tolist() == [2, 2, 6, 6]


def test_memory_that_numpy_shows_stays_where_it_is():
    x = lamina.ones(2)
    array = x.numpy()
    with pytest.raises(RuntimeError, match="not resizable"):
        x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="NumPy array"):
        x.share_memory_()
    del array
    assert x.share_memory_().tolist() == [1, 1]


def test_buffers_and_files_are_read_as_any_dtype(tmp_path):
    data = bytearray([0x80, 0x3F, 0, 0x40])
    x = lamina.frombuffer(data, dtype=lamina.bfloat16)
    data[3] = 0xC0
    assert x.tolist() == [1, -2]

    path = tmp_path / "bytes"
    lamina.UntypedStorage.from_file(path, shared=True, nbytes=5)[1:].copy_(x.untyped_storage())
    assert path.read_bytes() == b"\0" + data
    part = lamina.UntypedStorage.from_file(path, nbytes=5)[1:5]
    path.write_bytes(b"")
    assert lamina.asarray(part, dtype=lamina.uint8).view(lamina.bfloat16).tolist() == [1, -2]


def _train(model, row, plain, requests, replies):
    @lamina.compile
    def step():
        model.zero_grad()
        model(lamina.ones(2)).sum().backward()
        optimizer.step()
        row.add_(1)

    optimizer = lamina.optim.SGD(model.parameters(), lr=1)
    for _ in range(6):
        step()
    plain += 1
    replies.put(requests.get().neg_())
    requests.get()  # A handle can be received only while its sender lives.


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_childs_writes_to_shared_memory_are_seen(method):
    model = nn.Linear(2, 1, bias=False)
    nn.init.zeros_(model.weight)
    table, plain = lamina.zeros(2, 2).share_memory_(), lamina.zeros(1)
    context = multiprocessing.get_context(method)
    requests, replies = context.Queue(), context.Queue()
    arguments = model.share_memory(), table[1], plain, requests, replies
    child = context.Process(target=_train, args=arguments, daemon=True)
    child.start()
    table[0] = 5
    requests.put(table[:, 0])
    returned = replies.get(timeout=120)
    requests.put(None)
    child.join()
    assert model.weight.tolist() == [[-6, -6]]
    assert table.tolist() == [[-5, 5], [-6, 6]]
    assert returned.is_set_to(table[:, 0])
    assert (plain.is_shared(), plain.item()) == (False, 0)


def test_a_compiled_write_touches_only_its_own_elements():
    table = lamina.zeros(2, 4096).share_memory_()
    add = lamina.compile(lambda row: row.add_(1))

    def count(row):
        for _ in range(500):
            add(row)

    add(table[0]).zero_()
    child = multiprocessing.get_context("fork").Process(target=count, args=(table[1],))
    child.start()
    count(table[0])
    child.join()
    assert table.unique().tolist() == [500]


def test_pickle_and_deepcopy_of_a_shared_tensor_are_copies():
    x = lamina.arange(3.0).share_memory_()
    for whole, part in (pickle.loads(pickle.dumps([x, x[1:]])), copy.deepcopy([x, x[1:]])):
        part += 1
        assert (whole.is_shared(), whole.tolist(), x.tolist()) == (False, [0, 2, 3], [0, 1, 2])


def test_shared_memory_has_no_name_to_leave_behind():
    def hold(flag):
        held = lamina.zeros(1 << 18).share_memory_()
        flag.fill_(held.is_shared())
        time.sleep(120)

    flag, before = lamina.zeros(1).share_memory_(), set(os.listdir("/proc/self/fd"))
    child = multiprocessing.get_context("fork").Process(target=hold, args=(flag,), daemon=True)
    child.start()
    while not flag.item() and child.is_alive():
        time.sleep(0.01)
    with open(f"/proc/{child.pid}/maps") as maps:
        files = [line for line in maps if "lamina-storage" in line]
    os.kill(child.pid, signal.SIGKILL)
    child.join()
    child.close()
    assert len(files) >= 2
    assert all(line.endswith("(deleted)\n") for line in files)
    del flag
    assert len(os.listdir("/proc/self/fd")) < len(before)


@in_both_modes
@pytest.mark.parametrize(
    "alias",
    [
        lambda x: x.view(lamina.int32),
        lambda x: x.view(lamina.complex64).imag,
        lambda x: x.detach()[1:].t(),
        lambda x: lamina.empty(0).set_(x.untyped_storage(), 1, (2,), (2,)),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_aliases_that_are_deep_copied_together_stay_aliases(alias, order):
    x = lamina.arange(6.0).view(3, 2) + 1
    copied, its_alias = copy.deepcopy([x, alias(x)][::order])[::order]
    assert (its_alias.tolist(), its_alias.stride()) == (alias(x).tolist(), alias(x).stride())
    copied.zero_()
    assert not its_alias.any()
    assert x.all()


def test_a_collate_function_can_stack_into_shared_memory():
    samples = [lamina.full((2,), each) for each in (1.0, 2.0)]
    out = samples[0].new(samples[0]._typed_storage()._new_shared(4)).resize_(2, 2)
    assert lamina.stack(samples, out=out).is_shared()
    assert out.tolist() == [[1, 1], [2, 2]]


def test_the_strategy_file_system_lifts_the_limit_on_shared_tensors():
    script = """
import resource, lamina, lamina.multiprocessing as mp
resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
mp.set_sharing_strategy("file_system")
print(len([lamina.ones(1).share_memory_() for _ in range(100)]), mp.get_sharing_strategy())
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"100 file_system\n"
