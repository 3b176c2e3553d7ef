import copy
import io
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lamina
from lamina import MapTensor
from lamina.testing import assert_close


@pytest.fixture
def in_one_graph(request, in_mode):
    is_eager = request.node.callspec.params["in_mode"] == "eager"
    return lambda function: lamina.compile(function, fullgraph=True, disable=is_eager)


def contents(table):
    return dict(zip(table.keys().tolist(), table.values().tolist(), strict=True))


def test_reading_writing_and_erasing(device, in_one_graph):
    table = MapTensor(2, default_value=[0.5, 1.5], device=device)

    @in_one_graph
    def program(keys):
        first = table[keys * 10]
        table[keys[0] * 10] = first[0] + keys[0, :, None]
        table.erase(keys[1, :1] * 10)
        return first, table.get(keys * 10, insert=False), table.contains(keys * 10)

    first, after, present = program(lamina.tensor([[1, -2], [3, 1]], device=device))
    assert first.tolist() == [[[0.5, 1.5]] * 2] * 2
    assert after.tolist() == [[[1.5, 2.5], [-1.5, -0.5]], [[0.5, 1.5], [1.5, 2.5]]]
    assert present.tolist() == [[True, True], [False, True]]
    assert contents(table) == {-20: [-1.5, -0.5], 10: [1.5, 2.5]}


def test_keys_and_rows_may_be_plain_python(in_one_graph):
    table = MapTensor((1, 2), "zeros")

    @in_one_graph
    def program():
        table[7] = [[1, 2]]
        table[[2**63 - 1, -(2**63)]] = 3
        table[np.array([0], np.uint8)] = np.ones((1, 1, 2))
        table[7] += 1
        del table[[]]
        return table[7], table[[]]

    row, nothing = program()
    assert (row.tolist(), nothing.shape) == ([[2, 3]], (0, 1, 2))
    assert list(table) == [-(2**63), 0, 7, 2**63 - 1]
    assert (len(table), 7 in table, 8 in table) == (4, True, False)


@pytest.mark.parametrize("dtype", [lamina.bool, lamina.int16, lamina.bfloat16, lamina.float64])
def test_rows_of_any_dtype(dtype, device):
    table = MapTensor((), "ones", dtype=dtype, device=device)
    table[[4]] = lamina.zeros(1)
    assert_close(table[[4, 5]].detach().cpu(), lamina.tensor([0, 1], dtype=dtype))


def test_random_programs_agree_with_a_dict(in_mode):
    """Few keys live at a time, so the table both grows and hands old slots to new keys."""
    rng, table, model = random.Random(0), MapTensor((), -1.0), {}

    @in_mode
    def step(read, written, erased, value):
        before = table[read]
        table[written] = written * value
        table.erase(erased)
        return before, table.get(written, insert=False)

    for number in range(60):
        read, written, erased = (
            [rng.randrange(9 * number, 9 * number + 40) for _ in range(count)]
            for count in (8, 8, 64)
        )
        before, after = step(*map(lamina.tensor, (read, written, erased)), float(number))
        assert before.tolist() == [model.setdefault(key, -1) for key in read]
        model |= {key: key * number for key in written}
        model = {key: row for key, row in model.items() if key not in erased}
        assert after.tolist() == [model.get(key, -1) for key in written]
    assert contents(table) == model


def test_one_call_may_outgrow_the_table_several_times(device, in_one_graph):
    table = MapTensor((), 0, device=device)

    @in_one_graph
    def fill(keys):
        for shift in range(3):
            table[keys + 100 * shift] = keys + 100 * shift

    fill(lamina.arange(100, device=device))
    assert contents(table) == {key: key for key in range(300)}


def test_erased_keys_give_their_memory_back():
    table = MapTensor(256)
    for start in range(0, 20_000, 100):
        table[lamina.arange(start, start + 100)] = 1
        table.erase(lamina.arange(start, start + 100))
    table[[1]].sum().backward()
    _, slots, _ = table.weight.core.gradient()
    assert slots.item() < 400


