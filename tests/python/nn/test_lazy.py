import copy
import io
import pickle

import pytest

import lamina
from lamina import nn
from lamina.nn.modules.lazy import LazyModuleMixin
from lamina.nn.parameter import is_lazy
from lamina.testing import assert_close


@pytest.fixture(params=["eager", "graph"])
def prepare(request):
    if request.param == "eager":
        return lambda function: function
    return lambda function: lamina.compile(function, fullgraph=True)


# A layer's name, its arguments after the size of the input, its options, and an input's shape.
LAYERS = [("Linear", (3,), {}, (2, 5, 4)), ("Linear", (3,), {"bias": False}, (4,))]
for rank in (1, 2, 3):
    sample = (4, *[3] * rank)
    LAYERS += [
        (f"Conv{rank}d", (6, 2, 2, 1), {"groups": 2}, sample),
        (f"ConvTranspose{rank}d", (6, 2, 2), {"groups": 2, "bias": rank > 1}, (2, *sample)),
        (f"BatchNorm{rank}d", (), {"affine": rank > 1}, (2, *sample)),
        (f"InstanceNorm{rank}d", (), {"affine": True, "track_running_stats": rank > 1}, sample),
    ]
each_layer = pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS)


@each_layer
def test_it_becomes_the_layer_that_its_input_calls_for(name, args, options, shape, prepare):
    x = lamina.randn(shape)
    lamina.manual_seed(0)
    plain = getattr(nn, name)(4, *args, **options)
    lamina.manual_seed(0)
    lazy = getattr(nn, f"Lazy{name}")(*args, **options)
    run = prepare(lazy)
    for _ in range(2):
        assert_close(run(x), plain(x))
    assert type(lazy) is type(plain) and repr(lazy) == repr(plain)
    assert vars(lazy).keys() == vars(plain).keys() and not lazy._forward_pre_hooks
    assert_close(lazy.state_dict(), plain.state_dict())


@each_layer
@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_gives_the_shapes(name, args, options, shape, assign):
    plain, x = getattr(nn, name)(4, *args, **options), lamina.randn(shape)
    plain(x)
    lazy = getattr(nn, f"Lazy{name}")(*args, **options)
    lazy.load_state_dict(copy.deepcopy(plain.state_dict()), assign=assign)
    assert not lazy.has_uninitialized_params()
    assert_close(lazy(x), plain(x))
    assert repr(lazy) == repr(plain)


def lazy_model():
    return nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d(), nn.LazyLinear(1))


def train(prepare):
    lamina.manual_seed(0)
    model, x = lazy_model(), lamina.randn(8, 5)
    optimizer = lamina.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)

    @prepare
    def step():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return [step() for _ in range(6)]


def test_an_earlier_optimizer_trains_it_in_both_modes():
    losses = train(lambda step: step)
    assert losses[-1] < losses[0] / 2
    assert_close(train(lamina.compile), losses)


@pytest.mark.parametrize("flag", [False, True])
def test_an_arm_that_is_not_taken_leaves_it_lazy(flag):
    layer = nn.LazyLinear(2)
    lamina.compile(lambda x: layer(x) if x.sum() > 0 else x)(lamina.full((2,), float(flag)))
    assert is_lazy(layer.weight) != flag and (type(layer) is nn.Linear) == flag


def test_conversions_wait_with_it(prepare):
    model = lazy_model().double().to("meta")
    assert is_lazy(model[1].running_mean)
    assert prepare(model)(lamina.empty(8, 5, dtype=lamina.float64, device="meta")).shape == (8, 1)
    assert all(each.is_meta for each in model.state_dict().values())
    assert model[1].running_var.dtype is lamina.float64


def through_a_file(model):
    file = io.BytesIO()
    lamina.save(model, file)
    file.seek(0)
    return lamina.load(file, weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_a_file]
)
def test_a_copy_is_lazy_on_its_own(duplicate):
    model = lazy_model().double()
    other = duplicate(model)
    other.load_state_dict(model.state_dict())
    for each, width in ((other, 2), (model, 7)):
        assert repr(each[0].weight) == "<UninitializedParameter>"
        for _ in range(2):
            each(lamina.randn(4, width).double())
        assert each[0].weight.shape == (3, width)


class Shift(LazyModuleMixin, nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = nn.UninitializedBuffer(persistent=False)

    def initialize_parameters(self, x, *, by=None):
        if by is not None:
            self.shift.materialize(x.shape)
            self.shift.fill_(by)

    def forward(self, x, *, by=None):
        return x + self.shift


def test_a_module_of_the_users(prepare):
    module = Shift()
    with pytest.raises(RuntimeError, match="Shift has not been fully initialized"):
        prepare(module)(lamina.ones(2))
    assert prepare(module)(lamina.ones(2), by=2).tolist() == [3, 3]
    assert prepare(module)(lamina.ones(2), by=5).tolist() == [3, 3]
    assert type(module) is Shift and type(module.shift) is lamina.Tensor
    assert list(module.buffers()) and not module.state_dict()


def test_errors():
    weight = nn.LazyLinear(2).weight
    with pytest.raises(RuntimeError, match="has no shape"):
        _ = weight.shape
    for use in (lambda: weight + 1, weight.numel, lambda: lamina.cat([weight]), weight.sum):
        with pytest.raises(ValueError, match="Attempted to use an uninitialized parameter"):
            use()
    with pytest.raises(RuntimeError, match=r"Expected 3D \(unbatched\) or 4D"):
        nn.LazyConv2d(2, 1)(lamina.ones(3, 3))
    with pytest.raises(ValueError, match=r"groups \(2\) must divide in_channels \(3\)"):
        nn.LazyConv1d(2, 1, groups=2)(lamina.ones(3, 3))
