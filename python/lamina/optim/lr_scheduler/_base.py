"""The base class of schedulers."""

import math
import types
from collections.abc import Iterable
from typing import Any

from lamina._core._tensor import Tensor
from lamina.optim.optimizer import Optimizer

# A number, or a tensor of one element.
type Rate = Any


def snapshot(rate: Rate) -> Rate:
    """A rate that later steps leave alone."""
    return rate.clone() if isinstance(rate, Tensor) else rate


def per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    """One value for each parameter group, from either that or a value for all."""
    count = len(check_optimizer(optimizer).param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} must have a value for each of {count} groups, but got {value}")
    return list(value)


def check_optimizer(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer


def check_choice(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but got {value!r}")
    return value


def anneal(strategy: str, start: Rate, end: Rate, progress: float) -> Rate:
    """Goes from `start` to `end` as `progress` goes from 0 to 1, along "cos" or "linear"."""
    if strategy == "cos":
        return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2
    return start + (end - start) * progress


def attributes_of(function: object) -> dict[str, Any] | None:
    """What a state dict keeps of a callable: an object's attributes, but nothing of a function."""
    if isinstance(function, types.FunctionType | types.MethodType):
        return None
    return dict(vars(function)) if hasattr(function, "__dict__") else None


def restore_attributes(function: object, saved: object) -> None:
    """Gives a callable what `attributes_of` took. An older PyTorch saved the callable itself."""
    if (
        attributes := saved if isinstance(saved, dict) else attributes_of(saved)
    ) and function is not None:
        vars(function).update(attributes)


def with_strategy(state_dict: dict[str, Any], name: str) -> dict[str, Any]:
    """The state with its `anneal` strategy under `name`. An older PyTorch saved a function."""
    state = dict(state_dict)
    if (function := state.pop("anneal_func", None)) is not None:
        state.setdefault(name, "linear" if "linear" in function.__name__ else "cos")
    return state


class LRScheduler:
    """Sets the learning rates of an optimizer. A subclass defines `get_lr`.

    Call `step()` after `optimizer.step()`, on every batch or every epoch: `last_epoch` counts those
    calls. To resume, use `load_state_dict`, or pass the `last_epoch` that was completed.
    """

    # True while the constructor sets the first rates. A resumed optimizer already has them.
    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = check_optimizer(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"parameter group {number} has no 'initial_lr': with last_epoch={last_epoch}, "
                    "load the optimizer's state first"
                )
        self.base_lrs = [snapshot(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[Rate]:
        """Computes each group's rate for `last_epoch`. Use `get_last_lr` to read the rates."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _get_closed_form_lr(self) -> list[Rate]:
        """As `get_lr`, but from `base_lrs` alone, for a jump to any epoch."""
        return self.get_lr()

    def step(self, epoch: int | None = None) -> None:
        """Advances the schedule by one, or jumps to `epoch`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def get_last_lr(self) -> list[Rate]:
        """Each group's rate, as this scheduler last set it."""
        return self._last_lr

    def _rates(self) -> list[Rate]:
        return [snapshot(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[Rate]) -> None:
        # Groups that were added after the scheduler may have no schedule.
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate.reshape(()) if isinstance(rate, Tensor) else rate)
            else:
                group["lr"] = rate
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        """Everything but the optimizer, which keeps the current rates in its own state."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores what `state_dict` gave."""
        vars(self).update(state_dict)
        if "_last_lr" not in state_dict:  # An older PyTorch did not save it.
            self._last_lr = self._rates()
