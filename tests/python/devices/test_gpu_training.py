"""Training on a GPU.

PYTEST_DONT_REWRITE, since an `assert` is staged only if the bytecode is that of its source.
"""

import functools

import pytest

import lamina
from lamina import nn, optim
from lamina.cuda._libraries import settings
from tools.bench import workloads


@functools.cache
def hrnet_losses(device, dtype, in_mode=lambda step: step):
    with lamina.device(device):
        work = workloads.hrnet_train(lamina, batch=4, size=16, classes=10, widths=(4, 8, 16))
    work.model.to(dtype)
    images, labels = work.inputs
    step = in_mode(workloads.make_step(work, work.forward, work.make_optimizer()))
    return [step(images.to(dtype), labels).item() for _ in range(3)]


# Adam magnifies rounding: by the third step, the CPU's float32 loss is 2e-4 from its float64 one.
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(lamina.float64, 1e-10), (lamina.float32, 1e-3)], ids=str
)
def test_hrnet_trains_with_the_losses_of_the_cpu(gpu, in_mode, dtype, tolerance):
    expected = hrnet_losses("cpu", dtype)
    assert expected[0] > expected[1] + 0.01 > expected[2] + 0.02
    with lamina.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert hrnet_losses(gpu, dtype, in_mode) == pytest.approx(expected, rel=tolerance)


def test_a_replayed_step_follows_new_data_and_settings(gpu):
    def train(device):
        lamina.manual_seed(0)
        model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 3))
        optimizer = lamina.optim.AdamW(model.to(device).parameters())

        @lamina.compile(fullgraph=True)
        def step(x, y):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss.detach()

        losses = []
        for number in range(12):
            optimizer.param_groups[0]["lr"] = 0.1 / (number + 1)
            x, y = lamina.randn(8, 6), lamina.randint(3, (8,))
            losses.append(step(x.to(device), y.to(device)).item())
        return losses

    assert train(gpu) == pytest.approx(train("cpu"), rel=1e-4)


def test_mixed_precision_skips_a_step_that_overflows(gpu, in_mode):
    model = nn.Linear(4, 2).to(gpu)
    optimizer = lamina.optim.SGD(model.parameters(), lr=0.1)
    scaler = lamina.cuda.amp.GradScaler(init_scale=2.0**16)
    before = model.bias.detach().clone()

    @in_mode
    def step(x):
        optimizer.zero_grad()
        with lamina.cuda.amp.autocast():
            output = model(x)
        assert output.dtype is lamina.float16
        scaler.scale(output.float().sum()).backward()
        scaler.step(optimizer)
        scaler.update()

    step(lamina.ones(1, 4, device=gpu))
    assert (model.bias.tolist(), scaler.get_scale()) == (before.tolist(), 2.0**15)
    step(lamina.ones(1, 4, device=gpu))
    lamina.testing.assert_close(model.bias.detach(), before - 0.1)


def test_a_step_on_a_map_takes_memory_for_its_batch_alone(gpu):
    """A copy of the rows or of their state would make a step as slow as the map is large."""
    model = nn.Sequential(lamina.MapTensor(64), nn.Linear(64, 3)).to(gpu)
    model[0][lamina.arange(2000)] = 1
    optimizer = optim.Adam(model.parameters())
    keys, labels = lamina.arange(8, device=gpu), lamina.zeros(8, dtype=lamina.int64, device=gpu)

    @lamina.compile(fullgraph=True)
    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(keys) + model(keys + 1), labels).backward()
        optimizer.step()

    with settings(cublas_enabled=False):  # Its workspace would hide the rest.
        step()
        lamina.cuda.reset_peak_memory_stats(gpu)
        step()
    extra = lamina.cuda.max_memory_allocated(gpu) - lamina.cuda.memory_allocated(gpu)
    assert extra < 2000 * 64
