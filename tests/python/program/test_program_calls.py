"""A loaded program behaves as the function that it was made from.

PYTEST_DONT_REWRITE, since an `assert` is staged only if the bytecode is that of its source.
"""

import copy
import random
import threading
import time

import numpy as np
import pytest

import lamina
from lamina import nn
from lamina.nn import functional as F
from lamina.testing import assert_close
from tests.python.program.building import build, source_of


def test_it_takes_tensors_arrays_views_and_keywords():
    program = build(lambda x, y: x @ y + 1, "f32[2,3]", "f32[3,2]")
    x, y = np.arange(6, dtype=np.float32).reshape(2, 3), lamina.arange(6.0).view(2, 3).t()
    assert program(x, y=y).tolist() == (x @ y.numpy() + 1).tolist()
    assert repr(program) == "<Program (x: f32[2,3], y: f32[3,2]) -> f32[2,2] on cpu>"


def test_results_keep_their_nesting_and_constants():
    def function(batch):
        x, (y, z) = batch["x"], batch["pair"]
        return {"sum": x + y, (1, 2): [z.t(), None, "text", 2.5, True], "empty": ()}

    program = build(function, "{x: f32[2], pair: (f32[2], i64[2,3])}")
    z = lamina.arange(6).view(2, 3)
    result = program({"pair": (lamina.ones(2), z), "x": lamina.ones(2)})
    assert list(result) == ["sum", (1, 2), "empty"]
    assert result["sum"].tolist() == [2, 2]
    assert result[1, 2][0].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert result[1, 2][1:] == [None, "text", 2.5, True]
    assert result["empty"] == ()


def test_a_list_assignment_is_written_back_to_the_callers_list():
    def function(xs):
        assert type(xs) is list
        xs[-1] = xs[0].sum() * xs[-1]
        return xs

    first, second = lamina.ones(2), lamina.ones(3)
    xs = [first, second]
    result = build(function, "[f32[2],f32[3]]")(xs)
    assert xs[0] is first
    assert xs[1].tolist() == result[1].tolist() == [2, 2, 2]
    assert second.tolist() == [1, 1, 1]


def test_nested_containers_may_grow_and_shrink():
    def function(state):
        state["history"].append(state.pop("last") * 2)
        state["pair"][0][0] = -state["pair"][1]

    state = {"history": [], "last": lamina.ones(1), "pair": ([lamina.zeros(1)], lamina.ones(1))}
    history, inner = state["history"], state["pair"][0]
    program = build(function, "{history: [], last: f32[1], pair: ([f32[1]], f32[1])}")
    assert program(state) is None
    assert list(state) == ["history", "pair"]
    assert [history[0].item(), inner[0].item()] == [2, -1]


def test_a_write_to_an_input_reaches_the_caller():
    def function(x, y):
        x[0] += y[1]
        return x.sum()

    program = build(function, "f32[2,2]", "f32[2,2]")
    x = lamina.zeros(2, 2).t()
    assert program(x, lamina.tensor([[0.0, 0], [1, 2]])).item() == 3
    assert x.tolist() == [[1, 2], [0, 0]]
    array = np.zeros((2, 2), np.float32)
    program(array, x + 1)
    assert array.tolist() == [[1, 1], [0, 0]]
    same = lamina.ones(2, 2)
    with pytest.raises(RuntimeError, match=r"writes to input x, .* cannot share memory with y"):
        program(same, same)


def small_network():
    lamina.manual_seed(1)
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3)
    return nn.Sequential(*layers)


def test_compiling_leaves_the_model_alone_and_running_updates_its_own_buffers():
    model = small_network()
    before = copy.deepcopy(model.state_dict())
    program = build(model, "f32[5,2,4,4]", train=True)
    assert_close(model.state_dict(), before, rtol=0, atol=0)
    for _ in range(2):
        x, weights = lamina.randn(5, 2, 4, 4), lamina.randn(5, 3)
        model.zero_grad()
        expected = model(x)
        expected.backward(weights)
        output, gradients = program(x, grad_output=weights)
        assert_close(output, expected)
        assert_close(gradients, {name: each.grad for name, each in model.named_parameters()})
    assert_close(program.state_dict(), dict(model.state_dict()))


def test_a_loss_needs_no_weights_and_its_gradients_can_train_the_program():
    class Regression(nn.Module):
        def __init__(self):
            super().__init__()
            self.line, self.unused = nn.Linear(1, 1), nn.Linear(1, 1)

        def forward(self, x, y):
            return F.mse_loss(self.line(x), y)

    program = build(Regression(), "f32[N,1]", "f32[N,1]", train=True)
    weights, x = program.state_dict(), lamina.linspace(-1, 1, 9).view(9, 1)
    for _ in range(60):
        loss, gradients = program(x, 3 * x - 1)
        for name, weight in weights.items():
            weight -= 0.5 * gradients[name]
    assert gradients["unused.bias"] is None
    assert loss.item() < 1e-6
    assert weights["line.weight"].item() == pytest.approx(3, abs=1e-3)


def test_the_gradients_of_a_function_are_those_of_its_inputs():
    program = build(lambda xs, i: (xs[0] ** 3)[i].sum(), "[f32[2]]", "i64[1]", train=True)
    _, gradients = program([lamina.tensor([1.0, 2.0])], lamina.tensor([1]))
    assert {name: each.tolist() for name, each in gradients.items()} == {"xs[0]": [0, 12]}


