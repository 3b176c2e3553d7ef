"""Schedules that move the rate one way.

Each step changes the optimizer's current rate, not the initial one, so that schedules can be
chained and the rate can be changed from outside.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from lamina.optim.lr_scheduler._base import LRScheduler, Rate, anneal
from lamina.optim.optimizer import Optimizer


class _FactorSchedule(LRScheduler):
    """Keeps the rate at `_factor(epoch)` times the initial one."""

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _change(self, epoch: int) -> float:
        """The factor of `epoch` over that of the epoch before."""
        if epoch == 0:
            return self._factor(0)
        before = self._factor(epoch - 1)
        return 1.0 if self._is_initial or before == 0 else self._factor(epoch) / before

    def get_lr(self) -> list[Rate]:
        change = self._change(self.last_epoch)
        return [rate * change for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[Rate]:
        return [rate * self._factor(self.last_epoch) for rate in self.base_lrs]


class StepLR(_FactorSchedule):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if step_size <= 0:
            raise ValueError(f"step_size must be positive, but got {step_size}")
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _change(self, epoch: int) -> float:
        return self.gamma if epoch > 0 and epoch % self.step_size == 0 else 1.0


class MultiStepLR(_FactorSchedule):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones = Counter(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.milestones = Counter(self.milestones)  # An older PyTorch saved a list.

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(milestone <= epoch for milestone in self.milestones.elements())

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch]


class ExponentialLR(_FactorSchedule):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def _change(self, epoch: int) -> float:
        return 1.0 if self._is_initial or epoch == 0 else self.gamma


class ConstantLR(_FactorSchedule):
    """Holds the rate at `factor` times its value for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must be in [0, 1], but got {factor}")
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1.0

    def get_lr(self) -> list[Rate]:
        # No multiple of zero is the full rate.
        return (
            self._get_closed_form_lr()
            if self.factor == 0 and self.last_epoch == self.total_iters
            else super().get_lr()
        )


class LinearLR(_FactorSchedule):
    """Moves the rate's factor from `start_factor` to `end_factor` over `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < start_factor <= 1:
            raise ValueError(f"start_factor must be in (0, 1], but got {start_factor}")
        if not 0 <= end_factor <= 1:
            raise ValueError(f"end_factor must be in [0, 1], but got {end_factor}")
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        progress = min(epoch / self.total_iters, 1) if self.total_iters else 1
        return self.start_factor + (self.end_factor - self.start_factor) * progress


class PolynomialLR(_FactorSchedule):
    """Decays the rate to zero as `(1 - epoch / total_iters) ** power`."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return math.pow(1 - min(epoch / self.total_iters, 1), self.power)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave of `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[Rate]:
        epoch, floor, rates = self.last_epoch, self.eta_min, self._rates()
        if self._is_initial or epoch == 0:
            return rates
        if (epoch - 1) % (2 * self.T_max) == self.T_max:
            # The wave rises again from a height of zero, which no ratio can do.
            pairs = zip(rates, self.base_lrs, strict=False)
            return [rate + (base - floor) * self._height(epoch) for rate, base in pairs]
        change = self._height(epoch) / self._height(epoch - 1)
        return [floor + (rate - floor) * change for rate in rates]

    def _get_closed_form_lr(self) -> list[Rate]:
        progress = self.last_epoch / self.T_max
        return [anneal("cos", base, self.eta_min, progress) for base in self.base_lrs]
