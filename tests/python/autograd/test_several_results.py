"""Ops of which more than one result has a gradient."""

import pytest

import lamina
from lamina import linalg, nn
from lamina.testing import assert_close
from tests.python.graph.support import assert_as_eager, counting


def matrix(*shape):
    return lamina.randn(shape, dtype=lamina.float64, generator=lamina.Generator().manual_seed(0))


def test_the_factors_are_outputs_of_one_node():
    a = matrix(3, 2).requires_grad_()
    u, s, vh = linalg.svd(a)
    assert u.grad_fn is s.grad_fn is vh.grad_fn
    assert not linalg.lu_factor(a).pivots.requires_grad


def test_the_determinant_of_a_singular_matrix_has_a_gradient():
    a = lamina.tensor([[1.0, 2.0], [3.0, 6.0]], requires_grad=True)
    linalg.det(a).backward()
    assert_close(a.grad, lamina.tensor([[6.0, -3.0], [-2.0, 1.0]]))


def test_a_determinant_that_overflows_does_not_spoil_its_logarithm():
    a = (lamina.eye(2) * 1e30).requires_grad_()
    linalg.slogdet(a).logabsdet.backward()
    assert_close(a.grad * 1e30, lamina.eye(2))


def test_the_complete_qr_raises_only_when_it_is_differentiated():
    q, _ = linalg.qr(matrix(3, 2).requires_grad_(), "complete")
    with pytest.raises(RuntimeError, match="not differentiable"):
        q.sum().backward()


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_a_cell_is_one_op_with_second_derivatives(kind):
    cell, x = kind(2, 3).double(), matrix(2, 2).requires_grad_()
    state = cell(x)
    with counting() as growth:
        cell(x, state)
    assert growth["eager_ops"] == 3  # With its two projections.
    assert lamina.autograd.gradgradcheck(lambda x: cell(x, cell(x)), (x,))


def uses_both_or_none(a):
    values, vectors = linalg.eigh(a)
    loss = a.sum()
    if a[0, 0] > 0:
        loss = loss + values[0] + vectors[0, 0] ** 2
    loss.backward()
    return a.grad


def uses_one_or_the_other(a):
    values, vectors = linalg.eigh(a)
    (values[0] if a[0, 0] > 0 else vectors[0, 0] ** 2).backward()
    return a.grad


@pytest.mark.parametrize(
    ("function", "whole"), [(uses_both_or_none, True), (uses_one_or_the_other, False)]
)
def test_a_staged_condition_decides_which_results_get_a_gradient(function, whole):
    calls = [(matrix(2, 2) * sign).requires_grad_() for sign in (1, -1)]
    assert_as_eager(function, calls, whole=whole)
