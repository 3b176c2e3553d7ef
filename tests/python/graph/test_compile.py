"""What a compiled call does to tensors, and what it costs."""

import numpy as np
import pytest

import lamina
from lamina.nn import functional as F
from lamina.testing import assert_close
from tests.python.graph.support import counting


@pytest.mark.parametrize(
    ("function", "kernels"),
    [
        pytest.param(lambda x: x.t()[1:], 0, id="view"),
        pytest.param(lambda x: (x * 2 + 1).sigmoid() * x, 1, id="elementwise"),
        pytest.param(lambda x: x.t() + x[:1], 1, id="views into elementwise"),
        pytest.param(lambda x: (x.exp(), x.sin()), 1, id="siblings"),
        pytest.param(lambda x: (x * x).sum(0).sqrt(), 1, id="around a reduction"),
        pytest.param(lambda x: (x * 0.5).softmax(-1), 1, id="softmax"),
        pytest.param(lambda x: F.gelu(F.layer_norm(x + x, [32])), 1, id="layer norm"),
        pytest.param(lambda x: x.flip(0).exp(), 1, id="gather"),
        pytest.param(lambda x: x.mul_(2).add_(1), 1, id="in place"),
        pytest.param(lambda x: [x.exp() @ x, x + 1][1], 1, id="dead code"),
        pytest.param(lambda x: lamina.cat([x.exp(), x.sin()]), 2, id="cat"),
        pytest.param(lambda x: (x @ x.t()).tanh() + x, 1, id="library call"),
    ],
)
def test_kernel_count(function, kernels):
    x = lamina.randn(32, 32)
    expected = function(x.clone())
    with counting() as count:
        result = lamina.compile(function, fullgraph=True)(x)
    assert (count["kernels_launched"], count["eager_ops"]) == (kernels, 0)
    assert_close(result, expected)


def test_a_host_op_stays_inside_the_graph():
    x = lamina.eye(2)
    with counting() as count:
        result = lamina.compile(lambda: lamina.linalg.qr(x * 2).R.abs() + 1, fullgraph=True)()
    assert (count["graphs_run"], count["fallbacks"]) == (1, 1)
    assert result.tolist() == [[3, 1], [1, 3]]


def test_reading_a_value_breaks_the_graph():
    def normalize(x):
        return x / x.sum().item()

    with counting() as count:
        assert lamina.compile(normalize)(lamina.ones(4)).tolist() == [0.25] * 4
    assert count["graphs_run"] == 2
    line = normalize.__code__.co_firstlineno + 1
    with pytest.raises(lamina.GraphBreakError, match=rf"test_compile\.py:{line}"):
        lamina.compile(normalize, fullgraph=True)(lamina.ones(4))


@pytest.mark.parametrize(("dynamic", "graphs"), [(None, 2), (True, 1), (False, 4)])
def test_dynamic_says_when_sizes_become_symbols(dynamic, graphs):
    function = lamina.compile(lambda x: x.sinh().cosh()[1:].mean(), dynamic=dynamic)
    inputs = [lamina.zeros(size) for size in (5, 6, 7, 8)]
    with counting() as count:
        assert [function(x).item() for x in inputs] == [1] * 4
    assert count["graphs_compiled"] == graphs


def test_results_keep_their_identity_and_aliases():
    def function(x):
        y = x + 1
        return x, y, y, y[1:], y.clone()

    x = lamina.zeros(3)
    same, y, again, tail, copy = lamina.compile(function)(x)
    assert same is x
    assert again is y
    tail.zero_()
    assert (y.tolist(), copy.tolist()) == ([1, 0, 0], [1, 1, 1])


def test_one_function_serves_inputs_that_overlap_and_that_do_not():
    @lamina.compile
    def function(a, b):
        a.add_(1)
        return b * 10

    x, y = lamina.zeros(3), lamina.zeros(3)
    assert function(x[:2], y[1:]).tolist() == [0, 0]
    assert function(y[:2], y[1:]).tolist() == [10, 0]


def test_a_long_chain_of_free_ops_compiles():
    @lamina.compile
    def function(x):
        for _ in range(20_000):
            x = x.half().float()
        return x

    assert function(lamina.ones(4)).tolist() == [1] * 4


def fail_in_python(x, index):
    raise IndexError("out of bounds")