def test_random_ops_follow_the_default_generator():
    def function(x):
        return F.dropout(x, 0.5) + lamina.rand_like(x)

    program, x = build(function, "f32[64]"), lamina.ones(64)
    lamina.manual_seed(3)
    expected = [function(x), function(x), lamina.rand(1)]
    lamina.manual_seed(3)
    assert_close([program(x), program(x), lamina.rand(1)], expected)
    assert not lamina.equal(expected[0], expected[1])


def test_a_constant_that_the_call_writes_to_is_fresh_in_each_run():
    def function(x):
        total = lamina.tensor([1.0, 2.0])
        total += x
        return total

    program = build(function, "f32[2]")
    assert [program(lamina.ones(2)).tolist() for _ in range(2)] == [[2, 3], [2, 3]]


def test_a_table_that_the_first_call_makes_is_stored():
    cache = {}

    def function(x):
        if not cache:
            cache["table"] = lamina.arange(3.0) ** 2
        return x + cache["table"]

    assert build(function, "f32[3]")(lamina.ones(3)).tolist() == [1, 2, 5]


def test_memory_that_numpy_shares_is_stored():
    table = np.array([1, 2, 3], np.float32)
    program = build(lambda x: x * lamina.from_numpy(table)[1:], "f32[2]")
    table[:] = 0
    assert program(lamina.ones(2)).tolist() == [2, 3]


def test_a_host_op_runs_from_the_ir():
    source, _ = source_of(lambda a: lamina.linalg.inv(a), "f32[2,2]")
    assert "is not part of the runtime" in source.program("cpu")[1]
    program = build(lambda a: lamina.linalg.inv(a), "f32[2,2]")
    assert program(lamina.tensor([[2.0, 0], [0, 4]])).tolist() == [[0.5, 0], [0, 0.25]]


def test_a_failed_check_names_the_original_line():
    program = build(lambda x, i: x[i], "f32[3]", "i64[1]")
    with pytest.raises(IndexError, match=r"index 7 .*test_program_calls\.py:\d+"):
        program(lamina.ones(3), lamina.tensor([7]))
    assert program(lamina.ones(3), lamina.tensor([2])).tolist() == [1]


def test_it_runs_inside_a_compiled_call_and_on_several_threads():
    program = build(lambda x: x.cumsum(0), "f32[N]")
    assert lamina.compile(lambda x: program(x + 1) * 2)(lamina.zeros(2)).tolist() == [2, 4]
    results = {}

    def work(first):
        results[first] = [program(lamina.ones(n))[-1].item() for n in range(first, first + 50)]

    threads = [threading.Thread(target=work, args=(first,)) for first in (1, 20, 40)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {first: list(range(first, first + 50)) for first in (1, 20, 40)}


@pytest.fixture(scope="module")
def picky():
    return build(lambda x, more: x + more["y"][0], "f32[N,2]", "{y: [f32[N,2]]}", N=(1, 8))


@pytest.mark.parametrize(
    ("x", "more", "error", "message"),
    [
        ([3, 3], [3, 2], RuntimeError, r"input x must be f32\[N,2\] with N=3, but got f32\[3,3\]"),
        ([3], [3, 2], RuntimeError, r"input x must be f32\[N,2\], but got f32\[3\]"),
        ([3, 2], [4, 2], RuntimeError, r"more\['y'\]\[0\] must be f32\[N,2\] with N=3"),
        ([9, 2], [9, 2], RuntimeError, "compiled for N from 2 to 8; or N=1, but .* have N=9"),
        ([0, 2], [0, 2], RuntimeError, "have N=0"),
    ],
)
def test_wrong_sizes_are_refused(picky, x, more, error, message):
    with pytest.raises(error, match=message):
        picky(lamina.ones(x), {"y": [lamina.ones(more)]})


def test_wrong_types_are_refused(picky):
    x = lamina.ones(2, 2)
    for arguments, error, message in [
        ((x,), TypeError, r"takes \(x: f32\[N,2\], more: {'y': \[f32\[N,2\]\]}\): missing"),
        ((x, {"z": [x]}), TypeError, r"more must be {'y': .* a dict with the keys \['z'\]"),
        ((x, {"y": [x, x]}), TypeError, r"more\['y'\] must be .* a list of 2"),
        ((1.0, {"y": [x]}), TypeError, "x must be f32.* a value of type float"),
        ((x.double(), {"y": [x]}), RuntimeError, r"but got f64\[2,2\]"),
        ((x.to("cpu:1"), {"y": [x]}), RuntimeError, "must be on cpu like the program"),
    ]:
        with pytest.raises(error, match=message):
            picky(*arguments)


class Stateful(nn.Module):
    def __init__(self, next_state):
        super().__init__()
        self.state, self.next_state = lamina.zeros(2), next_state

    def forward(self, x):
        self.state = self.next_state(self.state, x)
        return self.state + x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * x[0].item(), "a program must be one graph, but it breaks at .*calls.py"),
        (lambda x: x * random.random(), r"`random.random` at .*calls.py:\d+, which changes from"),
        (lambda x: x + lamina.tensor(np.random.rand(2)), r"depends on `np.random.rand`"),
        (lambda x: x * time.perf_counter(), "from one call to the next, .* another number at"),
        (Stateful(lambda state, x: state + x), "computed from the inputs of an earlier call"),
        (Stateful(lambda state, x: state + 1), r"depends on `self.state` at .*calls.py"),
    ],
)
def test_what_a_program_cannot_hold_is_refused(function, message):
    with pytest.raises(RuntimeError, match=message):
        source_of(function, "f32[2]")


def test_a_result_of_another_type_is_refused():
    with pytest.raises(TypeError, match="but got a value of type set"):
        source_of(lambda x: {1}, "f32[2]")
