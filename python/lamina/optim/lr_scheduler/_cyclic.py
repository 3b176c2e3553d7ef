"""Schedules in which the rate both rises and falls."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from lamina.optim.lr_scheduler._base import (
    LRScheduler,
    Rate,
    anneal,
    attributes_of,
    check_choice,
    per_group,
    restore_attributes,
    with_strategy,
)
from lamina.optim.optimizer import Optimizer

type _PerGroup = float | Sequence[float]


def _store(optimizer: Optimizer, **settings: Any) -> None:
    """Puts settings, each given for all groups or for each, in the parameter groups."""
    for name, value in settings.items():
        values = per_group(optimizer, name, value)
        for group, each in zip(optimizer.param_groups, values, strict=True):
            group[name] = each


def _check_momentum(optimizer: Optimizer) -> None:
    if "momentum" not in optimizer.defaults and "betas" not in optimizer.defaults:
        raise ValueError("cycle_momentum needs an optimizer that has momentum or betas")


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate to `eta_min` along a cosine, again and again (Loshchilov and Hutter, 2016).

    The first descent takes `T_0` epochs, and each further one `T_mult` times as many.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} must be a positive integer, but got {value!r}")
        self.T_0 = self.T_i = T_0
        self.T_cur: float = 0
        self.T_mult = T_mult
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Rate]:
        return [anneal("cos", base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Advances by one epoch, or jumps to `epoch`, which may be fractional."""
        if epoch is not None and epoch < 0:
            raise ValueError(f"the epoch must not be negative, but got {epoch}")
        self.last_epoch = self.last_epoch + 1 if epoch is None else math.floor(epoch)
        if epoch is None and not self._is_initial:
            self.T_cur += 1
        else:
            epoch = self.last_epoch if epoch is None else epoch
            self.T_i, self.T_cur = self.T_0, epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult
        self._set_rates(self.get_lr())


class CyclicLR(LRScheduler):
    """Moves the rate between `base_lr` and `max_lr` in triangles, and momentum the other way.

    The triangles keep their height ("triangular"), halve it each time ("triangular2"), or lose a
    factor of `gamma` on every step ("exp_range"). `scale_fn` replaces `mode`: it gives the height
    for the number of the "cycle", or for the count of "iterations", as `scale_mode` says.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_ratio = step_size_up / self.total_size
        if scale_fn is None:
            check_choice("mode", mode, "triangular", "triangular2", "exp_range")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.mode = mode
        self.gamma = gamma
        self.scale_mode = check_choice("scale_mode", scale_mode, "cycle", "iterations")
        self._scale_fn_custom = scale_fn
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            _check_momentum(optimizer)
            self.base_momentums = per_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = per_group(optimizer, "max_momentum", max_momentum)
        if last_epoch == -1:
            _store(optimizer, initial_lr=base_lr)
        super().__init__(optimizer, last_epoch)

    def scale_fn(self, x: float) -> float:
        """The height of the triangle, as a fraction of `max_lr - base_lr`."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "triangular2":
            return math.pow(0.5, x - 1)
        return math.pow(self.gamma, x) if self.mode == "exp_range" else 1.0

    def get_lr(self) -> list[Rate]:
        completed, step = divmod(self.last_epoch, self.total_size)
        phase, peak = step / self.total_size, self.step_ratio
        height = phase / peak if phase < peak else (1 - phase) / (1 - peak)
        height *= self.scale_fn(completed + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            groups = self.optimizer.param_groups
            for group, low, high in zip(
                groups, self.base_momentums, self.max_momentums, strict=True
            ):
                _set_momentum(group, anneal("linear", high, low, height))
        ranges = zip(self.base_lrs, self.max_lrs, strict=True)
        return [anneal("linear", low, high, height) for low, high in ranges]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_scale_fn_custom": attributes_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})
        restore_attributes(self._scale_fn_custom, state_dict.get("_scale_fn_custom"))


def _corners(ends: Sequence[float]) -> list[tuple[float, str, str]]:
    """Where one cycle's phases meet: a step, and the settings of the groups that hold there."""
    start, peak = ("initial_lr", "max_momentum"), ("max_lr", "base_momentum")
    settings = [*[start, peak, start][: len(ends)], ("min_lr", "max_momentum")]
    return [(step, *names) for step, names in zip([0, *ends], settings, strict=True)]


class OneCycleLR(LRScheduler):
    """One rise to `max_lr` and one long fall, with momentum going the other way (Smith, 2017).

    The rate starts at `max_lr / div_factor`, rises for `pct_start` of the run, and ends at its
    start over `final_div_factor`. With `three_phase` it first falls back as fast as it rose.
    The run has `total_steps` steps, or `epochs * steps_per_epoch`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        counts = (epochs, steps_per_epoch) if total_steps is None else (total_steps,)
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError(
                "OneCycleLR needs total_steps, or epochs and steps_per_epoch, as positive "
                f"integers, but got {total_steps}, {epochs} and {steps_per_epoch}"
            )
        if not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be in [0, 1], but got {pct_start}")
        self.total_steps = math.prod(filter(None, counts))
        self._anneal_func_type = check_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        self.cycle_momentum = cycle_momentum

        top = pct_start * self.total_steps - 1
        turns = [top, 2 * top] if three_phase else [top]
        self._corners = _corners([*turns, self.total_steps - 1])

        peaks = per_group(optimizer, "max_lr", max_lr)
        if cycle_momentum:
            _check_momentum(optimizer)
        if last_epoch == -1:
            starts = [peak / div_factor for peak in peaks]
            ends = [start / final_div_factor for start in starts]
            _store(optimizer, initial_lr=starts, max_lr=peaks, min_lr=ends)
            if cycle_momentum:
                _store(optimizer, base_momentum=base_momentum, max_momentum=max_momentum)
        super().__init__(optimizer, last_epoch)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state = with_strategy(state_dict, "_anneal_func_type")
        if "_schedule_phases" in state:  # As PyTorch describes the cycle.
            phases = state.pop("_schedule_phases")
            state.setdefault("_corners", _corners([phase["end_step"] for phase in phases]))
        elif "step_size_up" in state:  # As it did before it had three phases.
            up, down = state.pop("step_size_up"), state.pop("step_size_down")
            state.setdefault("_corners", _corners([up, up + down]))
        super().load_state_dict(state)

    def get_lr(self) -> list[Rate]:
        step = self.last_epoch
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR has {self.total_steps} steps, but this is step {step}")
        phase = sum(step > corner[0] for corner in self._corners[1:-1])
        start, start_lr, start_momentum = self._corners[phase]
        end, end_lr, end_momentum = self._corners[phase + 1]
        progress = (step - start) / (end - start) if end != start else 1

        def between(group: dict[str, Any], first: str, last: str) -> Rate:
            return anneal(self._anneal_func_type, group[first], group[last], progress)

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                _set_momentum(group, between(group, start_momentum, end_momentum))
        return [between(group, start_lr, end_lr) for group in self.optimizer.param_groups]
