import pytest

import lamina
import lamina.nn.functional as F
from lamina import vmap
from tests.python.func.modes import assert_same, in_both_modes, looped, values


def test_the_function_runs_once_and_sees_one_sample():
    seen = []
    vmap(lambda x: seen.append((x.shape, x.stride(), len(x))) or x)(values(5, 3, 2))
    assert seen == [((3, 2), (2, 1), 3)]


@in_both_modes
def test_dimensions_follow_nested_arguments_and_results(run):
    def function(pair, scale, *, shift):
        return {"sum": pair["a"] + pair["b"] * scale + shift, "shared": (pair["b"], "text")}

    a, b = values(3, 4), values(3)
    mapped = vmap(function, ({"b": None, "a": -1}, None), {"sum": 1, "shared": (0, None)})
    result = run(lambda a, b: mapped({"a": a, "b": b}, 2, shift=1), a, b)
    assert_same(result["sum"], a + b[:, None] * 2 + 1)
    assert_same(result["shared"][0], b.expand(4, 3))
    assert result["shared"][1] == "text"


@in_both_modes
def test_levels_nest_and_need_not_batch_the_same_tensors(run):
    a, b = values(3, 2, 4), values(5, 4, 2)
    result = run(vmap(vmap(lambda x, y: (x @ y).softmax(0), (None, 0)), (0, None)), a, b)
    assert_same(result, (a[:, None] @ b).softmax(2))


def test_a_sample_of_no_dimensions_promotes_as_one():
    halves = lamina.ones(3, dtype=lamina.float16)
    assert vmap(lambda x: x * halves)(values(2)).dtype is lamina.float16


def written_through_views(x, i):
    y = lamina.zeros(3, 4, dtype=x.dtype)
    row = y[1]
    y[:, 1:3] = x.T
    y[i] += 1
    y.diagonal().mul_(x[0, i])
    y[y > 1] = 5
    return row + y.reshape(4, 3).T.contiguous().view(-1)[::3] + x[:, i].sum()


@in_both_modes
def test_views_indices_and_writes(run):
    x, i = values(4, 2, 3), lamina.tensor([0, 2, -1, 1])
    assert_same(run(vmap(written_through_views), x, i), looped(written_through_views)(x, i))


def test_autograd_follows_views_indices_and_writes():
    x, i = values(4, 2, 3).requires_grad_(), lamina.tensor([0, 2, -1, 1])
    results = [how(written_through_views)(x, i).square().sum() for how in (vmap, looped)]
    assert_same(*[lamina.autograd.grad(each, x)[0] for each in results])


@in_both_modes
def test_a_write_reaches_the_input_and_its_history(run):
    def function(x, w):
        y = x * 1
        vmap(lambda column: column.mul_(w), 1)(y)
        return y

    x, w = values(2, 3), values(2).requires_grad_()
    y = run(function, x, w)
    assert_same(y, x * w[:, None])
    assert_same(lamina.autograd.grad(y.sum(), w)[0], x.sum(1))