@pytest.mark.parametrize(
    "fail",
    [
        fail_in_python,
        lambda x, index: x[index],
        lambda x, index: x.__setitem__(index, 5),
        # This index cannot be known before much of the graph has run.
        lambda x, index: x[index + (lamina.ones(300, 300) @ lamina.zeros(300, 300)).sum().long()],
    ],
)
def test_an_error_leaves_what_came_before_it_and_nothing_after(fail):
    @lamina.compile
    def step(before, after, weight, index):
        before.add_(1)
        fail(before, index)
        after.add_(1)
        before.mul_(7)
        (weight * 2).sum().backward()

    before, after, weight = lamina.zeros(3), lamina.zeros(3), lamina.ones(2, requires_grad=True)
    with pytest.raises(IndexError, match="out of bounds"):
        step(before, after, weight, lamina.tensor([0, 3]))
    assert (before.tolist(), after.tolist(), weight.grad) == ([1, 1, 1], [0, 0, 0], None)


def test_the_first_error_wins():
    @lamina.compile
    def function(x):
        lamina.linalg.cholesky(-x)
        x[[9]]
        raise KeyError("last")

    with pytest.raises(RuntimeError, match="not positive-definite"):
        function(lamina.eye(2))


def test_numpy_may_change_an_input_while_the_graph_is_pending():
    array = np.ones(2, np.float32)
    x = lamina.from_numpy(array)

    @lamina.compile
    def function():
        first = x * 2
        array[:] = 5
        return first + x

    assert function().tolist() == [7, 7]


def test_numpy_sees_a_write_at_once():
    x = lamina.zeros(2)
    array = x.numpy()

    @lamina.compile
    def function():
        x.add_(3)
        return array.sum()

    assert function() == 6


def test_an_array_taken_inside_the_call_does_not_change_earlier_reads():
    @lamina.compile
    def function(x):
        doubled = x * 2
        x.numpy()[:] = 9
        return doubled

    x = lamina.ones(2)
    assert (function(x).tolist(), x.tolist()) == ([2, 2], [9, 9])


def test_the_number_of_dimensions_is_bounded():
    assert lamina.ones([1] * 64).sum().item() == 1
    with pytest.raises(RuntimeError, match="at most 64 dimensions, but got 65"):
        lamina.ones([1] * 64)[None]


def test_gradients_of_a_compiled_module_have_the_strides_of_eager_mode():
    nn = lamina.nn
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3), nn.Tanh())
    x = lamina.randn(2, 3, 8, 8, requires_grad=True)
    eager, compiled = (
        lamina.autograd.grad(forward(x).sum(), [x, model[2].weight])
        for forward in (model, lamina.compile(model))
    )
    assert [grad.stride() for grad in compiled] == [grad.stride() for grad in eager]
    lamina.testing.assert_close(compiled, eager)


def test_adding_to_a_slice_copies_nothing():
    def function(x, y):
        x[1] += y
        x[:, 2:4] *= 2

    x, y = lamina.ones(4, 6), lamina.arange(6.0)
    expected = x.clone()
    function(expected, y)
    compiled = lamina.compile(function, fullgraph=True)
    compiled(x, y)
    assert_close(x, expected)
    assert lamina.explain(compiled).startswith("graph 1: 2 kernel\n")


def test_a_write_that_reads_other_elements_of_its_tensor_sees_the_old_ones():
    def function(x):
        x[:2, :2] = x[:2, :2] + x[:2, :2].t()
        x[1:, 0] += x[:-1, 0]

    x = lamina.arange(9.0).view(3, 3).clone()
    lamina.compile(function, fullgraph=True)(x)
    assert x.tolist() == [[0, 4, 2], [4, 8, 5], [10, 7, 8]]


def test_the_gradients_of_many_slices_share_one_buffer():
    def function(x):
        sum(row * (step + 1) for step, row in enumerate(x.unbind(0))).sum().backward()

    x = lamina.ones(20, 8, requires_grad=True)
    compiled = lamina.compile(function, fullgraph=True)
    compiled(x)
    assert_close(x.grad, lamina.arange(1.0, 21.0)[:, None].expand(20, 8))
    with counting() as count:
        x.grad = None
        compiled(x)
    assert count["kernels_launched"] == 21  # One fill, and a kernel for each row.
    assert "copy" not in lamina.explain(compiled)
