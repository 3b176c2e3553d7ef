"""A kernel that reduces each row also sums the columns, as a layer norm's gradients need."""

import numpy as np
import pytest

import lamina
from lamina.nn import functional
from tests.python.graph.support import counting

TOLERANCES = {lamina.float64: 1e-10, lamina.float32: 1e-4, lamina.float16: 4e-3}


def gradients(x, weight, bias, upstream):
    leaves = [tensor.detach().requires_grad_() for tensor in (x, weight, bias)]
    result = functional.layer_norm(leaves[0], weight.shape, *leaves[1:])
    return lamina.autograd.grad(result, leaves, upstream)


def expected_gradients(x, weight, upstream):
    scale = 1 / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    normal = (x - x.mean(-1, keepdims=True)) * scale
    inner = upstream * weight
    centred = inner - inner.mean(-1, keepdims=True)
    of_x = scale * (centred - normal * (inner * normal).mean(-1, keepdims=True))
    rows = tuple(range(x.ndim - 1))
    return of_x, (upstream * normal).sum(rows), upstream.sum(rows)


def arguments_of(shape, dtype=lamina.float32):
    lamina.manual_seed(0)
    return [lamina.randn(sizes).to(dtype) for sizes in (shape, shape[-1:], shape[-1:], shape)]


def check(function, arguments):
    x, weight, _, upstream = (tensor.double().numpy() for tensor in arguments)
    tolerance = TOLERANCES[arguments[0].dtype]
    for found, expected in zip(
        function(*arguments), expected_gradients(x, weight, upstream), strict=True
    ):
        atol = tolerance * np.abs(expected).max()
        np.testing.assert_allclose(found.double().numpy(), expected, rtol=0, atol=atol)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("shape", [(256, 64), (1031, 77), (3, 7, 41, 130), (5000, 65)], ids=str)
@pytest.mark.parametrize("function", [gradients, lamina.compile(gradients)], ids=["eager", "graph"])
def test_gradients_of_a_layer_norm(function, shape, dtype):
    check(function, arguments_of(shape, dtype))


def test_rows_need_not_be_contiguous():
    x, weight, bias, upstream = arguments_of((300, 70))
    check(lamina.compile(gradients), [x.T.contiguous().T, weight, bias, upstream])


def test_one_graph_serves_any_number_of_rows():
    compiled = lamina.compile(gradients, dynamic=True)
    with counting() as growth:
        for rows in (700, 3, 2049, 31):
            check(compiled, arguments_of((rows, 96)))
    assert growth["graphs_compiled"] == 1


def test_a_column_sum_can_be_read_by_a_later_op():
    def balance(x):
        shares = x / x.sum(-1, keepdim=True)
        return shares / shares.sum(0)

    x = lamina.rand(400, 80) + 1
    np.testing.assert_allclose(lamina.compile(balance)(x), balance(x), rtol=1e-5)
