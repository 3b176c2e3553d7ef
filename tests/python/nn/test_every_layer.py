"""Builds each layer. Both modes must agree, and on request PyTorch too."""

import pickle

import numpy as np
import pytest

import lamina
from lamina import nn

VECTORS, SIGNAL, IMAGE, VOLUME = (3, 4), (2, 4, 6), (2, 4, 4, 6), (1, 4, 2, 4, 4)
SPATIAL = {1: SIGNAL, 2: IMAGE, 3: VOLUME}
CLASSES, SIGNS = np.array([0, 3, 1]), np.array([1.0, -1.0, 1.0])
PROBABILITIES = np.linspace(0.1, 0.9, 12).reshape(3, 4)
PADDING = np.array([[False, False], [False, True], [False, False], [False, True]])

# A constructor's name and arguments, and the inputs: arrays, or the shapes of random ones.
LAYERS = [
    *(
        (name, (), {}, [VECTORS])
        for name in (
            *("Identity", "ReLU", "ReLU6", "Hardsigmoid", "Hardswish", "SELU", "SiLU", "Mish"),
            *("Sigmoid", "LogSigmoid", "Tanh", "Softsign", "GLU"),
        )
    ),
    *((name, (0.5,), {}, [VECTORS]) for name in ("LeakyReLU", "ELU", "CELU", "Softplus")),
    *((name, (0,), {}, [VECTORS]) for name in ("Softmax", "Softmin", "LogSoftmax", "Flatten")),
    *((name, (-0.5, 0.2), {}, [VECTORS]) for name in ("Hardtanh", "Threshold")),
    *((name, (4,), {}, [VECTORS]) for name in ("PReLU", "LayerNorm", "RMSNorm", "SyncBatchNorm")),
    ("GELU", ("tanh",), {}, [VECTORS]),
    ("Linear", (4, 2), {"bias": False}, [VECTORS]),
    ("Unflatten", (1, (2, -1)), {}, [VECTORS]),
    ("Dropout", (1.0,), {}, [VECTORS]),
    *(
        (f"{name}{rank}d", args, options, [shape])
        for rank, shape in SPATIAL.items()
        for name, args, options in [
            ("Conv", (4, 2, 2, 2, 1), {"groups": 2, "padding_mode": "reflect"}),
            ("ConvTranspose", (4, 2, 3, 2, 1, 1), {"dilation": 2}),
            ("BatchNorm", (4,), {"momentum": None}),
            ("InstanceNorm", (4,), {"affine": True, "track_running_stats": True}),
            ("MaxPool", (2,), {"return_indices": True}),
            ("AvgPool", (2, 1, 1), {"count_include_pad": False}),
            ("AdaptiveMaxPool", (3,), {}),
            ("AdaptiveAvgPool", (3,), {}),
            ("Dropout", (1.0,), {}),
            ("ConstantPad", (1, 0.5), {}),
            *(
                (f"{kind}Pad", (1,), {})
                for kind in ("Zero", "Reflection", "Replication", "Circular")
            ),
        ]
    ),
    ("GroupNorm", (2, 4), {}, [IMAGE]),
    ("Upsample", (), {"scale_factor": 1.5, "mode": "bicubic"}, [IMAGE]),
    ("UpsamplingNearest2d", ((3, 7),), {}, [IMAGE]),
    ("UpsamplingBilinear2d", (None, 2), {}, [IMAGE]),
    *((name, (2,), {}, [IMAGE]) for name in ("PixelShuffle", "PixelUnshuffle", "Unfold")),
    ("Fold", ((3, 4), 2), {}, [SIGNAL]),
    ("Embedding", (4, 3, 1), {}, [CLASSES]),
    ("EmbeddingBag", (4, 3), {"mode": "sum"}, [CLASSES, np.array([0, 2])]),
    *(
        (name, (), {}, [VECTORS] * 2)
        for name in ("CosineSimilarity", "PairwiseDistance", "MSELoss", "L1Loss")
    ),
    ("SmoothL1Loss", (), {"beta": 0.5, "reduction": "none"}, [VECTORS] * 2),
    ("HuberLoss", ("sum", 0.5), {}, [VECTORS] * 2),
    ("CrossEntropyLoss", (), {"label_smoothing": 0.1, "ignore_index": 3}, [VECTORS, CLASSES]),
    ("NLLLoss", (), {"ignore_index": 3}, [VECTORS, CLASSES]),
    ("BCELoss", (), {}, [PROBABILITIES, 1 - PROBABILITIES]),
    ("BCEWithLogitsLoss", (), {}, [VECTORS, PROBABILITIES]),
    ("KLDivLoss", (), {"reduction": "batchmean"}, [VECTORS, PROBABILITIES]),
    ("MarginRankingLoss", (0.5,), {}, [(3,), (3,), SIGNS]),
    ("CosineEmbeddingLoss", (-0.5,), {}, [VECTORS, VECTORS, SIGNS]),
    ("TripletMarginLoss", (2.0, 3.0), {}, [VECTORS] * 3),
    *((name, (4, 3), {}, [VECTORS]) for name in ("RNNCell", "GRUCell", "LSTMCell")),
    ("RNN", (6, 3, 2, "relu"), {}, [SIGNAL]),
    ("GRU", (6, 3), {"batch_first": True, "bias": False}, [SIGNAL, (1, 2, 3)]),
    ("LSTM", (6, 3), {"bidirectional": True, "proj_size": 2}, [SIGNAL]),
    ("MultiheadAttention", (4, 2), {}, [VECTORS] * 3),
    (
        "MultiheadAttention",
        (6, 2),
        {"add_bias_kv": True, "add_zero_attn": True, "kdim": 3, "vdim": 5},
        [SIGNAL, (2, 4, 3), (2, 4, 5), PADDING],
    ),
    ("TransformerEncoderLayer", (6, 2, 8, 0.0, "gelu"), {"norm_first": True}, [SIGNAL, (8, 2, 2)]),
    ("TransformerDecoderLayer", (6, 3, 8, 0.0), {"bias": False}, [SIGNAL, (3, 4, 6)]),
    ("Transformer", (6, 2, 2, 1, 8, 0.0), {"batch_first": True}, [SIGNAL, (2, 3, 6)]),
]
each_layer = pytest.mark.parametrize(
    ("name", "args", "options", "inputs"), LAYERS, ids=[row[0] for row in LAYERS]
)


