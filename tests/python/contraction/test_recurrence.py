"""A recurrent layer in float32 is one loop, and in float64 is unrolled."""

import copy

import pytest

import lamina
from lamina import nn

LAYERS = {
    "tanh": lambda **options: nn.RNN(11, 37, **options),
    "relu": lambda **options: nn.RNN(11, 37, nonlinearity="relu", **options),
    "gru": lambda **options: nn.GRU(11, 37, **options),
    "lstm": lambda **options: nn.LSTM(11, 37, **options),
}


def results_and_gradients(layer, x, state, order):
    leaves = [x, state, *layer.parameters()]
    output, final = layer(x, (state, state.cos()) if isinstance(layer, nn.LSTM) else state)
    results = [output, *(final if isinstance(final, tuple) else [final])]
    grads = lamina.autograd.grad(
        sum(r.sin().sum() for r in results), leaves, create_graph=order > 1
    )
    if order > 1:
        grads = lamina.autograd.grad(sum(grad.square().mean() for grad in grads), leaves)
    return [*results, *grads]


@pytest.mark.parametrize(("compiled", "order"), [(False, 1), (True, 1), (False, 2)])
@pytest.mark.parametrize(("steps", "bias"), [(1, False), (6, True)])
@pytest.mark.parametrize("kind", LAYERS)
def test_the_loop_agrees_with_its_steps(kind, steps, bias, compiled, order):
    layer = LAYERS[kind](num_layers=2, bidirectional=True, bias=bias)
    x, state = (lamina.randn(shape, requires_grad=True) for shape in [(steps, 5, 11), (4, 5, 37)])
    run = lamina.compile(results_and_gradients) if compiled else results_and_gradients
    exact = results_and_gradients(copy.deepcopy(layer).double(), x.double(), state.double(), order)
    for found, wanted in zip(run(layer, x, state, order), exact, strict=True):
        lamina.testing.assert_close(
            found.double(), wanted, atol=1e-5 * float(1 + wanted.abs().max()), rtol=0
        )


def test_a_longer_sequence_takes_no_more_launches_and_no_new_graph():
    layer = nn.LSTM(11, 37)
    step = lamina.compile(lambda x: layer(x)[0].sum().backward())
    counts = []
    for steps in (20, 20, 30, 400):
        x = lamina.randn(steps, 5, 11)
        before = lamina._C.counters()
        step(x)
        counts.append({name: now - before[name] for name, now in lamina._C.counters().items()})
    assert counts[3]["graphs_compiled"] == 0
    assert counts[3]["kernels_launched"] == counts[2]["kernels_launched"] < 20


def test_a_batch_of_gradients_goes_through_the_loop():
    layer, x = nn.LSTM(11, 37), lamina.randn(4, 2, 11, requires_grad=True)
    output = layer(x)[0]
    weights = lamina.randn(3, *output.shape)
    (found,) = lamina.autograd.grad(output, x, weights, retain_graph=True, is_grads_batched=True)
    each = [lamina.autograd.grad(output, x, weight, retain_graph=True)[0] for weight in weights]
    lamina.testing.assert_close(found, lamina.stack(each))
