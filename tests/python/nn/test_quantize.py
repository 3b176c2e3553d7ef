import copy
import io
import math
import pickle

import numpy as np
import pytest

import lamina
from lamina import nn
from lamina.nn import functional as F
from lamina.nn.quantization import QuantizedEmbedding, QuantizedLinear
from lamina.testing import assert_close
from tests.python.func.modes import in_both_modes
from tests.python.program.building import build

each_precision = pytest.mark.parametrize("precision", ["int8", "int4"])
TOKENS = [[3, 0, 49], [7, 7, 1]]


class Tiny(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        lamina.manual_seed(seed)
        self.embed = nn.Embedding(50, 64)
        self.body = nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 64, bias=False))
        self.head = nn.Linear(64, 50, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.body(self.embed(tokens)))


def logits(model):
    return model(lamina.tensor(TOKENS))


def quantized_paths(model):
    kinds = (QuantizedLinear, QuantizedEmbedding)
    return [path for path, module in model.named_modules() if isinstance(module, kinds)]


def layer_of(weight):
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    layer.weight = nn.Parameter(weight)
    return layer


def distance(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


@each_precision
def test_the_state_has_the_documented_encoding(precision):
    layer = lamina.quantize(nn.Linear(96, 5), precision)
    state = layer.state_dict()
    assert list(state) == ["bias", "quantized.codes", "quantized.scales"]
    codes = state["quantized.codes"].numpy().reshape(5, 3, -1).astype(np.float32)
    if precision == "int4":
        codes = np.concatenate([codes % 16, codes // 16], -1) - 8
    expected = codes * state["quantized.scales"].float().numpy()[..., None]
    np.testing.assert_array_equal(layer.weight.numpy(), expected.reshape(5, 96))


@pytest.mark.parametrize(("precision", "peak"), [("int8", 127), ("int4", 7)])
@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_the_search_beats_rounding_at_any_magnitude(precision, peak, size):
    weight = lamina.randn(1100, 128) * size  # It takes two chunks.
    groups = weight.double().view(-1, 32)
    scales = groups.abs().amax(1, keepdim=True) / peak
    rounded = distance((groups / scales).round() * scales, groups)
    assert distance(lamina.quantize(layer_of(weight), precision).weight, weight) < 0.97 * rounded


@each_precision
@pytest.mark.parametrize("dtype", [lamina.float16, lamina.bfloat16, lamina.float32])
def test_zeros_stay_and_the_largest_weights_stay_finite(precision, dtype):
    weight = ((lamina.rand(64, 32) * 2 - 1) * lamina.finfo(dtype).max).to(dtype)
    weight[:, 0], weight[0] = lamina.finfo(dtype).max, 0
    decoded = lamina.quantize(layer_of(weight), precision).weight
    assert decoded.dtype == dtype and not decoded[0].any()
    assert distance(decoded, weight) < 0.15


@each_precision
@in_both_modes
@pytest.mark.parametrize("shape", [(), (1,), (2, 19), (0,)])
def test_a_layer_and_its_gradients_are_those_of_its_decoded_weight(precision, run, shape):
    layer = lamina.quantize(nn.Linear(96, 37), precision)
    x = lamina.randn(*shape, 96, requires_grad=True)

    def with_gradients(output):
        return output, *lamina.autograd.grad(output.square().sum(), (x, layer.bias))

    expected = with_gradients(F.linear(x, layer.weight, layer.bias))
    assert_close(run(lambda: with_gradients(layer(x))), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("precision", "bound"), [("int8", 0.02), ("int4", 0.2)])
@in_both_modes
def test_a_model_stays_close(precision, bound, run):
    model = Tiny()
    expected = logits(model)
    assert lamina.quantize(model, precision) is model
    assert quantized_paths(model) == ["embed", "body.0", "body.2", "head"]
    assert 0 < distance(run(model, lamina.tensor(TOKENS)), expected) < bound


@lamina.no_grad()
def test_a_replayed_call_sees_the_change():
    model, tokens = Tiny(), lamina.tensor(TOKENS)
    compiled = lamina.compile(model, fullgraph=True)
    for change in (lambda: None, lambda: lamina.quantize(model, "int4")):
        change()
        for _ in range(10):
            assert_close(compiled(tokens), model(tokens), rtol=1e-4, atol=1e-4)


def test_hooks_flags_and_shared_layers_are_kept():
    layer, calls = nn.Linear(32, 32), []
    layer.register_forward_hook(lambda *arguments: calls.append(1))
    model = lamina.quantize(nn.Sequential(layer, layer).eval(), "int8")
    model(lamina.ones(32))
    assert model[0] is model[1] is layer and len(calls) == 2
    assert not any(module.training for module in model.modules())
    assert isinstance(layer, nn.Linear) and layer.in_features == 32


@pytest.mark.parametrize(
    "change",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model.half().bfloat16().double().type(lamina.float32),
        lambda model: model.to("cpu:1").cpu(),
    ],
)
def test_codes_scales_and_ties_survive(change):
    model = Tiny()
    model.body[0].bias.data.fill_(0.5)
    model.body[2].weight.data *= 1e-8  # These scales are below float16's range.
    expected = logits(lamina.quantize(model, "int4"))
    model = change(model)
    assert model.embed.quantized.codes is model.head.quantized.codes
    assert (model.head.quantized.precision, model.body[0].quantized.precision) == ("int8", "int4")
    assert lamina.equal(logits(model), expected)


@each_precision
@in_both_modes
@pytest.mark.parametrize("dtype", [lamina.float16, lamina.bfloat16])
def test_half_types(precision, run, dtype):
    model = lamina.quantize(Tiny(), precision)
    expected = logits(model)
    mixed = run(lamina.autocast("cpu", dtype)(lambda: logits(model)))
    mixed.float().sum().backward()
    assert model.body[0].bias.grad.dtype == lamina.float32
    for output in (mixed, run(logits, model.to(dtype))):
        assert output.dtype == dtype and distance(output, expected) < 0.02


def test_other_layers_keep_working():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    normed = nn.utils.parametrizations.weight_norm(nn.Linear(32, 32))
    encoder = nn.TransformerEncoderLayer(32, 2, 64)
    layers = Doubled(32, 32), normed, encoder, nn.Linear(32, 33), nn.Linear(33, 2)
    model = nn.Sequential(nn.Embedding(50, 32, max_norm=1), *layers).eval()
    expected = logits(model)
    assert quantized_paths(lamina.quantize(model, "int8")) == ["3.linear1", "3.linear2", "4"]
    assert distance(logits(model), expected) < 0.02


def test_excluded_layers_and_those_tied_to_them_stay():
    assert quantized_paths(lamina.quantize(Tiny(), "int8", exclude="head")) == ["body.0", "body.2"]
    assert quantized_paths(lamina.quantize(Tiny(), "int8", exclude=["b*.2", "embed"])) == ["body.0"]
    model = Tiny()
    assert quantized_paths(lamina.quantize(model, "int4", exclude=[model.body])) == [
        "embed",
        "head",
    ]
    assert len(quantized_paths(lamina.quantize(model, "int8"))) == 4
    with pytest.warns(UserWarning, match="changed nothing"):
        lamina.quantize(model, "int4")


def test_two_parameters_on_one_memory_count_as_tied():
    model = Tiny()
    model.load_state_dict(Tiny().state_dict(), assign=True)
    assert lamina.quantize(model, "int4").head.quantized is model.embed.quantized


@each_precision
@pytest.mark.parametrize("built_on", ["cpu", "meta"])
@pytest.mark.parametrize("saved_plain", [False, True])
def test_loading_gives_identical_outputs(precision, built_on, saved_plain):
    saved, file = lamina.quantize(Tiny(), precision), io.BytesIO()
    lamina.save((Tiny() if saved_plain else saved).state_dict(), file)
    with lamina.device(built_on):
        model = lamina.quantize(Tiny(seed=1), precision)
    model.load_state_dict(lamina.load(io.BytesIO(file.getvalue())), assign=built_on == "meta")
    assert model.embed.quantized.codes is model.head.quantized.codes
    assert lamina.equal(logits(model), logits(saved))


@pytest.mark.parametrize("strict", [True, False])
def test_loading_into_another_form_says_what_to_call(strict):
    state = lamina.quantize(Tiny(), "int4").state_dict()
    with pytest.raises(RuntimeError, match=r'call lamina.quantize\(model, "int4"\) before loading'):
        Tiny().load_state_dict(state, strict)
    with pytest.raises(RuntimeError, match="int4 in the checkpoint, but int8 in the model; call"):
        lamina.quantize(Tiny(), "int8").load_state_dict(state, strict)


@each_precision
def test_a_program_gives_the_same(precision):
    model = lamina.quantize(Tiny(), precision)
    assert_close(logits(build(model, "i64[N,3]")), logits(model), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_weight_that_is_not_finite_leaves_the_model_as_it_was(value):
    model = Tiny()
    model.body[2].weight.data[5, 7] = value
    with pytest.raises(ValueError, match=rf"must be finite .* body.2.weight has {value}"):
        lamina.quantize(model, "int8")
    assert quantized_paths(model) == []


def test_bad_arguments():
    with pytest.raises(ValueError, match="must be 'int8' or 'int4', but got 'int2'"):
        lamina.quantize(Tiny(), "int2")
    with pytest.raises(TypeError, match="must be a Module, but got Tensor"):
        lamina.quantize(lamina.ones(32, 32), "int8")
    with pytest.raises(ValueError, match="'haed', which is no module"):
        lamina.quantize(Tiny(), "int8", exclude=["haed"])
    model = lamina.quantize(Tiny(), "int8")
    with pytest.raises(AttributeError, match="cannot be assigned"):
        model.head.weight = nn.Parameter(lamina.ones(50, 64))
    with pytest.raises(IndexError, match="index 50"):
        model(lamina.tensor([50]))
