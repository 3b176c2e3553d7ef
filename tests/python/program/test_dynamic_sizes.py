"""A named size is right at every value that the program accepts, or compilation is refused."""

import functools
import logging
import math
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lamina
from lamina import _C, nn
from lamina.nn import functional as F
from lamina.program._call import Call
from lamina.program._specs import parse, size_names
from lamina.program._variants import find_variants
from lamina.testing import assert_close
from tests.python.program.building import build, source_of


def check(model, spec, points, **ranges):
    """Compares with eager mode at each of the points."""
    program = build(model, spec, **ranges)
    for point in points:
        values = point if isinstance(point, tuple) else (point,)
        sizes = dict(zip(size_names([parse(spec)]), values, strict=True))
        x = parse(spec).build(lambda tensor: lamina.randn(tensor.shape(sizes)))  # noqa: B023
        with lamina.no_grad():
            assert_close(program(x), model(x), rtol=1e-4, atol=1e-4, equal_nan=True)
    return program


@functools.cache
def cached_shape(shape):
    return [shape[1], int(shape[0])]


@functools.cache
def cached_ramp(length):
    return lamina.arange(length) / length


FORMULAS = {
    "squeeze": lambda x: x.squeeze().softmax(0),
    "flatten": lambda x: x.t().reshape(-1)[::2],
    "shifted": lambda x: x[1:] - x[:-1] + x[-1],
    "halves": lambda x: lamina.cat([x[len(x) // 2 :], x[: len(x) // 2]]),
    "positions": lambda x: x + lamina.arange(x.size(0)).unsqueeze(1),
    "mean": lambda x: x.sum() / x.numel(),
    "root": lambda x: x * (2 / math.sqrt(len(x))) - (len(x) - 1) / 2,
    "square": lambda x: (x @ x.t()).tril().sum(1),
    "logarithm": lambda x: x * math.log(len(x)) + len(x) ** -0.5 + float(np.sqrt(len(x))),
    "as a tensor": lambda x: x + lamina.tensor([float(len(x))]) + lamina.tensor(x.shape).sum(),
    "truncated": lambda x: x[:100] + x[-100:],
    "rounded": lambda x: lamina.arange(int(len(x) * 0.7) + round(len(x) / 2)),
    "cached": lambda x: x.view(cached_shape(x.shape)) + cached_ramp(2 + (len(x) > 4)).sum(),
    "random": lambda x: x[lamina.randint(len(x), (2,)) * 0],
    "no limit": lambda x: x[: min(len(x), sys.maxsize)] * 1,
    "chunks": lambda x: x.chunk(3)[-1] * 2,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_sizes_and_numbers_that_python_computes(name):
    check(FORMULAS[name], "f32[N,3]", [1, 2, 3, 4, 5, 90, 100, 101, 1237, 1500])


def test_two_sizes_and_their_sum_and_product():
    def function(pair):
        return lamina.cat(pair).flip(0), (pair[0][:, None] * pair[1]).flatten()

    check(function, "(f32[N], f32[M])", [(1, 1), (1, 5), (5, 1), (6, 6), (701, 13)])


def test_strided_layers_take_any_image_that_is_large_enough():
    layers = nn.Conv2d(1, 2, 3, 2), nn.MaxPool2d(3, 2, 1), nn.Conv2d(2, 2, 3, 2, 1)
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)).eval()
    program = check(model, "f32[2,1,H,W]", [(11, 11), (30, 45), (1001, 14)])
    with pytest.raises(RuntimeError, match="compiled for H from 11 to"):
        program(lamina.ones(2, 1, 10, 20))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.positions = nn.Parameter(lamina.randn(24, 8))
        self.register_buffer("mask", lamina.ones(24, 24).tril().bool())
        self.project = nn.Linear(8, 24)

    def forward(self, x):
        batch, length, _ = x.shape
        parts = self.project(x + self.positions[:length]).view(batch, length, 3, 2, 4)
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, self.mask[:length, :length])
        return mixed.transpose(1, 2).reshape(batch, length, 8)


def test_a_limit_of_the_model_becomes_one_of_the_program():
    model = Decoder()
    program = check(model, "f32[B,T,8]", [(1, 1), (1, 24), (3, 24), (2, 23), (777, 5), (4, 1)])
    with pytest.raises(RuntimeError, match="have B=2, T=25"):
        program(lamina.ones(2, 25, 8))
    notes = source_of(model, "f32[2,T,8]")[1]
    assert notes[0].startswith("the program does not take T from 25 to 1048576: with T=521, the")
    with pytest.raises(RuntimeError, match="T cannot be dynamic: with T=32"):
        source_of(model, "f32[2,T,8]", T=(1, 32))


def test_a_multiple_suits_a_model_that_needs_one():
    def function(x):
        return x.view(-1, 4).amax(1)

    program = check(function, "f32[4*K]", [1, 2, 999])
    with pytest.raises(RuntimeError, match=r"must be f32\[4\*K\], but got f32\[6\]"):
        program(lamina.ones(6))
    program = check(function, "f32[K]", [4, 8, 4000])
    with pytest.raises(RuntimeError, match=r"if 4\*floordiv\(K, 4\) == K.* have K=521"):
        program(lamina.ones(521))
    with pytest.raises(RuntimeError, match="is invalid for a tensor of 7 elements"):
        source_of(function, "f32[K]", K=(5, 7))


LIMITS = {"unlucky": 70_001}


def threshold(x):
    if len(x) > 100_000:
        return x.sin()
    return x.cos()


def one_value(x):
    if len(x) == LIMITS["unlucky"]:
        return x.sin()
    return x.cos()


def interval(x):
    if 5_000 < x.shape[0] < 5_003:
        return x.sin()
    return x.cos()


def loop(x):
    return sum(row.exp() for row in x)


def variant_count(program):
    return repr(program).count("; or ") + 1


@pytest.mark.parametrize(
    ("function", "edges"),
    [
        (threshold, [100_000]),
        (one_value, [70_001]),
        (interval, [5_001, 5_002]),
        (lambda x: x * 2 if len(x) // 1000 == 3 else x + 0.5, [3000, 3500, 3999]),
        (lambda x: x.sin() if len(x) % 2 else x.cos(), [600]),
        (lambda x: x.sin() if len(x) % 3000 == 0 else x.cos(), [3000, 9000]),
        (lambda x: x * (2 if len(x) * 7 == 70_007 else 3), [10_001]),
        (lambda x: x * (2 if math.sqrt(len(x)) > 30.5 else 3), [930]),
        (lambda x: x * [2, 3, 4][len(x) % 3], [600]),
        (lambda x: x * (2 if isinstance(len(x), int) and type(len(x) / 2) is float else 3), []),
    ],
)
def test_each_side_of_a_condition_gets_a_variant(function, edges):
    points = [1, 2, 3, *(edge + step for edge in edges for step in (-1, 0, 1))]
    assert variant_count(check(function, "f32[N]", points)) <= 4


def test_a_test_of_a_whole_shape():
    def function(x):
        return x * (2 if x.shape[-2:] == (224, 224) else 3)

    check(function, "f32[1,H,W]", [(224, 224), (224, 225), (223, 224), (100, 120), (1, 224)])


def same_padding(x):
    for _ in range(3):
        down, across = (max((math.ceil(n / 2) - 1) * 2 + 3 - n, 0) for n in x.shape[2:])
        sides = across // 2, across - across // 2, down // 2, down - down // 2
        x = F.max_pool2d(F.pad(x, sides), 3, 2)
    return x


LAYERS = {
    "same padding": same_padding,
    "adaptive pooling": lambda x: F.adaptive_avg_pool2d(x, 7) + F.adaptive_max_pool2d(x, 7),
    "global pooling": lambda x: F.avg_pool2d(x, x.shape[2:]) + F.max_pool2d(x, x.shape[2:]),
    "fractional scale": lambda x: F.interpolate(x, scale_factor=1.3, mode="bilinear"),
    "scale that rounds": lambda x: F.interpolate(x, scale_factor=0.7),
    "there and back": lambda x: x + F.interpolate(F.max_pool2d(x, 2), size=x.shape[2:]),
    "shape as a tensor": lambda x: x.mean() * lamina.tensor(x.shape[2:]),
    "first hundred": lambda x: x[:, :, :100] * 1,
    "to a multiple": lambda x: F.pad(x, (0, -x.shape[3] % 8, 0, (8 - x.shape[2] % 8) % 8)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_whose_arguments_follow_from_the_size_need_one_variant(name):
    points = [(32, 256), (35, 64), (130, 41), (90, 100), (256, 101)]
    program = check(LAYERS[name], "f32[1,2,H,W]", points, H=(32, 256), W=(32, 256))
    assert repr(program).endswith("for H from 32 to 256, W from 32 to 256>")


def test_nearest_pixels_are_the_same_whether_or_not_the_factor_is_whole():
    def function(x):
        return F.interpolate(x[None, None, :3], size=len(x))

    check(function, "f32[N]", range(3, 600, 3))


def test_whether_a_reshape_copies_is_a_condition():
    def function(x):
        x = x * 1
        x[:, :4].reshape(-1).add_(1)
        return x

    check(function, "f32[2,T]", [1, 3, 4, 5, 9])


@pytest.mark.parametrize(
    "function",
    [
        loop,
        lambda x: x * cached_ramp(len(x)),
        lambda x: x * {521: 2}.get(len(x), 3),
        lambda x: x * len(f"{len(x)}"),
        lambda x: x * len(str(x.shape)),
        lambda x: x * np.arange(len(x)).sum(),
        lambda x: x * math.sin(len(x)),
        lambda x: x * len(x).bit_length(),
        lambda x: x * sum(map(len, [x])),
        lambda x: x * ((len(x) + 2**70) % 7),
        lambda x: (x, len(x)),
    ],
)
def test_a_size_that_is_needed_as_a_number_is_refused_or_has_a_variant_for_each_value(function):
    with pytest.raises(RuntimeError, match=r"N cannot be dynamic: .* a plain number") as caught:
        source_of(function, "f32[N]")
    assert "_sizes.py:" in str(caught.value) or "building.py:" in str(caught.value)
    check(function, "f32[N]", [9, 10, 11], N=(9, 11))


def test_showing_a_size_is_no_condition():
    logger = logging.getLogger(__name__)

    def function(x):
        print(x.shape, f"{len(x):>5} rows")
        logger.debug("%s", f"{x.shape}")
        return x + 1

    assert variant_count(check(function, "f32[N]", [1, 7])) == 2


def test_another_thread_cannot_decide_on_a_size():
    def function(x):
        with ThreadPoolExecutor(1) as pool:
            return x * pool.submit(int, x.shape[0]).result()

    with pytest.raises(RuntimeError, match="only on the thread that traces its program"):
        source_of(function, "f32[N]")


def test_too_many_variants_are_refused():
    def function(x):
        return x * sum(1 for limit in range(2, 200) if len(x) > limit)

    with pytest.raises(RuntimeError, match=r"more than 64 variants, .* at .*_sizes\.py:\d+"):
        source_of(function, "f32[N]")


@pytest.mark.parametrize(
    ("name", "spec", "ranges"),
    [
        ("resnet18", "f32[N,3,H,W]", "H from 33 to 1048576, W from 33 to 1048576"),
        ("hrnet_w18_small", "f32[N,3,32*H,32*W]", "H from 2 to 1048576, W from 2 to 1048576"),
    ],
)
def test_a_network_needs_few_variants(name, spec, ranges):
    model = getattr(lamina.vision.models, name)().eval()
    variants, _ = find_variants(Call(model, [parse(spec)]), {"N": (1, 64)})
    assert variants[0].region.describe(["N", "H", "W"]) == f"N from 2 to 64, {ranges}"
    assert len(variants) <= 8


def test_printed_ir_keeps_the_conditions(tmp_path):
    source, _ = source_of(lambda x: x.view(-1, 3) * int(len(x) * 0.7), "f32[N]")
    text = source.ir("cpu", "fused", True)

    def load(text):
        (tmp_path / "p").write_bytes(_C.program.parse(text.encode(), b"p.mlir").program("cpu")[0])
        return lamina.load_program(tmp_path / "p")

    assert load(text)(lamina.ones(90))[0, 0].item() == 62
    with pytest.raises(RuntimeError, match="but the inputs have N=91"):
        load(text)(lamina.ones(91))
    condition = '"3*floordiv(s0, 3) == s0"'
    for other, message in [
        ('"s0 < 3"', "compares two sizes with >=, == or !="),
        ('"s1 >= 3"', "a condition on a size that no input gives"),
        ("3", "a string for each condition"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(text.replace(condition, other))


def test_a_range_leaves_the_other_side_of_a_branch_out():
    program = check(threshold, "f32[N]", [1, 100_000], N=(1, 100_000))
    with pytest.raises(RuntimeError, match="have N=100001"):
        program(lamina.ones(100_001))


def test_a_range_may_hold_nothing_but_special_values():
    program = check(FORMULAS["shifted"], "f32[N,3]", [1, 2, 3], N=(1, 3))
    with pytest.raises(RuntimeError, match=r"but got f32\[4,3\]"):
        program(lamina.ones(4, 3))


def test_sizes_that_must_be_equal_become_a_condition():
    program = check(lambda pair: pair[0] + pair[1], "(f32[N], f32[M])", [(5, 5), (1, 4), (4, 1)])
    with pytest.raises(RuntimeError, match=r"if [NM] == [NM].* have N=4, M=5"):
        program((lamina.ones(4), lamina.ones(5)))


def test_an_error_at_every_size_shows_the_sizes_that_were_tried():
    with pytest.raises(RuntimeError, match=r"f32\[521, 3\]") as caught:
        source_of(lambda x: x @ lamina.ones(4, 4), "f32[N,3]")
    assert caught.value.__notes__ == ["It was traced with N=521."]


def test_gradients_have_dynamic_sizes_too():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.GELU(), nn.LayerNorm(4))
    program = build(model, "f32[N,3]", train=True)
    for size in (2, 1301):
        x, weights = lamina.randn(size, 3), lamina.randn(size, 4)
        expected = lamina.autograd.grad(model(x), list(model.parameters()), weights)
        assert_close(tuple(program(x, weights)[1].values()), expected, rtol=1e-3, atol=1e-3)


def test_an_arm_may_compute_with_sizes():
    def model(x):
        if x.sum() > 0:
            x = x * (len(x) / 3 - x.shape[0] * 0.7) * -(x.numel() / 2)
        return x * 1

    check(model, "f32[N,3]", [1, 2, 7, 100])
