"""A compiled call that runs out of memory ends where eager mode's does."""

import io
import resource

import pytest

import lamina
from lamina import nn
from tests.python.faults.children import in_child

HEAVY = {
    "product": lambda x: (x @ x.T).softmax(1).square().sum(),
    "temporary of an op": lambda x: nn.functional.scaled_dot_product_attention(
        *[x[None].double()] * 3  # In float32 it stores no scores.
    ).sum(),
    "empty": lambda x: lamina.empty(len(x), len(x)).new_zeros(()) + x.sum(),
}


class Model(nn.Module):
    def __init__(self, heavy):
        super().__init__()
        self.register_buffer("average", lamina.zeros(()))
        self.register_buffer("begun", lamina.zeros(()))
        self.heavy, self.log = heavy, []

    def forward(self, x):
        self.begun += 1
        self.log.append("before")
        self.kept = loss = self.heavy(x)
        self.average = self.average + loss.detach().sign()
        self.log.append("after")
        return loss


def run_out(kind, is_compiled):
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, resource.getrlimit(resource.RLIMIT_AS)[1]))
    model = Model(HEAVY[kind])
    step = lamina.compile(model, fullgraph=True, disable=not is_compiled)
    for rows in (8, 500_000, 8):
        try:
            step(lamina.ones(rows, 4))
        except lamina.OutOfMemoryError:
            model.log.append("error")
        lamina.save([model.state_dict(), model.kept], io.BytesIO())
    return model.log, model.begun.item(), model.average.item()


@pytest.mark.parametrize("kind", HEAVY)
def test_the_step_is_skipped_from_the_op_on(kind):
    expected = [["before", "after", "before", "error", "before", "after"], 3, 2]
    assert in_child(run_out, kind, True) == in_child(run_out, kind, False) == expected


def test_the_call_may_catch_it():
    @lamina.compile
    def function(x):
        for size in (1 << 46, 4):
            try:
                return x.new_ones(size), size
            except lamina.OutOfMemoryError:
                x += 1

    x = lamina.zeros(1)
    assert (function(x)[1], x.item()) == (4, 1)


def test_an_arm_that_is_not_taken_needs_no_memory():
    function = lamina.compile(lambda x: x.new_ones(1 << 46).cumsum(0)[-1:] if x.sum() > 0 else x)
    assert function(-lamina.ones(1)).item() == -1
    with pytest.raises(lamina.OutOfMemoryError):
        function(lamina.ones(1))