def test_a_first_row_depends_only_on_the_key_and_the_seed(device, in_one_graph):
    def table_on(device, seed):
        lamina.manual_seed(seed)
        return MapTensor(8, default_value=3.0, std=2.0, device=device)

    keys = lamina.arange(500) * 2**40
    rows = table_on("cpu", 1)[keys].detach()
    reordered = in_one_graph(table_on(device, 1))(keys.flip(0)).detach().cpu().flip(0)
    assert_close(reordered, rows)
    assert not lamina.allclose(table_on("cpu", 2)[keys], rows)
    assert (rows.mean().item(), rows.std().item()) == pytest.approx((3, 2), abs=0.1)
    assert MapTensor(8)[keys].std().item() == pytest.approx(0.01, rel=0.1)


def test_subscripts_reach_the_compiler_as_getitem_and_setitem(tmp_path, monkeypatch):
    monkeypatch.setenv("LAMINA_DUMP_IR", str(tmp_path))
    table = MapTensor(11, "ones")

    @lamina.compile(fullgraph=True)
    def double(keys):
        table[keys] = table[keys] * 2

    double(lamina.tensor([3, 4, 5]))
    dumps = [path.read_text() for path in tmp_path.rglob("*.mlir")]
    assert any("lamina.getitem" in text and "lamina.setitem" in text for text in dumps)
    assert table.values().tolist() == [[2] * 11] * 3


@pytest.mark.parametrize("count", [2, 200])
def test_a_call_that_raises_leaves_the_table_as_eager_mode_does(count, in_mode):
    table = MapTensor((), 0)

    @in_mode
    def program(keys, index):
        table[keys[:1]] = 1
        bad = keys[index.expand(1 << 17).amax(0, keepdim=True)]  # Too large to check early.
        table[keys + 1000] = 2
        return bad

    with pytest.raises(IndexError):
        program(lamina.arange(count), lamina.tensor([999]))
    assert contents(table) == {0: 1}
    program(lamina.arange(count), lamina.tensor([0]))
    assert contents(table) == {0: 1} | {1000 + key: 2 for key in range(count)}


def test_threads_may_share_a_map_in_eager_mode():
    table = MapTensor(64, "ones")

    def work(first):
        for keys in lamina.arange(first, first + 10_000).split(500):
            table[keys] = keys[:, None]
            table.erase(keys[100:])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, 40_000, 10_000)))
    assert list(table) == [key for key in range(40_000) if key % 500 < 100]
    assert table.values()[:, 0].tolist() == list(table)


def test_a_thread_that_a_compiled_call_waits_for_sees_its_insertions():
    table = MapTensor(1, "ones")

    @lamina.compile
    def insert_and_read():
        table.get([1])
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(table.get, [1, 2], insert=False).result()

    assert insert_and_read().tolist() == table.get([1, 2], insert=False).tolist()
    assert contents(table) == {1: [1]}


def test_rows_go_to_the_device_of_the_keys(here, there):
    table = MapTensor(1, "ones").to(here)
    rows = table[lamina.tensor([1, 2], device=there)]
    assert (rows.device, table[[1]].device) == (lamina.device(there), lamina.device(here))
    table[[2]] = lamina.tensor([[5.0]], device=there)
    table.to(there, lamina.float64)
    assert (table.values().device, table.dtype) == (lamina.device(there), lamina.float64)
    assert contents(table) == {1: [1], 2: [5]}


def saved_and_loaded(data, **options):
    file = io.BytesIO()
    lamina.save(data, file)
    file.seek(0)
    return lamina.load(file, **options)


def test_a_chain_of_exports_rebuilds_the_table(device):
    source, mirror = MapTensor(2, device=device), MapTensor(2)
    mirror[[99]] = 1
    source[[1, 2, 3, 4]]
    mirror.import_data(saved_and_loaded(source.export_data()))
    source[[1, 5, 6]]
    source[[2]] = 7
    source.erase([3, 6])
    source.state_dict()
    change = saved_and_loaded(source.export_data(incremental=True))
    assert (change["keys"].tolist(), change["erased"].tolist()) == ([2, 5], [3])
    mirror.import_data(change)
    assert list(mirror) == [1, 2, 4, 5]
    assert_close(mirror[[1, 2, 4, 5, 8]].detach(), source[[1, 2, 4, 5, 8]].detach().cpu())
    assert source.export_data(incremental=True)["keys"].tolist() == [8]


