"""An op that is defined in Python means the same in both modes."""

import traceback

import numpy as np
import pytest

import lamina
from lamina import Tensor
from lamina.library import custom_op
from lamina.testing import assert_close
from tests.python.graph.support import assert_as_eager, counting
from tests.python.program.building import source_of

MODES = pytest.mark.parametrize(
    "in_mode", [lambda f: f, lamina.compile(fullgraph=True)], ids=["eager", "graph"]
)
calls = []


class Negative(Exception):
    pass


@custom_op("tests::root", mutates_args=())
def root(x: Tensor, scale: float = 1.0) -> Tensor:
    calls.append(x.tolist())
    if (x < 0).any():
        raise Negative(x.tolist())
    return lamina.from_numpy(np.sqrt(x.numpy()) * scale)


def save_root(ctx, inputs, output):
    ctx.save_for_backward(output)
    ctx.scale = inputs[1]


root.register_fake(lambda x, scale: lamina.empty_like(x))
root.register_autograd(
    lambda ctx, grad: (grad * ctx.scale**2 / (2 * ctx.saved_tensors[0]), None),
    setup_context=save_root,
)


@custom_op("tests::double_into", mutates_args=["out"])
def double_into(x: Tensor, out: Tensor) -> None:
    for i in range(len(x)):
        out.numpy()[i] = 2 * x.numpy()[-1 - i]


def like(function, name="tests::like", **options):
    """An op whose fake kernel says that it keeps the type of its argument."""
    op = custom_op(name, function, schema="(Tensor x) -> Tensor", mutates_args=(), **options)
    op.register_fake(lamina.empty_like)
    return op


@pytest.fixture(autouse=True)
def _no_calls_so_far():
    calls.clear()


def test_a_training_step_is_one_graph_with_a_host_call():
    x = lamina.tensor([3.0, 8.0], requires_grad=True)
    step = lamina.compile(lambda: root(x + 1, 6).sum().backward(), fullgraph=True)
    with counting() as growth:
        for _ in range(5):
            step()
    assert (growth["graphs_run"], growth["fallbacks"]) == (5, 5)
    assert calls == [[4, 9]] * 5
    assert x.grad.tolist() == [7.5, 5]


def test_its_gradient_can_be_differentiated():
    x = lamina.tensor([2.0, 3.0], dtype=lamina.float64, requires_grad=True)
    assert lamina.autograd.gradgradcheck(lambda x: lamina.ops.tests.root.default(x, scale=3), (x,))


def test_other_numbers_and_sizes_need_no_other_graph():
    scaled = lamina.compile(lambda x, by: root(x, by), fullgraph=True, dynamic=True)
    scaled(lamina.ones(2), 2.0)
    with counting() as growth:
        assert scaled(lamina.ones(3), 0.5).tolist() == [0.5] * 3
    assert growth["graphs_compiled"] == 0


def test_each_call_runs_once_and_in_order_even_if_it_is_repeated_or_unused():
    @lamina.compile(fullgraph=True)
    def function(x):
        root(x + 3)
        return root(x) + root(x)

    assert function(lamina.ones(1)).item() == 2
    assert calls == [[4], [1], [1]]


@MODES
def test_an_exception_arrives_intact_and_ends_the_call_there(in_mode):
    state, log = lamina.zeros(1), []

    @in_mode
    def function(x):
        state.add_(1)
        y = root(x - 2)
        state.add_(10)
        log.append("after")
        return y

    with pytest.raises(Negative) as caught:
        function(lamina.ones(1))
    assert caught.value.args == ([-1],)
    assert traceback.extract_tb(caught.tb)[-1].name == "root"
    assert (state.item(), log, calls) == (1, [], [[-1]])


def test_a_handler_in_the_call_sees_the_exception():
    def function(x):
        try:
            return root(x)
        except Negative:
            return x * 2

    assert_as_eager(function, [-lamina.ones(2), lamina.ones(2)], whole=False)


def test_an_arm_that_is_not_taken_does_not_call_it():
    @lamina.compile(fullgraph=True)
    def function(x):
        if x.sum() > 0:
            return root(x, 2.0)
        return -x

    assert [function(lamina.tensor([x])).item() for x in (-4.0, 9.0, -1.0)] == [4, 6, 1]
    assert calls == [[9]]


def test_a_staged_loop_calls_it_in_each_iteration():
    @lamina.compile(fullgraph=True)
    def function(x):
        x = x + 0
        while x.sum() > 3:
            x = root(x)
        return x

    assert function(lamina.tensor([256.0])).item() == 2
    assert calls == [[256], [16], [4]]