def test_a_write_from_outside_invalidates_what_autograd_saved():
    x = values(2, 3).requires_grad_() * 1
    y = vmap(lamina.sin)(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@in_both_modes
def test_samples_add_up_the_gradient_of_what_they_share(run):
    def function(x, w):
        y = vmap(vmap(lambda row: (row * w.exp()).sin().sum() + w.sum()))(x)
        first = lamina.autograd.grad(y.square().sum(), w, create_graph=True)[0]
        return first, lamina.autograd.grad(first.square().sum(), w)[0]

    x, w = values(2, 3, 4), values(4).requires_grad_()
    y = (x * w.exp()).sin().sum(-1) + w.sum()
    first = lamina.autograd.grad(y.square().sum(), w, create_graph=True)[0]
    assert_same(run(function, x, w), (first, lamina.autograd.grad(first.square().sum(), w)[0]))


@pytest.mark.parametrize("dims", [(0, 0, 0), (None, 0, None), (0, None, 0), (None, None, 0)])
def test_a_convolution_and_each_of_its_gradients_stay_one(dims):
    def gradients(x, w, b):
        convolve = lambda *given: F.conv2d(*given, padding=1, groups=2).square().sum()  # noqa: E731
        return lamina.func.grad(convolve, (0, 1, 2))(x, w, b)

    batches = values(3, 2, 4, 5, 5), values(3, 6, 2, 3, 3), values(3, 6)
    given = [each if dim == 0 else each[0] for each, dim in zip(batches, dims, strict=True)]
    with lamina.profiler.profile() as profile:
        results = vmap(gradients, dims)(*given)
    assert (
        sum("convolution" in event.name or "stacked" in event.name for event in profile.events())
        == 3
    )
    for i in range(3):
        sample = [each[i] if dim == 0 else each for each, dim in zip(given, dims, strict=True)]
        assert_same([each[i] for each in results], list(gradients(*sample)))


@in_both_modes
@pytest.mark.parametrize("dtype", [lamina.float32, lamina.float64])
@pytest.mark.parametrize("groups", [1, 2])
def test_a_weight_gradient_for_each_sample_nests_and_is_differentiated(run, dtype, groups):
    def gradient(x, w):
        return lamina.func.grad(lambda w: F.conv2d(x, w, None, 2, 1, 1, groups).sin().sum())(w)

    def penalty(mapping):
        return lambda x, w: mapping(mapping(lambda x: gradient(x, w)))(x).square().sum()

    x, w = values(2, 3, 2, 4, 5, 5).to(dtype), values(6, 4 // groups, 3, 3).to(dtype) / 6
    actual = run(lamina.func.grad_and_value(penalty(vmap), (0, 1)), x, w)
    expected = lamina.func.grad_and_value(penalty(looped), (0, 1))(x, w)
    lamina.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-2)
    assert run(vmap(lambda x: gradient(x, w)), x[0, :0]).shape == (0, *w.shape)


class DoubleInPlace(lamina.autograd.Function):
    @staticmethod
    def forward(x):
        return x.mul_(2)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.mark_dirty(*inputs)

    @staticmethod
    def backward(ctx, grad):
        return grad * 10

    @staticmethod
    def vmap(info, in_dims, x):
        return DoubleInPlace.apply(x), in_dims[0]


@in_both_modes
@pytest.mark.parametrize("is_argument", [False, True])
def test_what_a_functions_own_rule_writes_gets_its_gradient(run, is_argument):
    def doubled(x):
        x = x if is_argument else x.clone()
        assert DoubleInPlace.apply(x) is x
        return x + 0

    x = values(3, 2)
    gradient, value = run(lamina.func.grad_and_value(lambda x: vmap(doubled)(x + 0).sum()), x)
    assert_same((gradient, value), (lamina.full_like(x, 10), 2 * x.sum()))


@in_both_modes
@pytest.mark.parametrize("chunk_size", [None, 2])
@pytest.mark.parametrize(
    "draw", [lambda x: lamina.rand(50), lambda x: F.dropout(x), lambda x: x.clone().normal_()]
)
def test_randomness(run, draw, chunk_size):
    def distinct_rows(inner, outer):
        mapped = vmap(vmap(draw, randomness=inner), randomness=outer, chunk_size=chunk_size)
        return len(
            {tuple(row) for row in run(mapped, lamina.ones(3, 2, 50)).flatten(0, 1).tolist()}
        )

    assert distinct_rows("same", "same") == 1
    assert distinct_rows("different", "same") == 2
    assert distinct_rows("same", "different") == 3
    assert distinct_rows("different", "different") == 6
    with pytest.raises(RuntimeError, match="randomness error mode"):
        distinct_rows("same", "error")


def test_chunks_and_empty_batches():
    x = values(5, 3)
    assert_same(vmap(lambda x: x.cumsum(0), out_dims=1, chunk_size=2)(x), x.cumsum(1).T)
    assert vmap(lambda x: x @ x)(x[:0]).shape == (0,)


def test_a_compiled_function_is_batched_on_every_call():
    function = lamina.compile(lambda x: x.exp().sum())
    x = values(4, 3)
    for _ in range(5):
        function(x[0])
    assert_same(vmap(function)(x), x.exp().sum(1))


def test_a_shared_condition_is_staged():
    def function(x, flag):
        if flag.sum() > 0:
            x = x * 2
        return x + 1

    mapped = lamina.compile(vmap(function, (0, None)), fullgraph=True)
    x = values(2, 3)
    assert_same(mapped(x, lamina.ones(2)), x * 2 + 1)
    assert_same(mapped(x, -lamina.ones(2)), x + 1)


@pytest.mark.parametrize(
    "read",
    [lambda x: x[0].item(), lambda x: bool(x[0]), lambda x: x[x > 0], lamina.nonzero,
     lamina.Tensor.numpy, lamina.Tensor.tolist, lamina.Tensor.data_ptr, lamina.Tensor.__dlpack__,
     lambda x: lamina.zeros(3).copy_(x).tolist()],
)  # fmt: skip
def test_python_cannot_read_a_sample(read):
    with pytest.raises(RuntimeError, match="has a value for each sample"):
        vmap(read)(values(2, 3))


def test_samples_can_be_printed_but_cannot_escape():
    kept = []
    vmap(lambda x: kept.extend([x, repr(x)]) or x)(lamina.tensor([1, 2]))
    assert "tensor([1, 2])" in kept[1]
    with pytest.raises(RuntimeError, match="escaped"):
        (kept[0] + 1).item()


def test_what_all_samples_share_cannot_take_their_values():
    total, weight = lamina.zeros(3), lamina.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="inplace arithmetic"):
        vmap(total.add_)(lamina.ones(2, 3))
    with pytest.raises(RuntimeError, match="inplace arithmetic"):
        vmap(lamina.nn.BatchNorm1d(3))(lamina.ones(2, 4, 3))
    with pytest.raises(RuntimeError, match=r"backward\(\) called inside vmap"):
        vmap(lambda x: (x @ weight).backward())(lamina.ones(2, 3))
    assert total.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: vmap(lamina.add)(x, x[:1]), "same size in the mapped dimension"),
        (lambda x: vmap(lamina.neg, 2)(x), "dimensionality 2"),
        (lambda x: vmap(lamina.neg, (0, 0))(x), "not compatible"),
        (lambda x: vmap(lamina.neg, (None,))(x), "at least one Tensor"),
        (lambda x: vmap(lamina.add)(x, 1), "input of type"),
        (lambda x: vmap(lambda x: 1)(x), "only return Tensors"),
        (lambda x: vmap(lamina.neg, out_dims=None)(x), "differs between samples"),
        (lambda x: vmap(lamina.neg, out_dims=(0, 0))(x), "not compatible"),
        (lambda x: vmap(lamina.neg, chunk_size=0), "chunk_size"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(values(2, 3))