def test_an_erased_key_is_remembered_until_the_next_export():
    table = MapTensor(1)
    table[[1]]
    table.export_data()
    table.erase([1])
    table[lamina.arange(10, 500)]
    assert table.export_data(incremental=True)["erased"].tolist() == [1]
    assert table.export_data(incremental=True)["erased"].tolist() == []


VERSION_1 = {
    "version": 1,
    "incremental": False,
    "keys": lamina.tensor([3, 8]),
    "rows": lamina.tensor([[1.0], [2.0]]),
    "erased": lamina.tensor([], dtype=lamina.int64),
    "seed": 5,
}


def test_version_1_of_the_format_stays_readable():
    table = MapTensor(1, std=1.0)
    table.import_data(VERSION_1)
    assert contents(table) == {3: [1], 8: [2]}
    assert_close(table.export_data(), VERSION_1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2, but this release of lamina reads version 1"),
        ({"rows": lamina.ones(2, 3)}, r"must have shape \[2, 1\], but have \[2, 3\]"),
        ({"keys": lamina.ones(2)}, "keys must be a vector of integers"),
        ({"keys": None}, "must be tensors"),
    ],
)
def test_a_bad_import_changes_nothing(change, message):
    table = MapTensor(1, "ones")
    table[[1]]
    with pytest.raises(ValueError, match=message):
        table.import_data(VERSION_1 | change)
    assert contents(table) == {1: [1]}


def test_copies_and_state_dicts():
    model = lamina.nn.Sequential(MapTensor(2, key_dtype=lamina.int32))
    model([5, 1])
    state = saved_and_loaded(model.state_dict())
    assert (list(state), state["0.keys"].dtype) == (["0.keys", "0.rows", "0.seed"], lamina.int32)
    loaded = lamina.nn.Sequential(MapTensor(2))
    loaded([9])
    loaded.load_state_dict(state)
    copies = [loaded, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    copies.append(saved_and_loaded(model, weights_only=False))
    expected = model([1, 5, 7])
    for other in copies:
        assert list(other[0]) == [1, 5]
        assert_close(other([1, 5, 7]), expected)
    with pytest.raises(RuntimeError, match=r'MapTensor "0": the rows must have shape \[2, 3\]'):
        lamina.nn.Sequential(MapTensor(3)).load_state_dict(state)
    with pytest.raises(RuntimeError, match=r'Missing key.*"0.seed"'):
        loaded.load_state_dict({"0.keys": state["0.keys"], "0.rows": state["0.rows"]})


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda m: m[lamina.ones(2)], IndexError, r"must be integers, but got f32\[2\]"),
        (lambda m: m[[True]], IndexError, "must be integers"),
        (lambda m: m[1:3], IndexError, "takes an integer, or one list"),
        (lambda m: m[1, 0], IndexError, "takes an integer, or one list"),
        (lambda m: m[[2**31]], IndexError, "does not fit the map's key_dtype"),
        (lambda m: m.__setitem__([1], lamina.ones(3)), RuntimeError, r"\[1, 2\], but got \[3\]"),
        (lambda m: m.__setitem__([1], None), TypeError, "a Tensor or a number"),
        (lambda m: MapTensor(0), ValueError, "positive sizes"),
        (lambda m: MapTensor(2, "uniform"), ValueError, "default_value must be one of"),
        (lambda m: MapTensor(2, std=-1), ValueError, "std must be finite"),
        (lambda m: MapTensor(2, dtype=lamina.int64), TypeError, "cannot be random"),
        (lambda m: MapTensor(2, key_dtype=lamina.float32), TypeError, "key_dtype must be"),
    ],
)
def test_mistakes(mistake, error, message, in_mode):
    table = MapTensor(2, key_dtype=lamina.int32)
    with pytest.raises(error, match=message):
        in_mode(mistake)(table)
    assert len(table) == 0


def test_a_map_grows_only_in_training_mode(in_mode):
    table = lamina.MapTensor(2)
    look_up, keys = in_mode(lambda keys: table[keys] + table(keys + 10)), lamina.tensor([1, 2])
    table.eval()
    for _ in range(3):
        unseen = look_up(keys)
    assert len(table) == 0
    table.train()
    assert look_up(keys).equal(unseen)
    table.eval().get([5], insert=True)
    look_up(keys + 2)
    assert table.keys().tolist() == [1, 2, 5, 11, 12]
