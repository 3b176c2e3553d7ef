"""Schedules that the user gives as functions of the epoch."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina.optim.lr_scheduler._base import (
    LRScheduler,
    Rate,
    attributes_of,
    per_group,
    restore_attributes,
)
from lamina.optim.optimizer import Optimizer

type _Factor = Callable[[int], float]


class _FunctionSchedule(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas: list[_Factor] = per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[Rate]) -> list[Rate]:
        pairs = zip(rates, self.lr_lambdas, strict=False)
        return [rate * factor(self.last_epoch) for rate, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        """Functions are not saved, but the attributes of callable objects are."""
        return {**super().state_dict(), "lr_lambdas": list(map(attributes_of, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for factor, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            restore_attributes(factor, attributes)


class LambdaLR(_FunctionSchedule):
    """Sets the rate to the initial one times `lr_lambda(epoch)`; each group may have its own."""

    def get_lr(self) -> list[Rate]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FunctionSchedule):
    """Multiplies the rate by `lr_lambda(epoch)` every epoch; each group may have its own."""

    def get_lr(self) -> list[Rate]:
        return self._rates() if self._is_initial else self._scaled(self._rates())
