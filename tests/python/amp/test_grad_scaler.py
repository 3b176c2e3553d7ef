import math

import pytest

import lamina
from lamina import amp, nn, optim


def make_step(scaler, optimizer, weight, compiled=False):
    """The gradient of a step is its argument."""

    def step(slope):
        optimizer.zero_grad()
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        scaler.update()

    run = lamina.compile(step, fullgraph=True) if compiled else step
    return lambda *slope: run(lamina.tensor(slope, dtype=weight.dtype, device=weight.device))


@pytest.mark.parametrize("compiled", [False, True])
def test_an_overflow_skips_the_step_and_backs_off(compiled, device):
    weight = nn.Parameter(lamina.zeros(2, device=device))
    optimizer = optim.Adam([weight], lr=1)
    scaler = amp.GradScaler(device, init_scale=8, growth_interval=2)
    step = make_step(scaler, optimizer, weight, compiled)
    history = []
    for slope in (math.inf, 1, math.nan, 1, 1, -math.inf):
        step(1, slope)
        history.append((scaler.get_scale(), optimizer.state[weight]["step"].item()))
    assert history == [(4, 0), (4, 1), (2, 1), (2, 2), (4, 3), (2, 3)]
    assert weight.tolist() == pytest.approx([-3, -3])
    assert optimizer.state[weight]["exp_avg"].tolist() == pytest.approx([0.271, 0.271])


def test_clean_and_skipped_steps_share_one_graph():
    weight = nn.Parameter(lamina.zeros(2))
    step = make_step(amp.GradScaler("cpu"), optim.Adam([weight]), weight, compiled=True)
    step(1, 1)
    before = lamina.compiler.stats()
    step(1, math.inf)
    step(1, 1)
    after = lamina.compiler.stats()
    assert after["graphs_run"] - before["graphs_run"] == 2
    assert after["graphs_compiled"] == before["graphs_compiled"]


def test_a_fixed_scale_stays_but_still_skips():
    weight = nn.Parameter(lamina.zeros(2))
    scaler = amp.GradScaler("cpu", 1024, growth_interval=1, dynamic=False)
    step = make_step(scaler, optim.SGD([weight], lr=1), weight)
    step(1, 2)
    step(1, math.inf)
    assert (scaler.get_scale(), weight.tolist()) == (1024, [-1, -2])


@pytest.mark.parametrize("enabled", [True, False])
def test_it_tells_whether_this_step_overflowed(enabled):
    weight = nn.Parameter(lamina.zeros(2))
    scaler, optimizer = amp.GradScaler("cpu", enabled=enabled), optim.SGD([weight])
    for slope in (1, math.inf):
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        assert scaler.overflowed(optimizer).item() is (enabled and slope == math.inf)
        scaler.update()
    if enabled:
        with pytest.raises(RuntimeError, match="must follow step"):
            scaler.overflowed(optimizer)


def test_the_scale_never_grows_to_infinity():
    weight = nn.Parameter(lamina.zeros(2))
    scaler = amp.GradScaler("cpu", 2.0**127, growth_interval=1)
    make_step(scaler, optim.SGD([weight]), weight)(0, 0)
    assert scaler.get_scale() == 2.0**127


def test_a_users_optimizer_is_skipped_too():
    class Plain(optim.Optimizer):
        def step(self):
            weight.data.sub_(weight.grad)

    weight = nn.Parameter(lamina.zeros(2))
    step = make_step(amp.GradScaler("cpu"), Plain([weight], {}), weight)
    step(1, math.inf)
    step(1, 2)
    assert weight.tolist() == [-1, -2]


def test_an_overflow_on_one_device_skips_all():
    weights = [nn.Parameter(lamina.zeros(2, device=device)) for device in ("cpu", "cpu:1")]
    optimizer, scaler = optim.SGD(weights, lr=1), amp.GradScaler("cpu")
    for slope, expected in [(math.inf, 0), (1, -1)]:
        optimizer.zero_grad()
        for loss in scaler.scale([weights[0].sum(), weights[1].sum() * slope]):
            loss.backward()
        scaler.step(optimizer)
        scaler.update()
        assert [weight.tolist() for weight in weights] == [[expected] * 2] * 2


def test_unscaled_half_gradients_do_not_vanish():
    weight = nn.Parameter(lamina.zeros(2, dtype=lamina.float16))
    optimizer, scaler = optim.SGD([weight]), amp.GradScaler("cpu")
    for _ in range(2):
        scaler.scale(weight.float().sum() * 2.0**-30).backward()
        scaler.unscale_(optimizer)
        assert weight.grad.tolist() == [2.0**-30] * 2
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad(set_to_none=False)


def test_calls_out_of_order():
    optimizer, scaler = optim.SGD([nn.Parameter(lamina.zeros(2))]), amp.GradScaler("cpu")
    with pytest.raises(AssertionError, match="must follow step"):
        scaler.update()
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match=r"follows unscale_\(\)"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="already been called"):
        scaler.step(optimizer)


def test_state_round_trip_and_a_disabled_scaler():
    weight = nn.Parameter(lamina.zeros(2))
    scaler, other = amp.GradScaler("cpu", 4, 3, 0.25, 7), amp.GradScaler("cpu")
    make_step(scaler, optim.SGD([weight], lr=0), weight)(1, 1)
    scaler.update(new_scale=32)
    other.load_state_dict(scaler.state_dict())
    assert other.state_dict() == {
        "scale": 32,
        "growth_factor": 3,
        "backoff_factor": 0.25,
        "growth_interval": 7,
        "_growth_tracker": 1,
    }
    disabled = amp.GradScaler(enabled=False)
    make_step(disabled, optim.SGD([weight], lr=1), weight)(1, math.inf)
    assert (weight.tolist(), disabled.state_dict(), disabled.get_scale()) == (
        [-1, -math.inf],
        {},
        1,
    )
