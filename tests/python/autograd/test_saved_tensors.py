"""Hooks on the tensors that autograd saves."""

import weakref

import pytest

import lamina
from lamina import nn
from lamina.autograd import graph
from lamina.utils.checkpoint import checkpoint
from tests.python.autograd.modes import in_both_modes, leaf


def scaled(factor):
    return graph.saved_tensors_hooks(lambda tensor: tensor * factor, lambda packed: packed)


class Square(lamina.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensors[0]


@in_both_modes
def test_the_innermost_hooks_decide_what_a_gradient_reads():
    x = leaf(1.0)
    with scaled(10):
        with scaled(100):
            inner = Square.apply(x)
        outer = x * x
    (inner + outer + x * x).backward()
    assert x.grad.item() == 200 + 20 + 2


@in_both_modes
def test_each_pass_unpacks_again_and_higher_derivatives_work():
    x, unpacked = leaf(2.0), []

    def unpack(values):
        unpacked.append(values)
        return lamina.tensor(values)

    with graph.saved_tensors_hooks(lamina.Tensor.tolist, unpack):
        y = x * x
    (first,) = lamina.autograd.grad(y, x, create_graph=True)
    y.backward(retain_graph=True)
    assert (first.item(), len(unpacked)) == (4, 4)
    assert lamina.autograd.grad(first, x)[0].item() == 2


def test_a_hook_recognizes_parameters_and_may_keep_what_it_gets():
    weight, is_parameter = nn.Parameter(lamina.ones(1)), []

    def pack(tensor):
        is_parameter.append(tensor is weight)
        return tensor

    with graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        result = (weight * leaf(1.0)).exp()
    assert sorted(is_parameter) == [False, False, True]
    seen = weakref.ref(result)
    del result
    assert seen() is None


def test_an_arm_that_is_not_taken_unpacks_nothing():
    unpacked = []

    @lamina.compile
    def step(x):
        with graph.saved_tensors_hooks(lambda t: t, lambda t: unpacked.append(1) or t):
            y = x.exp() if x.sum() > 0 else x + 1
        y.sum().backward()

    step(x := leaf(-1.0))
    assert (x.grad.item(), unpacked) == (1, [])


def test_save_on_cpu_is_one_graph_with_the_same_gradients(device):
    def step(x):
        with graph.save_on_cpu(pin_memory=True):
            loss = (x * x).sin().sum()
        return lamina.autograd.grad(loss, x)[0]

    x = lamina.tensor([1.0, 2.0], device=device, requires_grad=True)
    for function in (step, lamina.compile(step, fullgraph=True)):
        lamina.testing.assert_close(function(x), 2 * x * (x * x).cos())


def test_a_wrong_result_of_unpacking_raises():
    with graph.saved_tensors_hooks(lambda tensor: 1, lambda packed: packed):
        y = leaf(1.0).exp()
    with pytest.raises(TypeError, match="expected a Tensor"):
        y.backward()


def test_hooks_and_checkpoints_can_be_refused():
    with graph.disable_saved_tensors_hooks("not here"):
        with pytest.raises(RuntimeError, match="not here"), scaled(1):
            pass
        with pytest.raises(RuntimeError, match="not here"):
            checkpoint(lamina.exp, leaf(1.0))
    with scaled(1), pytest.raises(RuntimeError, match="late"):
        graph.disable_saved_tensors_hooks("late").__enter__()
