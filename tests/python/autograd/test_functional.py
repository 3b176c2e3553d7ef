"""`autograd.functional` agrees with `lamina.func`, which shares no code with it."""

import pytest

import lamina
from lamina import func
from lamina.autograd import functional, gradcheck
from tests.python.func.modes import assert_same, in_both_modes, values


def pair(x, y):
    return (x @ y).sin(), y.sum() * 2


def scalar(x, y):
    return (x @ y).sin().sum() + y.prod()


INPUTS = values(2, 3), values(3)
DIRECTIONS = values(2, 3, seed=1), values(3, seed=1)


@in_both_modes
@pytest.mark.parametrize("vectorize", [False, True])
def test_jacobians_and_hessians(run, vectorize):
    jacobian = run(lambda *given: functional.jacobian(pair, given, vectorize=vectorize), *INPUTS)
    assert_same(jacobian, func.jacfwd(pair, (0, 1))(*INPUTS))
    hessian = run(lambda *given: functional.hessian(scalar, given, vectorize=vectorize), *INPUTS)
    assert_same(hessian, func.hessian(scalar, (0, 1))(*INPUTS))
    assert not hessian[0][0].requires_grad
    assert functional.jacobian(lambda x: x[:0], INPUTS[1], vectorize=vectorize).shape == (0, 3)


def test_products_with_vectors():
    value, pull_back = func.vjp(pair, *INPUTS)
    assert_same(functional.vjp(pair, INPUTS, value), (value, pull_back(value)))
    assert_same(functional.jvp(pair, INPUTS, DIRECTIONS), func.jvp(pair, INPUTS, DIRECTIONS))
    expected = scalar(*INPUTS), func.jvp(func.grad(scalar, (0, 1)), INPUTS, DIRECTIONS)[1]
    assert_same(functional.hvp(scalar, INPUTS, DIRECTIONS), expected)
    assert_same(functional.vhp(scalar, INPUTS, DIRECTIONS), expected)


@pytest.mark.parametrize("derivative", [functional.jacobian, functional.hessian])
def test_with_create_graph_a_result_is_differentiable(derivative):
    y = values(3).requires_grad_()
    assert gradcheck(lambda y: derivative(lambda y: scalar(INPUTS[0], y), y, True), y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: functional.jacobian(pair, INPUTS, strict=True), "independent of an input"),
        (lambda: functional.hessian(pair, INPUTS), "a tensor of one element"),
        (lambda: functional.jvp(pair, INPUTS), "v can be left out only"),
        (lambda: functional.vjp(pair, INPUTS, DIRECTIONS), r"shapes \[\(2,\), \(\)\], but has"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_batched_gradients_leave_an_unused_input_none():
    x, unused = values(3).requires_grad_(), values(2).requires_grad_()
    rows = values(4, 3)
    found = lamina.autograd.grad(
        x.sin(), (x, unused), rows, allow_unused=True, is_grads_batched=True
    )
    assert_same(found[0], rows * x.cos())
    assert found[1] is None
