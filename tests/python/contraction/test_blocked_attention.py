"""Attention in float32 goes by blocks, and in float64 by the plain formula."""

import numpy as np
import pytest

import lamina
from lamina.nn import functional as F

MASKS = {
    "none": lambda: None,
    "bool": lambda: lamina.rand(2, 1, 70, 130) > 0.3,
    "padding": lambda: (lamina.arange(130) < lamina.tensor([[0], [40]]))[:, None, None],
    "learned": lambda: lamina.randn(4, 70, 130, requires_grad=True),
    "least float": lambda: lamina.zeros(70, 130).index_fill(0, lamina.tensor([3]), -3.4e38),
}


def operands(key_heads=2):
    shapes = [(2, 4, 70, 24), (2, key_heads, 130, 24), (2, key_heads, 130, 10)]
    return [lamina.randn(shape, requires_grad=True) for shape in shapes]


def widened(tensors):
    return [t.double() if t is not None and t.is_floating_point() else t for t in tensors]


def assert_all_close(found, exact):
    for one, other in zip(found, exact, strict=True):
        lamina.testing.assert_close(one.double(), other.double(), atol=3e-5, rtol=1e-4)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("mask", [*MASKS, "causal"])
def test_values_and_gradients_are_those_of_the_formula(mask, dropout, compiled):
    tensors = [*operands(), MASKS.get(mask, lambda: None)()]
    leaves = [t for t in tensors if t is not None and t.requires_grad]
    weights = lamina.randn(2, 4, 70, 10)

    def run(*inputs):
        output = F.scaled_dot_product_attention(*inputs, dropout, mask == "causal", enable_gqa=True)
        return output, *lamina.autograd.grad((output * weights).sum(), leaves)

    lamina.manual_seed(1)
    found = (lamina.compile(run) if compiled else run)(*tensors)
    lamina.manual_seed(1)
    assert_all_close(found, run(*widened(tensors)))


def test_dropout_keeps_each_weight_by_itself_at_its_rate():
    zeros, value = lamina.zeros(1, 1, 400, 8), lamina.eye(400)[None, None]
    kept = (F.scaled_dot_product_attention(zeros, zeros, value, dropout_p=0.25)[0, 0] > 0).double()
    assert abs(kept.mean() - 0.75) < 0.005
    for lines in (kept, kept.T):
        assert np.abs(np.corrcoef(lines.numpy()) - np.eye(400)).max() < 0.27


def attend(query, key, value):
    return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)


def second_derivatives(*tensors):
    grads = lamina.autograd.grad(attend(*tensors).sin().sum(), tensors, create_graph=True)
    return lamina.autograd.grad(sum(grad.square().sum() for grad in grads), tensors)


def forward_derivative(*tensors):
    return lamina.func.jvp(attend, tensors, tuple(t.detach().cos() for t in tensors))


def gradient_of_each_sample(query, key, value):
    gradient = lamina.func.grad(lambda q, k: attend(q, k, value[0]).sin().sum(), (0, 1))
    return lamina.vmap(gradient)(query, key)


@pytest.mark.parametrize(
    "transform", [second_derivatives, forward_derivative, gradient_of_each_sample]
)
def test_transforms_go_through_it(transform):
    tensors = operands()
    assert_all_close(transform(*tensors), transform(*widened(tensors)))


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 8), (7, 8), (7, 3)],
        [(3, 2, 4, 5, 8), (2, 1, 7, 8), (3, 1, 4, 7, 3)],
        [(1, 5, 8), (6, 7, 8), (2, 6, 7, 3)],
        [(2, 3, 0, 8), (2, 3, 7, 8), (2, 3, 7, 3)],
        [(2, 3, 5, 8), (2, 3, 0, 8), (2, 3, 0, 3)],
    ],
)
def test_batches_broadcast_and_may_be_empty(shapes):
    query, key, value = map(lamina.randn, shapes)
    exact = (query @ key.mT / 8**0.5).softmax(-1) @ value
    assert_all_close([F.scaled_dot_product_attention(query, key, value)], [exact])
