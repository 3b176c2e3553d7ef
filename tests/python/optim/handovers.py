"""Runs that PyTorch begins and another framework finishes, from the state alone.

Run as a module where PyTorch is installed, it saves the states and PyTorch's own continuations.
"""

from pathlib import Path

from tests.python.optim import trajectories
from tests.python.optim.trajectories import GRADIENTS, METRICS, OPTIMIZERS, SCHEDULES

RECORDED = Path(__file__).with_name("handovers.pt")

# The run that saves, after how many steps, and the class that loads.
OPTIMIZER_CASES = [(case, steps, OPTIMIZERS[case][0]) for case in OPTIMIZERS for steps in (0, 4)]
OPTIMIZER_CASES += [
    ("adam_amsgrad", 4, "AdamW"),
    ("adamw", 4, "Adam"),
    ("adamw", 4, "RAdam"),
    ("adamw", 0, "Adamax"),
    ("nadam", 4, "Adam"),
    ("radam", 4, "AdamW"),
]

# Each loads into a scheduler that was made with other arguments. Functions are not in a state.
OTHER_SCHEDULES = {
    "lambda": SCHEDULES["lambda"],
    "multiplicative": SCHEDULES["multiplicative"],
    "step": lambda s, o: s.StepLR(o, 1),
    "multi_step": lambda s, o: s.MultiStepLR(o, [1]),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.1),
    "constant": lambda s, o: s.ConstantLR(o),
    "linear": lambda s, o: s.LinearLR(o),
    "polynomial": lambda s, o: s.PolynomialLR(o),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 99),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 99),
    "cyclic": lambda s, o: s.CyclicLR(o, 3, 4),
    "cyclic_exp": lambda s, o: s.CyclicLR(o, 3, 4, cycle_momentum=False),
    "one_cycle": lambda s, o: s.OneCycleLR(o, 9, 99, anneal_strategy="linear", three_phase=True),
    "three_phase": lambda s, o: s.OneCycleLR(o, 9, 99),
    "chained": lambda s, o: s.ChainedScheduler([s.LinearLR(o), s.CosineAnnealingLR(o, 2)]),
    "sequential": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o), s.CosineAnnealingLR(o, 9), s.ConstantLR(o)], [1, 2]
    ),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o),
    "swa": lambda s, o: s.SWALR(o, 9, 2, "linear"),
}
EPOCHS_BEFORE = 2


def finish_optimizing(framework, kind, state, **settings):
    """The weight after an optimizer of that class has loaded `state` and taken more steps."""
    weight, _ = trajectories.make_optimizer(framework, "sgd")
    optimizer = getattr(framework.optim, kind)([weight], **settings)
    optimizer.load_state_dict(state)
    trajectories.take_steps(framework, weight, optimizer, GRADIENTS[4:])
    return weight.tolist()


def finish_schedule(framework, case, states):
    """The rates after an optimizer and its scheduler have loaded `states`."""
    pair = trajectories.make_schedule(framework, case, OTHER_SCHEDULES)
    for each, state in zip(pair, states, strict=True):
        each.load_state_dict(state)
    return trajectories.follow(case, *pair, METRICS[EPOCHS_BEFORE:])


if __name__ == "__main__":
    import copy

    import torch

    results = {}
    for case, steps, kind in OPTIMIZER_CASES:
        weight, optimizer = trajectories.make_optimizer(torch, case)
        trajectories.take_steps(torch, weight, optimizer, GRADIENTS[:steps])
        state = optimizer.state_dict()
        results[case, steps, kind] = state, finish_optimizing(torch, kind, copy.deepcopy(state))
    for case in SCHEDULES:
        pair = trajectories.make_schedule(torch, case)
        trajectories.follow(case, *pair, METRICS[:EPOCHS_BEFORE])
        if case == "restarts":
            pair[1].step(EPOCHS_BEFORE + 0.25)
        states = [each.state_dict() for each in pair]
        results[case] = states, finish_schedule(torch, case, copy.deepcopy(states))
    torch.save(results, RECORDED)
