"""What follows a product or a convolution runs with it, and gives what it gives by itself."""

import pytest

import lamina
from lamina import nn
from lamina.nn import functional as F
from lamina.profiler import profile


def kernels_of(function, *inputs):
    compiled = lamina.compile(function, fullgraph=True)
    with profile() as result:
        output = compiled(*inputs)
    return output, [row.key for row in result.key_averages()]


@pytest.mark.parametrize("dtype", [lamina.float32, lamina.bfloat16, lamina.float16])
@pytest.mark.parametrize(
    ("channels", "kernel", "groups"), [(40, 1, 1), (40, 3, 1), (70, 5, 70), (48, 3, 2), (48, 3, 12)]
)
@lamina.no_grad()
def test_a_residual_block_is_one_call_with_the_bits_of_eager_mode(channels, kernel, groups, dtype):
    convolution = nn.Conv2d(channels, channels, kernel, padding=kernel // 2, groups=groups)
    norm = nn.BatchNorm2d(channels).eval()
    norm.running_mean.normal_()
    block = nn.Sequential(convolution, norm).to(dtype)
    x = lamina.randn(3, channels, 19, 23).to(dtype, memory_format=lamina.channels_last)

    def function(x):
        x = x + 1  # A temporary, whose memory the epilogue must leave alone.
        return (x + block(x)).relu()

    output, kernels = kernels_of(function, x)
    assert any(name.startswith("convolution_") and name.endswith("relu") for name in kernels)
    assert lamina.equal(output, function(x))


@pytest.mark.parametrize("rows", [1, 3, 50, 700])
@lamina.no_grad()
def test_an_activation_and_a_gate_follow_their_products(rows):
    gate, up = nn.Linear(96, 333), nn.Linear(96, 333)
    x = lamina.randn(2, rows, 96)
    output, kernels = kernels_of(lambda x: F.silu(gate(x)) * up(x), x)
    assert "gemm_silu_mul" in kernels
    assert lamina.equal(output, F.silu(gate(x)) * up(x))


def test_a_result_may_replace_an_operand_of_its_product():
    x, weight = lamina.randn(600, 200), lamina.randn(200, 200)
    expected = x + (x @ weight).relu()
    lamina.compile(lambda: x.add_((x @ weight).relu()))()
    assert lamina.equal(x, expected)


@pytest.mark.parametrize("kernel", [1, 3])
def test_batch_statistics_are_taken_as_the_convolution_goes(kernel):
    layers = nn.Sequential(nn.Conv2d(16, 40, kernel, padding=kernel // 2), nn.BatchNorm2d(40))
    with lamina.no_grad():
        layers[0].bias.fill_(1e4)  # Far beyond the spread, which a sum of squares must survive.
    x = lamina.randn(5, 16, 31, 29).contiguous(memory_format=lamina.channels_last)
    output, kernels = kernels_of(layers, x)
    assert "convolution_tracked_batch_norm" in kernels
    exact = F.batch_norm(layers[0](x).double(), None, None, training=True)
    lamina.testing.assert_close(output.double(), exact, atol=5e-3, rtol=0)
    lamina.testing.assert_close(output.std((0, 2, 3)), lamina.ones(40), atol=1e-3, rtol=0)


@lamina.no_grad()
def test_autocast_casts_a_weight_as_it_is_packed():
    layer, x = nn.Linear(200, 150), lamina.randn(30, 200).bfloat16()
    function = lamina.autocast("cpu", lamina.bfloat16)(lambda x: layer(x))
    output, kernels = kernels_of(function, x)
    assert not any("cast" in name for name in kernels)
    assert lamina.equal(output, function(x))


@pytest.mark.parametrize("optimizer", [lamina.optim.SGD, lamina.optim.AdamW])
def test_the_updates_of_many_small_tensors_share_launches_and_keep_their_bits(optimizer):
    def train(compiled):
        lamina.manual_seed(0)
        tensors = [lamina.randn(size, requires_grad=True) for size in [5, 3000, 70_000] * 40]
        own = optimizer(tensors, lr=0.1, weight_decay=0.1)

        def update():
            nn.utils.clip_grad_value_(tensors, 0.5)
            own.step()

        step = lamina.compile(update) if compiled else update
        for _ in range(6):
            for tensor in tensors:
                tensor.grad = lamina.randn_like(tensor)
            step()
        return lamina.cat(tensors)

    assert lamina.equal(train(True), train(False))


def test_int8_products_wrap_or_widen():
    a, b = (lamina.randint(-128, 128, shape, dtype=lamina.int8) for shape in [(33, 301), (301, 50)])
    exact = a.long() @ b.long()
    assert lamina.equal(lamina._int_mm(a, b), exact.int())
    assert lamina.equal(a @ b, exact.to(lamina.int8))


def test_a_loss_and_its_gradient_take_one_pass_over_the_vocabulary():
    logits = lamina.randn(64, 5000, requires_grad=True)
    targets = lamina.randint(0, 5000, (64,)).index_fill(0, lamina.tensor([3]), -100)

    def both(logits):
        loss = F.cross_entropy(logits, targets)
        return loss.detach(), lamina.autograd.grad(loss, logits)[0]

    (_, found), kernels = kernels_of(both, logits)
    assert "cross_entropy_gradient" not in kernels
    lamina.testing.assert_close(found, both(logits)[1])