def leaves(result):
    return (
        [leaf for part in result for leaf in leaves(part)]
        if isinstance(result, tuple)
        else [result]
    )


def train_step(torch, layer, inputs, call=None):
    """The outputs, all gradients and the state after one step, as arrays."""
    rng = np.random.default_rng(0)
    tensors = [
        torch.tensor(rng.normal(size=each), requires_grad=True)
        if isinstance(each, tuple)
        else torch.tensor(each)
        for each in inputs
    ]
    outputs = leaves((call or layer)(*tensors))
    loss = sum((each * torch.tensor(rng.normal(size=tuple(each.shape)))).sum() for each in outputs)
    if loss.requires_grad:
        loss.backward()
    gradients = [each.grad for each in (*tensors, *layer.parameters()) if each.requires_grad]
    return [each.detach().numpy() for each in (*outputs, *gradients, *layer.state_dict().values())]


def assert_same(actual, expected, rtol=1e-9):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-9, strict=True)


def test_no_layer_is_left_out():
    layers = {
        name
        for name, value in vars(nn.modules).items()
        if isinstance(value, type) and issubclass(value, nn.Module)
    }
    bases = {"Module", "RNNBase", "RNNCellBase"}
    containers = {*nn.modules.container.__all__, "TransformerEncoder", "TransformerDecoder"}
    lazy = {name for name in layers if name.startswith("Lazy")}  # They are in test_lazy.py.
    assert layers - bases - containers - lazy == {row[0] for row in LAYERS}


@each_layer
def test_a_pickled_copy_trains_alike_in_graph_mode(name, args, options, inputs):
    layer = getattr(nn, name)(*args, **options).double()
    copy = pickle.loads(pickle.dumps(layer))
    assert repr(copy) == repr(layer)
    compiled = lamina.compile(copy, fullgraph=True)
    assert_same(train_step(lamina, copy, inputs, compiled), train_step(lamina, layer, inputs))


class Marked(lamina.Tensor):
    pass


@each_layer
def test_a_subclass_survives(name, args, options, inputs):
    layer = getattr(nn, name)(*args, **options).double()

    def call(*tensors):
        result = layer(*(each.as_subclass(Marked) for each in tensors))
        assert {type(each) for each in leaves(result)} == {Marked}
        return result

    train_step(lamina, layer, inputs, call)


@pytest.mark.only_with("against_pytorch")
@each_layer
def test_pytorch_has_the_same_layer(name, args, options, inputs, pytorch):
    ours, theirs = (
        getattr(torch.nn, name)(*args, **options).double() for torch in (lamina, pytorch)
    )
    assert type(ours).__module__.replace("lamina", "torch") == type(theirs).__module__
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(
        {key: lamina.tensor(value.numpy()) for key, value in theirs.state_dict().items()}
    )
    # PyTorch's float64 gradient of Hardsigmoid uses 1/6 rounded to float32.
    rtol = 1e-7 if name == "Hardsigmoid" else 1e-9
    assert_same(train_step(lamina, ours, inputs), train_step(pytorch, theirs, inputs), rtol)
