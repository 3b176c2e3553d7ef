"""Steps whose memory or time a compiler could easily let grow, and a gauge of their memory.

Each function builds a step of a given length. `python -m tests.python.performance.growth LENGTH`
prints the memory of each in both modes.
"""

import copy
import gc
import itertools
import json
import sys
import tempfile
from collections.abc import Callable

import lamina
from lamina import nn
from lamina.compiler._explain import graphs_of
from lamina.nn import functional as F
from lamina.utils.checkpoint import checkpoint, checkpoint_sequential

STEPS: dict[str, Callable] = {}


def step(build):
    STEPS[build.__name__] = build
    return build


def mlp(*widths):
    layers = [(nn.Linear(a, b), nn.GELU()) for a, b in itertools.pairwise(widths)]
    return nn.Sequential(*[layer for pair in layers for layer in pair][:-1])


def training(model, loss, optimizer=None):
    def run():
        model.zero_grad()
        loss().backward()
        if optimizer:
            optimizer.step()
        return [weight.grad for weight in model.parameters()]

    return run


def encoder(length, dropout=0.0, activation="relu"):
    return nn.Sequential(
        *[
            nn.TransformerEncoderLayer(32, 2, 256, dropout, activation, batch_first=True)
            for _ in range(length)
        ]
    )


def checkpointed(blocks, x, reentrant):
    def loss():
        y = x
        for block in blocks:
            y = y + checkpoint(block, y, use_reentrant=reentrant)
        return y[..., 0].square().sum()

    return training(blocks, loss)


@step
def checkpoints(length):
    blocks = nn.ModuleList(mlp(8, 512, 8) for _ in range(length))
    return checkpointed(blocks, lamina.randn(4096, 8), reentrant=False)


@step
def reentrant_checkpoints(length):
    blocks = nn.ModuleList(mlp(8, 512, 8) for _ in range(length))
    return checkpointed(blocks, lamina.randn(4096, 8), reentrant=True)


@step
def checkpointed_transformer(length):
    # With ReLU, the last bit of one input could switch a gradient on or off.
    return checkpointed(encoder(length, 0.1, "gelu"), lamina.randn(48, 128, 32), reentrant=False)


@step
def checkpointed_pointwise(length):
    scales = nn.ParameterList(lamina.ones(512) for _ in range(length))
    x = lamina.randn(1024, 1)

    def widen(scale, y):
        return (y * scale).tanh().softmax(1).sin().sum(1, keepdim=True)

    def loss():
        y = x
        for scale in scales:
            y = checkpoint(widen, scale, y)
        return y.sum()

    return training(scales, loss)


@step
def checkpointed_segments(length):
    model, x = mlp(*[8, 512] * length, 8), lamina.randn(2048, 8)
    return training(model, lambda: checkpoint_sequential(model, length, x).sum())


