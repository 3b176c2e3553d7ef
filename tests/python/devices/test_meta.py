"""The device whose tensors have no values. The conformance suite runs each op on it."""

import copy
import io
import pickle

import pytest

import lamina
from lamina import nn
from lamina.nn import functional as F


@pytest.fixture(params=["eager", "graph"])
def prepare(request):
    return lamina.compile if request.param == "graph" else lambda function: function


def meta(*sizes, **options):
    return lamina.empty(sizes, device="meta", **options)


class Block(nn.Module):
    def __init__(self, width=8192, hidden=28672):
        super().__init__()
        self.norms = nn.ModuleList([nn.RMSNorm(width), nn.RMSNorm(width)])
        self.heads = nn.Linear(width, width + 2048, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 2 * hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        heads = self.heads(self.norms[0](x)).unflatten(-1, (-1, 128)).transpose(1, 2)
        query, key, value = heads.split([64, 8, 8], 1)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, signal = self.up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * signal)


def test_a_model_of_70_billion_parameters_trains_without_a_kernel(prepare):
    before = lamina.compiler.stats()["kernels_launched"]
    with lamina.device("meta"):
        blocks = [Block() for _ in range(80)]
        model = nn.Sequential(nn.Embedding(128_256, 8192), *blocks, nn.Linear(8192, 128_256))
        tokens = lamina.randint(128_256, (4, 4096))
    assert sum(each.numel() for each in model.parameters()) > 70e9
    optimizer = lamina.optim.AdamW(model.parameters())

    @prepare
    def step():
        logits = model(tokens)
        F.cross_entropy(logits.flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
        return logits

    assert step().shape == (4, 4096, 128_256)
    assert all(each.grad.is_meta and each.grad.shape == each.shape for each in model.parameters())
    assert lamina.compiler.stats()["kernels_launched"] == before


@pytest.mark.parametrize(
    ("read", "error", "message"),
    [
        (lambda x: x.sum().item(), RuntimeError, "cannot be called on meta tensors"),
        (lambda x: 1 if x.sum() > 0 else 2, RuntimeError, "cannot be called on meta tensors"),
        (lambda x: x.tolist(), NotImplementedError, "Cannot copy out of meta tensor"),
        (lambda x: x.cpu(), NotImplementedError, "Cannot copy out of meta tensor"),
        (lambda x: lamina.ones(3).copy_(x), NotImplementedError, "Cannot copy out of meta"),
        (lambda x: x.nonzero(), NotImplementedError, "a meta tensor has none"),
        (lambda x: x[x > 0], NotImplementedError, "a meta tensor has none"),
        (lambda x: x.numpy(), TypeError, "on meta"),
        (lambda x: x.__dlpack__(), RuntimeError, "meta tensor"),
        (lambda x: lamina.ones(3) + x, RuntimeError, "same device"),
        (lambda x: x @ x[:2], RuntimeError, "3"),
    ],
)
def test_errors(read, error, message, prepare):
    with pytest.raises(error, match=message):
        prepare(read)(meta(3))


def test_data_flows_in(prepare):
    @prepare
    def mix(x, y):
        y[lamina.tensor([0, 2])] = x.sum()
        y[y > 0] = 1
        return y.copy_(x * 2) + x.to("meta"), x + 1

    shadow, real = mix(lamina.ones(3), meta(3))
    assert shadow.is_meta and not real.is_meta
    assert real.tolist() == [2, 2, 2]


def test_a_modules_constant_follows_the_data_to_meta(prepare):
    module = nn.Module()
    module.table = lamina.ones(3)
    assert prepare(lambda x: x + module.table)(meta(3)).is_meta


def test_autograd_sees_a_write(prepare):
    y = meta(3, requires_grad=True).exp()
    prepare(lambda: y.add_(1))()
    with pytest.raises(RuntimeError, match="modified by an in"):
        y.sum().backward()


@pytest.mark.parametrize("flag", [0, 1])
def test_control_flow_on_real_data_chooses_among_meta_tensors(flag):
    @lamina.compile
    def choose(count, a, b):
        chosen = a if count + 0 > 0 else b
        if count + 0 > 0:
            a.add_(1)
        grown = b
        while count + 0 > 0:
            count, grown = count - 1, a
        return chosen, grown

    for _ in range(4):
        a, b = meta(3), meta(3)
        assert all(each is (a if flag else b) for each in choose(lamina.tensor(flag), a, b))
        assert a._version == flag


def test_each_compiled_call_writes_again():
    counter = meta(3)
    step = lamina.compile(lambda x: (counter.add_(1), x + 1)[1])
    for _ in range(5):
        step(lamina.ones(1))
    assert counter._version == 5


def test_nothing_is_drawn():
    state = lamina.get_rng_state()
    with lamina.device("meta"):
        F.dropout(nn.Linear(3, 3)(lamina.randn(3)) + lamina.randperm(3) + lamina.rand(3))
    assert lamina.equal(lamina.get_rng_state(), state)


def test_printing():
    assert repr(meta(2, 3)) == "tensor(..., device='meta', size=(2, 3))"
    assert f"{meta().long()}" == "tensor(..., device='meta', size=(), dtype=lamina.int64)"


def saved(value):
    file = io.BytesIO()
    lamina.save(value, file)
    file.seek(0)
    return file


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: lamina.load(saved(x))],
)
def test_copies(duplicate):
    given = [meta(1 << 20, 1 << 20).T.detach(), lamina.ones(2), nn.Parameter(meta(2))]
    huge, real, parameter = duplicate(given)
    assert huge.is_meta and huge.stride() == (1, 1 << 20)
    assert real.tolist() == [1, 1]
    assert type(parameter) is nn.Parameter and parameter.is_meta
    huge.zero_()
    assert parameter._version == 0


def layers(**options):
    return nn.Sequential(nn.Linear(3, 2, **options), nn.BatchNorm1d(2, **options)).eval()


def test_loading_to_meta_and_assigning(prepare):
    trained, x = layers(), lamina.randn(4, 3)
    outline = lamina.load(saved(trained.state_dict()), map_location="meta")
    assert outline["0.weight"].is_meta and outline["0.weight"].shape == (2, 3)

    model = layers(device="meta")
    with pytest.warns(UserWarning, match="pass assign=True"):
        model.load_state_dict(trained.state_dict())
    # As in early checkpoints, which do not count batches.
    state = {k: v for k, v in trained.state_dict().items() if "tracked" not in k}
    model.load_state_dict(state, assign=True)
    assert not any(each.is_meta for each in model.state_dict().values())
    lamina.testing.assert_close(prepare(model)(x), trained(x))


def test_to_empty_keeps_the_parameters(prepare):
    model = layers().to("meta")
    weight, run = model[0].weight, prepare(model)
    assert run(meta(4, 3)).is_meta
    with pytest.raises(NotImplementedError, match="Cannot copy out of meta tensor"):
        model.to("cpu")
    assert model.to_empty(device="cpu", recurse=False)[0].weight.is_meta
    assert model.to_empty(device="cpu")[0].weight is weight
    for layer in model:
        layer.reset_parameters()
    lamina.testing.assert_close(run(lamina.ones(4, 3)), model(lamina.ones(4, 3)))


def test_skip_init():
    state = lamina.get_rng_state()
    layer = nn.utils.skip_init(nn.Linear, 3, 2, dtype=lamina.float64)
    assert layer.weight.is_cpu and layer.weight.dtype is lamina.float64
    assert lamina.equal(lamina.get_rng_state(), state)
    with pytest.raises(RuntimeError, match="must take a 'device' argument"):
        nn.utils.skip_init(nn.ReLU)
