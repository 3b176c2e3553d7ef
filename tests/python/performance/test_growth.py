"""Compiling never makes a step grow: not its memory, and not its work as it gets longer."""

import pytest

import lamina
from lamina.compiler._explain import graphs_of
from tests.python.graph.support import assert_as_eager
from tests.python.performance import growth

# What the passes may always spend.
ALLOWANCE = 1 << 20


@pytest.mark.parametrize("name", growth.STEPS)
def test_a_compiled_step_takes_little_more_memory_than_an_eager_one(name):
    eager = growth.eager_bytes(name, 12)
    assert growth.graph_bytes(name, 12) <= max(1.2 * eager, eager + ALLOWANCE)


@pytest.mark.parametrize("name", ["checkpoints", "accumulation", "ensemble"])
def test_nor_does_its_memory_grow_with_its_length_when_sizes_are_dynamic(name):
    def peak(length):
        before, run = growth.allocated(), lamina.compile(growth.STEPS[name](length), dynamic=True)
        run()
        return max(growth.bytes_in_use(run)) - before

    assert (
        peak(24) - peak(6) <= growth.eager_bytes(name, 24) - growth.eager_bytes(name, 6) + ALLOWANCE
    )


@pytest.mark.parametrize(
    "name", ["checkpoints", "checkpointed_transformer", "accumulation_of_small_batches", "lstm"]
)
def test_saving_memory_leaves_the_gradients_as_they_are(name):
    def gradients(wrap):
        lamina.manual_seed(0)
        return wrap(growth.STEPS[name](8))()

    for graph, eager in zip(gradients(lamina.compile), gradients(lambda run: run), strict=True):
        assert (graph - eager).abs().max() <= 1e-4 * eager.abs().max()


def rows(out, x, i, at):
    out[i] = out[i - 1] * 0.5 + x[i]


def columns(out, x, i, at):
    out[:, i] = out[:, i - 1].tanh() + out[:, i - 2]


def shifted(out, x, i, at):
    out[i] = out[i - 1]


def swapped(out, x, i, at):
    out[i], out[i - 1] = out[i - 1].clone(), out[i].clone()


def reshaped(out, x, i, at):
    out[i] = out[:, i].reshape(8, 8, -1).transpose(0, 1).reshape(out[i].shape)


def multiplied(out, x, i, at):
    out[i] += out[i - 1] @ x[0, :16] / 16


def read_afterwards(out, x, i, at):
    old = out[i] * 2
    out[i] = x[i]
    out[0] += old


def indexed(out, x, i, at):
    out[at + i] = out[at + i - 1] * 0.5 + x[i]


def accumulated(out, x, i, at):
    out.index_put_((at + i,), out[i - 1 : i] + 1, accumulate=True)


def cache_of_a_layer(out, x, i, at):
    out[32:].index_copy_(1, at + i, out[:32, i : i + 1] + 1)


def subscript_of_a_layer(out, x, i, at):
    out[16:48, at + i] = x[:32, :1] + out[i, i]


def in_turn(out, x, i, at):
    (indexed, rows, accumulated, columns)[i % 4](out, x, i, at)


CHAINS = [
    *(rows, columns, shifted, swapped, reshaped, multiplied, read_afterwards),
    *(indexed, accumulated, cache_of_a_layer, subscript_of_a_layer, in_turn),
]


@pytest.mark.parametrize("is_given", [True, False], ids=["given", "new"])
@pytest.mark.parametrize("write", CHAINS)
def test_a_chain_of_writes_never_copies_its_tensor(write, is_given):
    def chain(start, x, at):
        out = start if is_given else start + 1
        for i in range(2, 22):
            write(out, x, i, at)
        return out

    start, x = lamina.randint(8, (2, 64, 64, 16)).float().unbind()
    calls = [(start.clone(), x, lamina.tensor([1]))]
    graph = graphs_of(assert_as_eager(chain, calls))[-1]
    assert "copy" not in [kind for kind, _, _ in graph.steps()]
    assert graph.planned_bytes() <= start.nbytes / 8 and len(graph.steps()) <= 5 * 20


def test_caches_that_are_replaced_do_not_all_exist_twice():
    def peak_and_sums(wrap):
        before, caches = growth.allocated(), [lamina.ones(2048, 1024) for _ in range(48)]

        def run(key):
            for i in range(len(caches)):
                caches[i] = lamina.cat([caches[i], key * i])

        peak = max(growth.bytes_in_use(lambda: wrap(run)(lamina.ones(1, 1024)))) - before
        return peak, [cache[-2:].sum().item() for cache in caches]

    eager, expected = peak_and_sums(lambda run: run)
    graph, sums = peak_and_sums(lamina.compile(fullgraph=True))
    assert sums == expected and graph <= 1.2 * eager