@MODES
def test_it_writes_to_a_view(in_mode):
    @in_mode
    def function(x, table):
        before = table.sum()
        double_into(x + 1, table[:, 1])
        return before, table.sum()

    table = lamina.ones(2, 2)
    assert [each.item() for each in function(lamina.tensor([1.0, 2.0]), table)] == [4, 12]
    assert table.tolist() == [[1, 6], [1, 4]]


def test_a_write_to_memory_that_it_also_reads_breaks_the_graph():
    assert_as_eager(lambda x: double_into(x, x), [lamina.tensor([1.0, 2.0])], whole=False)


def test_autograd_notices_a_write_through_numpy():
    factor = lamina.ones(2)
    loss = (lamina.ones(2, requires_grad=True) * factor).sum()
    double_into(lamina.ones(2), factor)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


@MODES
def test_every_kind_of_argument_and_result(in_mode):
    @custom_op("tests::kinds", mutates_args=())
    def kinds(
        xs: list[Tensor],
        bias: Tensor | None,
        sizes: list[int],
        label: str = 'a, "b"',
        *,
        dtype: lamina.dtype = lamina.int16,
        device: lamina.device | None = None,
        flag: bool = False,
    ) -> tuple[list[Tensor], Tensor]:
        calls.append(([x.stride() for x in xs], bias, sizes, label, dtype, device, flag))
        return [x + 1 for x in xs], lamina.ones(sizes, dtype=dtype)

    @kinds.register_fake
    def _(xs, bias, sizes, label, *, dtype, device, flag):
        return [x + 1 for x in xs], lamina.empty(sizes, dtype=dtype)

    def function(x):
        return kinds((x.T, x[0, 0]), None, (2, 0), device="cpu", flag=True)

    (turned, scalar), ones = in_mode(function)(lamina.arange(6.0).view(2, 3))
    assert calls == [
        ([(1, 3), ()], None, [2, 0], 'a, "b"', lamina.int16, lamina.device("cpu"), True)
    ]
    assert (turned.tolist(), turned.stride()) == ([[1, 4], [2, 5], [3, 6]], (1, 3))
    assert (scalar.item(), ones.shape, ones.dtype) == (1, (2, 0), lamina.int16)


@MODES
def test_gradients_of_lists(in_mode):
    @custom_op("tests::scaled", mutates_args=())
    def scaled(xs: list[Tensor], *, by: float) -> list[Tensor]:
        return [x * by for x in xs]

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        ctx.by = keyword_only_inputs["by"]

    def backward(ctx, grads):
        assert ctx.needs_input_grad == ([False, True],)
        return [None, grads[1] * ctx.by]

    scaled.register_fake(lambda xs, by: [lamina.empty_like(x) for x in xs])
    scaled.register_autograd(backward, setup_context=setup_context)
    x = lamina.ones(1, requires_grad=True)
    in_mode(lambda: scaled([lamina.ones(2), x], by=3)[1].backward())()
    assert x.grad.item() == 3


@MODES
def test_without_a_gradient_only_the_backward_pass_raises(in_mode):
    y = in_mode(like(lambda x: x * 2))(lamina.ones(1, requires_grad=True))
    with pytest.raises(RuntimeError, match="no autograd formula"):
        y.backward()


def test_without_a_fake_kernel_it_breaks_the_graph():
    op = custom_op(
        "tests::count", lambda x: x + len(x), schema="(Tensor x) -> Tensor", mutates_args=()
    )
    assert_as_eager(lambda x: op(x * 2) + 1, [lamina.ones(2)], whole=False)
    with pytest.raises(lamina.GraphBreakError, match=r"tests::count.*register_fake"):
        lamina.compile(op, fullgraph=True)(lamina.ones(2))


def test_a_size_that_depends_on_data_breaks_the_graph():
    op = like(lambda x: x[x > 0])
    op.register_fake(lambda x: x.new_empty(lamina.library.get_ctx().new_dynamic_size()))
    assert_as_eager(lambda x: op(x - 1) * 2, [lamina.arange(4.0), lamina.zeros(4)], whole=False)


@pytest.mark.parametrize(
    ("kernel", "fake", "message"),
    [
        (lambda x: x[:1] + 1, lamina.empty_like, r"is f32\[1\], but its fake kernel gave f32\[2\]"),
        (lambda x: x.double(), lamina.empty_like, "is f64"),
        (lambda x: None, lamina.empty_like, "cannot return this NoneType"),
        (lambda x: x.view(2), lamina.empty_like, "must not share memory"),
        (lambda x: x.add_(1) + 1, lamina.empty_like, r"writes to \['x'\]"),
        (lambda x: x + 1, lambda x: x.new_empty(int(x.sum())), "no values to read"),
    ],
)
def test_an_op_that_breaks_its_promises_raises(kernel, fake, message):
    op = like(kernel)
    op.register_fake(fake)
    with pytest.raises(RuntimeError, match=message):
        lamina.compile(op)(lamina.ones(2))


