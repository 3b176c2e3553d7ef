import contextlib
import copy
import weakref

import numpy as np
import pytest

import lamina
from lamina import nn
from lamina.testing import assert_close
from lamina.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential


def make_block():
    lamina.manual_seed(0)
    return nn.Sequential(
        nn.Linear(4, 4), nn.Dropout(0.5), nn.Tanh(), nn.Linear(4, 4), nn.ReLU(True)
    )


def gradients(module):
    return [parameter.grad for parameter in module.parameters()]


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("compiled", ["nothing", "block", "forward", "step"])
@pytest.mark.parametrize("dtype", [lamina.float32, lamina.bfloat16])
def test_gradients_and_random_numbers_are_those_of_a_plain_call(compiled, use_reentrant, dtype):
    def train(call):
        block, x = make_block(), lamina.randn(3, 4)  # The input needs no gradient.

        def maybe_compiled(function, name):
            return lamina.compile(function, fullgraph=True) if compiled == name else function

        @lamina.autocast("cpu", dtype)
        def forward():
            return call(maybe_compiled(block, "block"), x).float().square().sum()

        maybe_compiled(lambda: maybe_compiled(forward, "forward")().backward(), "step")()
        return gradients(block), lamina.rand(2)

    actual = train(lambda block, x: checkpoint(block, x, use_reentrant=use_reentrant))
    assert_close(actual, train(lambda block, x: block(x)))


@pytest.mark.parametrize("compiled", [False, True])
def test_activations_are_freed_until_the_backward_pass(compiled):
    arrays = []

    def scaled(x):
        array = np.full(3, 2, np.float32)
        arrays.append(weakref.ref(array))
        return x * lamina.from_numpy(array)

    x = lamina.ones(3, requires_grad=True)
    plain = lamina.compile(scaled, disable=not compiled)(x)
    output = lamina.compile(lambda: checkpoint(scaled, x), disable=not compiled)()
    assert [array() is not None for array in arrays] == [True, False]
    (plain + output).sum().backward()
    assert [array() for array in arrays] == [None] * 3
    assert x.grad.tolist() == [4, 4, 4]


def test_nesting_keywords_containers_and_second_derivatives():
    def inner(x, *, power):
        return {"value": x.sin() ** power, "label": "sine"}

    def outer(x):
        return checkpoint(inner, x.exp(), power=3)["value"].tanh()

    x = lamina.tensor([0.3, -0.7], dtype=lamina.float64, requires_grad=True)
    assert lamina.autograd.gradcheck(lambda x: checkpoint(outer, x), [x])
    assert lamina.autograd.gradgradcheck(lambda x: checkpoint(outer, x), [x])


@pytest.mark.parametrize(
    ("options", "ends"), [({}, 1), ({"early_stop": False}, 2), ({"use_reentrant": True}, 2)]
)
def test_the_second_run_stops_early_unless_told_otherwise(options, ends):
    log = []

    @contextlib.contextmanager
    def note(name):
        log.append(name)
        yield

    def function(x):
        y = x.exp()
        log.append("end")
        return y

    x = lamina.zeros((), requires_grad=True)
    checkpoint(function, x, context_fn=lambda: (note(1), note(2)), **options).backward()
    assert log == [1, "end", 2, "end"][: ends + 2]
    assert x.grad.item() == 1


def test_without_the_random_state_the_second_run_draws_anew():
    x = lamina.ones(64, requires_grad=True)
    y = checkpoint(lambda x: x * lamina.rand(64), x, preserve_rng_state=False)
    y.sum().backward()
    assert not lamina.equal(x.grad, y)


@pytest.mark.parametrize("changed", ["input", "parameter"])
def test_a_write_before_the_backward_pass_is_an_error(changed):
    layer, x = nn.Linear(4, 4), lamina.ones(3, 4, requires_grad=True)
    loss = checkpoint(lambda x: layer(x + 1), x).sum()
    with lamina.no_grad():
        (x if changed == "input" else layer.weight).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("second", [lambda x: x + 1, lambda x: x[1:].exp()])
def test_a_function_that_changes_is_an_error(second):
    functions = [second, lamina.exp]
    loss = checkpoint(lambda x: functions.pop()(x), lamina.ones(3, requires_grad=True)).sum()
    with pytest.raises(CheckpointError, match="must do the same"):
        loss.backward()


def test_a_batch_norm_updates_its_statistics_in_both_runs():
    block, x = nn.Sequential(nn.BatchNorm1d(4), nn.Tanh()), lamina.randn(3, 4)
    twin = copy.deepcopy(block)
    checkpoint(block, x).sum().backward()
    twin(x).sum().backward()
    assert_close(gradients(block), gradients(twin))
    assert block[0].num_batches_tracked.item() == 2


def test_sequential():
    block, x = make_block().eval(), lamina.randn(3, 4)
    twin = copy.deepcopy(block)
    checkpoint_sequential(block, 2, x).sum().backward()
    twin(x).sum().backward()
    assert_close(gradients(block), gradients(twin))
    with pytest.raises(ValueError, match="from 1 to 5"):
        checkpoint_sequential(block, 6, x)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("is_mapped_too", [False, True])
def test_a_function_that_uses_vmap(compiled, is_mapped_too):
    x, y = lamina.randn(2, 3, 4, requires_grad=True), lamina.randn(3, requires_grad=True)

    def pairs(rows):
        inner = lamina.vmap(lambda row, number: (row.sin() * number.exp()).tanh(), (None, 0))
        return lamina.vmap(inner, (0, None))(rows, y)

    def gradients(function):
        output = lamina.vmap(function)(x) if is_mapped_too else function(x[0])
        return lamina.autograd.grad(output.square().sum(), (x, y))

    run = lamina.compile(gradients, fullgraph=True) if compiled else gradients
    lamina.testing.assert_close(run(lambda rows: checkpoint(pairs, rows)), gradients(pairs))