@step
def checkpointed_convolutions(length):
    def block():
        return nn.Sequential(
            nn.Conv2d(2, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.Conv2d(64, 2, 1)
        )

    blocks = nn.ModuleList(block() for _ in range(length))
    return checkpointed(blocks, lamina.randn(8, 2, 32, 32), reentrant=False)


def accumulating(model, batches):
    def run():
        model.zero_grad()
        for x in batches:
            model(x).square().mean().backward()
        return [weight.grad for weight in model.parameters()]

    return run


@step
def accumulation(length):
    return accumulating(mlp(32, 512, 512, 32), lamina.randn(length, 512, 32))


@step
def accumulation_of_small_batches(length):
    return accumulating(mlp(32, 2048, 2048, 32), lamina.randn(length, 64, 32))


@step
def accumulation_in_old_gradients(length):
    model, batches = mlp(32, 1024, 1024, 32), lamina.randn(length, 256, 32)
    return lambda: [model(x).square().mean().backward() for x in batches]


@step
def ensemble(length):
    models, x = [mlp(8, 64, 1024) for _ in range(length)], lamina.randn(1024, 8)
    return lamina.no_grad()(lambda: sum(model(x) for model in models).amax())


@step
def ensemble_of_softmaxes(length):
    models, x = [nn.Linear(8, 1024) for _ in range(length)], lamina.randn(1024, 8)
    return lamina.no_grad()(lambda: sum(model(x).softmax(1) for model in models).amax())


@step
def branches_from_one_input(length):
    x, weight = lamina.randn(1024, 1024), lamina.randn(1024, 4)
    return lambda: sum(((x + i).sin() @ weight).sum() for i in range(length))


@step
def work_that_is_repeated(length):
    weights, x = [lamina.randn(8, 1024) for _ in range(length)], lamina.randn(1024, 8)

    def run():
        top = sum((x @ weight).amax() for weight in weights)
        return sum((x @ weight - top).exp().sum() for weight in weights)

    return run


@step
def statistics_that_are_read_last(length):
    weights, x = lamina.randn(length, 8, 1024), lamina.randn(2048, 8)
    return lambda: lamina.stack([(x @ weight)[0] * 2 for weight in weights])


@step
def rows_that_are_cloned(length):
    weights, x = lamina.randn(length, 8, 1024), lamina.randn(2048, 8)
    return lambda: lamina.stack([(x @ weight)[-1].clone() for weight in weights])


@step
def shared_layers(length):
    layers, x = [nn.Linear(512, 512) for _ in range(length)], lamina.randn(8, 512)

    @lamina.no_grad()
    def run():
        y = x
        for layer in layers * 4:
            y = layer(y).tanh()
        return y

    return run


@step
def lstm(length):
    model, x = nn.LSTM(64, 256), lamina.randn(4 * length, 64, 64)
    return training(model, lambda: model(x)[0].sum())


@step
def lstm_inference(length):
    cell, x = nn.LSTMCell(64, 256), lamina.randn(4 * length, 256, 64)

    @lamina.no_grad()
    def run():
        state = None
        for row in x:
            state = cell(row, state)
        return state[0]

    return run


@step
def transformer(length):
    model, x = encoder(length), lamina.randn(8, 128, 32)
    return training(model, lambda: model(x).square().sum())


@step
def transformer_inference(length):
    model, x = encoder(length).eval(), lamina.randn(16, 128, 32)
    return lamina.no_grad()(lambda: model(x))


@step
def residual_stream(length):
    blocks, x = [mlp(512, 8, 512) for _ in range(length)], lamina.randn(8, 128, 512)

    @lamina.no_grad()
    def run():
        y = x
        for block in blocks:
            y = y + block(y)
        return y

    return run


@step
def as_many_weights_as_activations(length):
    model, x = mlp(*[256] * length), lamina.randn(128, 256)
    optimizer = lamina.optim.AdamW(model.parameters())
    return training(model, lambda: model(x).square().sum(), optimizer)


@step
def clipping_and_average(length):
    model, x = mlp(*[512] * length), lamina.randn(8, 512)
    average, optimizer = copy.deepcopy(model), lamina.optim.Adam(model.parameters())

    def run():
        optimizer.zero_grad()
        model(x).square().sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        with lamina.no_grad():
            for mean, weight in zip(average.parameters(), model.parameters(), strict=True):
                mean.lerp_(weight, 0.01)

    return run


@step
def several_updates(length):
    model, batches = mlp(32, 1024, 1024, 32), lamina.randn(length, 64, 32)
    optimizer = lamina.optim.Adam(model.parameters())

    def run():
        for x in batches:
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

    return run


@step
def diffusion(length):
    x, kernel = lamina.randn(1, 1, 1024, 1024), lamina.randn(1, 1, 3, 3)

    def run():
        y = x
        for _ in range(length):
            y = y + 0.1 * F.conv2d(y, kernel, padding=1)
        return y

    return run


@step
def stencil_in_place(length):
    grid = lamina.randn(1024, 1024)

    def run():
        for _ in range(length):
            grid[1:-1] = (grid[:-2] + grid[2:]) / 2

    return run


@step
def recurrence_with_gradient(length):
    x = lamina.randn(length, 128, 256, requires_grad=True)

    def run():
        x.grad = None
        out = lamina.zeros_like(x)
        for i in range(1, length):
            out[i] = out[i - 1] * 0.5 + x[i]
        out.square().sum().backward()

    return run


@step
def decoding(length):
    keys, values = lamina.zeros(2, 4, 4096, 64).unbind()
    embedding, head = nn.Embedding(100, 64), nn.Linear(64, 100)

    @lamina.no_grad()
    def run():
        token = lamina.zeros(4, dtype=lamina.int64)
        for i in range(length):
            x = embedding(token)
            keys[:, i], values[:, i] = x, x * 2
            mixed = F.scaled_dot_product_attention(x[:, None], keys[:, : i + 1], values[:, : i + 1])
            token = head(mixed[:, 0]).argmax(1)
        return token

    return run


def bytes_in_use(run):
    """What is allocated while each kernel of `run` runs, by the counter of a profile's trace."""
    with lamina.profiler.profile() as profile:
        run()
    with tempfile.NamedTemporaryFile("r", suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        with open(file.name) as trace:
            events = json.load(trace)["traceEvents"]
    return [event["args"]["bytes"] for event in events if event["ph"] == "C"]


def allocated():
    gc.collect()
    return bytes_in_use(lambda: lamina.ones(1))[0]


def eager_bytes(name, length):
    """The peak of a steady step, with its weights, inputs and state."""
    before, run = allocated(), STEPS[name](length)
    run()
    return max(bytes_in_use(run)) - before


def graph_bytes(name, length):
    """The same when it is compiled: its tensors, which all exist throughout, and its arena."""
    before, run = allocated(), lamina.compile(STEPS[name](length), fullgraph=True, dynamic=False)
    run()
    _results = run()
    return allocated() - before + graphs_of(run)[-1].planned_bytes()


if __name__ == "__main__":
    print(f"{'MiB':32}   eager   graph")
    for name in sys.argv[2:] or STEPS:
        eager, graph = (measure(name, int(sys.argv[1])) for measure in (eager_bytes, graph_bytes))
        print(f"{name:32}{eager / 2**20:8.1f}{graph / 2**20:8.1f}", flush=True)