def test_a_kernel_may_read_other_tensors_unless_the_call_writes_them():
    weight = lamina.full((1,), 3.0)
    op = like(lamina.compile(lambda x: x * weight))
    assert lamina.compile(lambda x: op(x + weight), fullgraph=True)(lamina.ones(1)).item() == 12
    with pytest.raises(RuntimeError, match="pass that as an argument"):
        lamina.compile(lambda x: op(x) + weight.add_(1))(lamina.ones(1))


def test_a_kernel_may_keep_its_arguments():
    kept = []
    op = like(lambda x: kept.append(x) or x + 1)
    function = lamina.compile(lambda x: op(x * 2) * 2, fullgraph=True)
    for value in (1.0, 2.0):
        function(lamina.full((1,), value))
    assert [each.item() for each in kept] == [2, 4]


def test_what_is_registered_again_takes_effect():
    function = lamina.compile(lambda x: lamina.ops.tests.again(x) + 1, fullgraph=True)

    def results():
        return [function(lamina.ones(2)).tolist() for _ in range(5)]

    like(lambda x: x * 2, "tests::again")
    assert results() == [[3, 3]] * 5
    op = like(lambda x: x * 3, "tests::again")
    assert results() == [[4, 4]] * 5
    op.register_kernel("cpu", lambda x: x[:1] * 4)
    op.register_fake(lambda x: x.new_empty(1))
    assert results() == [[5]] * 5


@MODES
def test_autocast_reaches_the_kernel_unless_the_op_has_a_rule(in_mode):
    op = like(lambda x: x @ x)
    op.register_fake(lambda x: x @ x)

    @in_mode
    def function(x):
        with lamina.autocast("cpu", lamina.bfloat16):
            return op(x)

    assert_close(function(lamina.eye(2)), lamina.eye(2, dtype=lamina.bfloat16))
    op.register_autocast("cpu", lamina.float32)
    assert_close(function(lamina.eye(2).half()), lamina.eye(2))


def test_a_program_cannot_hold_it():
    with pytest.raises(NotImplementedError, match=r"cannot hold tests\.root.*written in Python"):
        source_of(lambda x: root(x) + 1, "f32[N]")


@MODES
def test_under_vmap_an_op_runs_for_each_sample(in_mode):
    x = lamina.tensor([[1.0, 4.0], [16.0, 64.0]])
    gradients = in_mode(lamina.vmap(lamina.func.grad(lambda x: root(x, 2.0).sum())))(x)
    assert_close(gradients, x.rsqrt())
    assert calls == x.tolist()
    out = lamina.zeros(2, 2)
    in_mode(lamina.vmap(lambda x, out: (double_into(x, out), out)[1]))(x, out)
    assert_close(out, 2 * x.flip(1))
    assert_close(in_mode(lamina.vmap(lambda y: y + root(x[0])))(x), x + x[0].sqrt())
    with pytest.raises(RuntimeError, match="a tensor that all share"):
        in_mode(lamina.vmap(lambda x: double_into(x, out[0]) or x))(x)


@MODES
def test_a_rule_for_vmap_gets_all_samples_at_once(in_mode):
    @custom_op("tests::total", mutates_args=())
    def total(terms: list[Tensor], *, scale: float) -> Tensor:
        calls.append([tuple(each.shape) for each in terms])
        return lamina.from_numpy(sum(each.numpy() for each in terms) * scale)

    total.register_fake(lambda terms, *, scale: lamina.empty_like(terms[0]))

    @total.register_vmap
    def _(info, in_dims, terms, *, scale):
        assert in_dims == ([0, None],)
        return total(terms, scale=scale), 0

    x, shared = lamina.rand(2, 3, 4), lamina.rand(4)
    mapped = lamina.vmap(lamina.vmap(lambda x: total([x, shared], scale=2.0)))
    assert_close(in_mode(mapped)(x), (x + shared) * 2)
    assert calls == [[(2, 3, 4), (4,)]]


@MODES
def test_forward_mode_does_not_look_into_a_kernel(in_mode):
    op = like(lambda x: x.sin())
    with pytest.raises(NotImplementedError, match="tests::like has no forward derivative"):
        in_mode(lambda x: lamina.func.jvp(op, (x,), (x,)))(lamina.ones(2))
