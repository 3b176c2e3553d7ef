"""Profiles and `explain` say in which of the user's layers each op and kernel ran."""

import re
import weakref

import lamina
from lamina import nn
from lamina.profiler import profile


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(2, 2, 3, padding=1)

    def forward(self, x):
        return nn.Tanh()(self.conv1(x)).sin()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.layer2 = nn.ModuleList([Block(), Block()])

    def forward(self, x):
        return self.features(self.pool(x))

    def features(self, x):
        return [x := block(x) for block in self.layer2][-1].cos()


CONVOLUTIONS = ["layer2.0.conv1 (Conv2d)", "layer2.1.conv1 (Conv2d)"]


def layers_of(result, name):
    return [layer for event in result.events() if event.name == name for layer in event.layers]


def test_eager_ops_and_their_gradients_name_their_layers():
    model = Net()
    with profile() as result:
        model.features(lamina.ones(1, 2, 4, 4)).sum().backward()
    assert layers_of(result, "convolution") == CONVOLUTIONS
    assert layers_of(result, "convolution_weight_gradient") == CONVOLUTIONS[::-1]
    assert layers_of(result, "sin")[:2] == ["layer2.0 (Block)", "layer2.1 (Block)"]
    assert (layers_of(result, "cos")[0], layers_of(result, "tanh")) == ("Net", ["Tanh"] * 2)
    assert re.search(
        r"convolution +layer2...conv1 \(Conv2d\) \(\+1\)", result.key_averages().table()
    )
    rows = result.key_averages(group_by_layer=True)
    assert [row.layers[0] for row in rows if row.key == "convolution"] == CONVOLUTIONS
    model = weakref.ref(model)
    assert model() is None


def test_kernels_are_named_after_ops_and_layers_also_when_replayed():
    model, x = lamina.compile(Net()), lamina.ones(1, 2, 8, 8)
    with lamina.no_grad():
        for _ in range(4):
            model(x)
        with profile() as result:
            model(x)
    names = {row.key for row in result.key_averages() if row.key.startswith("convolution")}
    assert sorted(layer for name in names for layer in layers_of(result, name)) == CONVOLUTIONS
    assert layers_of(result, "max_pool") == ["pool (MaxPool2d)"]
    assert all(re.fullmatch(r".*\.py:\d+", line) for each in result.events() for line in each.stack)
    text = lamina.explain(model)
    assert re.search(r"kernel +max_pool +\S+\.py:\d+ in pool \(MaxPool2d\)", text)
    assert f"in {CONVOLUTIONS[1]}" in text


def test_layers_of_one_kind_still_share_a_graph():
    class Tables(nn.ModuleList):
        def forward(self, ids, number):
            return self[number](ids) * 3.5

    model, ids = lamina.compile(Tables(nn.Embedding(5, 3) for _ in range(3))), lamina.tensor([1])
    model(ids, 0)
    compiled = lamina.compiler.stats()["graphs_compiled"]
    model(ids, 1), model(ids, 2)
    assert lamina.compiler.stats()["graphs_compiled"] == compiled
