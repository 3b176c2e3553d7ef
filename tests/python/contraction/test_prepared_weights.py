"""A weight is kept packed between calls, and no way of writing to it leaves that copy in use."""

import ctypes

import numpy as np
import pytest

import lamina
from lamina import nn

LAYERS = {
    "linear": (lambda: nn.Linear(192, 160), (40, 192)),
    "winograd": (lambda: nn.Conv2d(24, 40, 3, padding=1), (1, 24, 12, 12)),
    "strided": (lambda: nn.ConvTranspose2d(48, 64, 4, 2), (1, 48, 6, 6)),
    "lstm": (lambda: nn.LSTM(64, 64), (3, 20, 64)),
}


def weight_of(layer):
    return layer.weight_hh_l0 if isinstance(layer, nn.LSTM) else layer.weight


def through_address(weight):
    ctypes.memset(weight.data_ptr(), 0, weight.nbytes // 2)


def by_optimizer(weight):
    weight.grad = lamina.ones_like(weight)
    lamina.optim.SGD([weight], lr=0.1).step()


WRITES = {
    "in place": lambda weight: weight.mul_(2),
    "data": lambda weight: weight.data.add_(1),
    "new data": lambda weight: setattr(weight, "data", weight.detach() * 3),
    "view": lambda weight: weight.detach()[1].fill_(5),
    "numpy": lambda weight: weight.detach().numpy().fill(0.5),
    "dlpack": lambda weight: np.from_dlpack(weight.detach()).fill(0.5),
    "address": through_address,
    "storage": lambda weight: weight.untyped_storage().copy_((weight * 2).untyped_storage()),
    "optimizer": by_optimizer,
    "compiled": lamina.compile(lambda weight: weight.mul_(2)),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("kind", LAYERS)
@lamina.no_grad()
def test_a_write_reaches_the_next_call(kind, write, compiled):
    make, shape = LAYERS[kind]
    layer, x = make(), lamina.randn(shape)
    call = lamina.compile(layer) if compiled else layer
    for _ in range(6):  # Until it is replayed.
        before = call(x)[0]
    assert lamina._C.prepared_bytes() > 0
    WRITES[write](weight_of(layer))
    fresh = make()
    fresh.load_state_dict(layer.state_dict())
    assert not lamina.equal(fresh(x)[0], before)
    for _ in range(3):
        lamina.testing.assert_close(call(x)[0], fresh(x)[0])


@lamina.no_grad()
def test_an_array_that_stays_alive_can_be_written_at_any_time():
    layer, x = nn.Linear(192, 160, bias=False), lamina.ones(40, 192)
    array = layer.weight.detach().numpy()
    for value in range(5):
        array.fill(value)
        assert layer(x).unique().tolist() == [192 * value]


def test_a_call_that_reads_and_then_writes_its_weight_sees_each_value():
    weight, x = lamina.zeros(160, 192), lamina.ones(40, 192)

    @lamina.compile
    def step():
        total = x @ weight.T + (2 * x) @ weight.T
        weight.add_(1)
        return total

    for value in range(8):
        assert step().unique().tolist() == [3 * 192 * value]
        assert (x @ weight.T).unique().tolist() == [192 * (value + 1)]


@lamina.no_grad()
def test_the_packed_form_gives_the_same_bits_and_goes_with_its_weight():
    before = lamina._C.prepared_bytes()
    for make, shape in LAYERS.values():
        layer, x = make(), lamina.randn(shape)
        first, _, third = (layer(x)[0] for _ in range(3))
        assert lamina.equal(first, third)
        del layer
    assert lamina._C.prepared_bytes() <= before


def test_training_keeps_no_packed_form():
    layer, x = nn.Linear(192, 160), lamina.randn(40, 192, requires_grad=True)
    optimizer = lamina.optim.SGD(layer.parameters(), lr=0.1)
    before = lamina._C.prepared_bytes()
    for _ in range(4):
        layer(x).sum().backward()
        assert lamina._C.prepared_bytes() <= before
        optimizer.step()
