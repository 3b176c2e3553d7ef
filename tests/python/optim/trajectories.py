"""Runs of optimizers and schedulers, written for any framework that is spelled like PyTorch.

Run as a script where PyTorch is installed, it records PyTorch's results in recorded.json.
"""

import json
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("recorded.json")

OPTIMIZERS = {
    "sgd": ("SGD", {"weight_decay": 0.1}),
    "sgd_momentum": ("SGD", {"momentum": 0.9, "dampening": 0.3, "maximize": True}),
    "sgd_nesterov": ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    "adam": ("Adam", {}),
    "adam_amsgrad": ("Adam", {"amsgrad": True, "betas": (0.5, 0.3), "weight_decay": 0.1}),
    "adamw": ("AdamW", {"weight_decay": 0.2, "eps": 0.1, "maximize": True}),
    "adamax": ("Adamax", {"weight_decay": 0.1, "eps": 0.1}),
    "nadam": ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "eps": 0.1}),
    "radam": ("RAdam", {"weight_decay": 0.1, "eps": 0.1}),
    "rmsprop": ("RMSprop", {}),
    "rmsprop_centered": ("RMSprop", {"centered": True, "alpha": 0.8}),
    "rmsprop_momentum": ("RMSprop", {"momentum": 0.5, "weight_decay": 0.1}),
    "rmsprop_centered_momentum": ("RMSprop", {"momentum": 0.5, "centered": True, "eps": 0.1}),
    "adagrad": ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    "adadelta": ("Adadelta", {"rho": 0.8, "eps": 0.1, "weight_decay": 0.1}),
}

# RAdam's rate becomes adaptive at step 6.
GRADIENTS = np.cos(np.arange(24.0) ** 2).reshape(8, 3)


def make_optimizer(framework, case, device="cpu"):
    weight = framework.tensor(
        [1, -2, 0.5], dtype=framework.float64, device=device, requires_grad=True
    )
    name, settings = OPTIMIZERS[case]
    return weight, getattr(framework.optim, name)([weight], lr=0.1, **settings)


def take_steps(framework, weight, optimizer, gradients, step=None):
    for gradient in gradients:
        weight.grad = framework.tensor(gradient, device=weight.device)
        (step or optimizer.step)()
        optimizer.param_groups[0]["lr"] *= 0.9


def run_optimizer(framework, case, device="cpu", wrap=lambda step: step):
    weight, optimizer = make_optimizer(framework, case, device)
    take_steps(framework, weight, optimizer, GRADIENTS, wrap(optimizer.step))
    saved = optimizer.state_dict()
    state = {name: value.tolist() for name, value in saved["state"].get(0, {}).items()}
    return {
        "values": {"weight": weight.tolist(), **state},
        "settings": sorted(saved["param_groups"][0]),
    }


SCHEDULES = {
    "lambda": lambda s, o: s.LambdaLR(o, [lambda epoch: 0.9**epoch, lambda epoch: epoch / 4]),
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda epoch: 1 / (epoch + 1)),
    "step": lambda s, o: s.StepLR(o, 3, 0.5),
    "multi_step": lambda s, o: s.MultiStepLR(o, [0, 2, 2, 7], 0.5),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.8),
    "constant": lambda s, o: s.ConstantLR(o, 0.25, 7),
    "linear": lambda s, o: s.LinearLR(o, 0.1, 0.9, 7),
    "polynomial": lambda s, o: s.PolynomialLR(o, 7, 2),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 4, 0.01),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.01),
    "cyclic": lambda s, o: s.CyclicLR(o, [0.1, 0.2], 1, 2, 3, "triangular2"),
    "cyclic_exp": lambda s, o: s.CyclicLR(o, 0.1, 1, 2, mode="exp_range", gamma=0.9),
    "one_cycle": lambda s, o: s.OneCycleLR(o, [1, 2], epochs=2, steps_per_epoch=5),
    "three_phase": lambda s, o: s.OneCycleLR(o, 1, 12, anneal_strategy="linear", three_phase=True),
    "chained": lambda s, o: s.ChainedScheduler([s.LinearLR(o, 0.2), s.CosineAnnealingLR(o, 12)]),
    "sequential": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, 1, 3), s.CosineAnnealingLR(o, 4), s.ConstantLR(o, 0.5, 2)], [3, 7]
    ),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, "max", 0.5, 1, 0.1, cooldown=1, min_lr=0.03),
    "swa": lambda s, o: s.SWALR(o, 0.05, 7),
}
METRICS = [1, 2, 2.1, 2.1, 1, 1, 1, 3, 1, 1]


def make_schedule(framework, case, schedules=SCHEDULES):
    groups = [{"params": framework.zeros(1, requires_grad=True), "lr": lr} for lr in (0.1, 0.5)]
    optimizer = framework.optim.SGD(groups, momentum=0.9)
    module = framework.optim.swa_utils if case == "swa" else framework.optim.lr_scheduler
    return optimizer, schedules[case](module, optimizer)


def follow(case, optimizer, schedule, metrics):
    """For each epoch, the rate of each group and the momentum."""
    rows = []
    for metric in metrics:
        assert schedule.get_last_lr() == [group["lr"] for group in optimizer.param_groups]
        rows.append([*schedule.get_last_lr(), optimizer.param_groups[0]["momentum"]])
        optimizer.step()
        schedule.step(*([metric] if case == "plateau" else []))
    return rows


def run_schedule(framework, case):
    return follow(case, *make_schedule(framework, case), METRICS)


if __name__ == "__main__":
    import torch

    results = {case: run_optimizer(torch, case) for case in OPTIMIZERS}
    results |= {case: run_schedule(torch, case) for case in SCHEDULES}
    lines = [f"{json.dumps(case)}: {json.dumps(result)}" for case, result in results.items()]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
