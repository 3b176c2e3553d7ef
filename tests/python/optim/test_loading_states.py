"""What loads PyTorch's state goes on as PyTorch does."""

import numpy as np
import pytest

import lamina
from lamina import optim
from tests.python.optim import handovers, trajectories
from tests.python.optim.handovers import finish_optimizing, finish_schedule


@pytest.fixture
def recorded():
    return lamina.load(handovers.RECORDED)


@pytest.mark.parametrize("case", handovers.OPTIMIZER_CASES, ids=str)
def test_an_optimizer_goes_on(recorded, case):
    state, expected = recorded[case]
    np.testing.assert_allclose(finish_optimizing(lamina, case[2], state), expected, 1e-6)


@pytest.mark.parametrize("step", [4, lamina.tensor([4.0]), lamina.tensor(4)], ids=str)
@pytest.mark.parametrize(
    ("case", "kind", "newer"),
    [
        ("adam", "Adam", {"amsgrad": True, "maximize": True}),
        ("radam", "RAdam", {"decoupled_weight_decay": True, "maximize": True}),
        ("rmsprop", "RMSprop", {"momentum": 0.5, "centered": True}),
    ],
)
def test_an_older_state_means_off_by_a_setting_that_it_lacks(recorded, case, kind, newer, step):
    state, expected = recorded[case, 4, kind]
    state["state"][0]["step"] = step
    for name in newer:
        del state["param_groups"][0][name]
    np.testing.assert_allclose(finish_optimizing(lamina, kind, state, **newer), expected, 1e-6)


@pytest.mark.parametrize(
    ("case", "kind"),
    [("adam", "Adamax"), ("adam", "NAdam"), ("rmsprop_momentum", "SGD"), ("sgd_momentum", "Adam")],
)
def test_the_state_of_another_kind_is_refused_whole(recorded, case, kind):
    optimizer = getattr(optim, kind)([lamina.zeros(3, requires_grad=True)], lr=7)
    with pytest.raises(ValueError, match=f"another kind of optimizer: it has .* but {kind} keeps"):
        optimizer.load_state_dict(recorded[case, 4, trajectories.OPTIMIZERS[case][0]][0])
    assert (optimizer.param_groups[0]["lr"], optimizer.state) == (7, {})


def test_your_own_optimizer_says_what_a_missing_setting_means():
    class Own(optim.Optimizer):
        def __setstate__(self, state):
            super().__setstate__(state)
            self.param_groups[0].setdefault("caution", False)

    optimizer = Own([lamina.zeros(1)], {"caution": True, "lr": 2})
    optimizer.load_state_dict({"state": {}, "param_groups": [{"params": [0]}]})
    assert [optimizer.param_groups[0][name] for name in ("caution", "lr")] == [False, 2]


@pytest.mark.parametrize("case", trajectories.SCHEDULES)
def test_a_schedule_goes_on(recorded, case):
    states, expected = recorded[case]
    np.testing.assert_allclose(finish_schedule(lamina, case, states), expected, atol=1e-12)


def _annealing_cos():
    """Stands for the function that PyTorch kept in place of a strategy's name."""


@pytest.mark.parametrize(
    ("case", "lacking", "instead"),
    [
        ("multi_step", ["_last_lr", "_step_count"], {"milestones": [0, 2, 2, 7]}),
        ("plateau", ["_last_lr", "default_min_lr"], {"verbose": False}),
        ("cyclic", ["_scale_fn_custom", "use_beta1"], {}),
        ("swa", ["_anneal_strategy"], {"anneal_func": _annealing_cos}),
        (
            "one_cycle",
            ["_anneal_func_type", "_schedule_phases"],
            {"anneal_func": _annealing_cos, "step_size_up": 2.0, "step_size_down": 7.0},
        ),
    ],
)
def test_a_schedule_goes_on_from_an_older_layout(recorded, case, lacking, instead):
    (groups, state), expected = recorded[case]
    older = {name: value for name, value in state.items() if name not in lacking} | instead
    np.testing.assert_allclose(finish_schedule(lamina, case, [groups, older]), expected, atol=1e-12)
