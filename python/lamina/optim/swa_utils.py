"""Averages of a model's weights over training: stochastic weight averaging, and EMA."""

import copy
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lamina import _core, nn
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn._map_tensor import MapTensor
from lamina.nn.modules.batchnorm import _BatchNorm
from lamina.optim.lr_scheduler._base import (
    LRScheduler,
    Rate,
    anneal,
    check_choice,
    per_group,
    with_strategy,
)
from lamina.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# Both take the averages, the current values and how many have been averaged. The first returns a
# new average; the second updates a list of them in place.
type _Average = Callable[[Tensor, Tensor, Any], Tensor]
type _MultiAverage = Callable[[list[Tensor], list[Tensor], Any], None]


def _equal_average(average: Tensor, current: Tensor, count: Any) -> Tensor:
    change: Tensor = (current - average) / (count + 1)
    return average + change


class _ExponentialAverage:
    def __init__(self, decay: float) -> None:
        if not 0 <= decay <= 1:
            raise ValueError(f"decay must be in [0, 1], but got {decay}")
        self.decay = decay

    def __call__(self, average: Tensor, current: Tensor, count: Any) -> Tensor:
        if average.is_floating_point():
            return average.lerp(current, 1 - self.decay)
        return average * self.decay + current * (1 - self.decay)


class _InPlace:
    def __init__(self, average: _Average) -> None:
        self.average = average

    def __call__(self, averages: list[Tensor], currents: list[Tensor], count: Any) -> None:
        with no_grad():
            for average, current in zip(averages, currents, strict=True):
                average.copy_(self.average(average, current, count))


def get_swa_avg_fn() -> _Average:
    """An `avg_fn` that gives all updates the same weight."""
    return _equal_average


def get_swa_multi_avg_fn() -> _MultiAverage:
    """A `multi_avg_fn` that gives all updates the same weight."""
    return _InPlace(_equal_average)


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """An `avg_fn` for `average = decay * average + (1 - decay) * current`."""
    return _ExponentialAverage(decay)


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAverage:
    """A `multi_avg_fn` for `average = decay * average + (1 - decay) * current`."""
    return _InPlace(_ExponentialAverage(decay))


class AveragedModel(nn.Module):
    """A copy of `model`, as `module`, whose parameters are averages: by default, equal ones.

    Buffers are averaged too with `use_buffers`, and are otherwise copied. An update reads no value
    back, so it can be part of a compiled step.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: nn.Module,
        device: _types.DeviceLike | None = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise ValueError("give either avg_fn or multi_avg_fn, but not both")
        if any(isinstance(module, MapTensor) for module in model.modules()):
            raise NotImplementedError("the rows of a MapTensor cannot be averaged")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", _core.tensor(0, device=device))
        self.avg_fn = avg_fn
        self.multi_avg_fn = multi_avg_fn
        self.use_buffers = use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: nn.Module) -> None:
        """Adds the present weights of `model` to the average. The first call copies them."""
        update = self.multi_avg_fn or _InPlace(self.avg_fn or _equal_average)
        with no_grad():
            for (device, _), (averages, currents) in self._pairs_by_kind(model).items():
                count = self.n_averaged.to(device)
                update(averages, currents, count)
                is_first = count == 0
                for average, current in zip(averages, currents, strict=True):
                    average.copy_(_core.where(is_first, current, average))
            if not self.use_buffers:
                for own, current in zip(self.module.buffers(), model.buffers(), strict=True):
                    own.copy_(current)
            self.n_averaged.add_(1)

    def _pairs_by_kind(
        self, model: nn.Module
    ) -> dict[tuple[_types.device, _types.dtype], tuple[list[Tensor], list[Tensor]]]:
        def averaged(module: nn.Module) -> Iterable[Tensor]:
            return itertools.chain(
                module.parameters(), module.buffers() if self.use_buffers else ()
            )

        kinds: dict[tuple[_types.device, _types.dtype], tuple[list[Tensor], list[Tensor]]] = {}
        for average, current in zip(averaged(self.module), averaged(model), strict=True):
            averages, currents = kinds.setdefault((average.device, average.dtype), ([], []))
            averages.append(average.detach())
            currents.append(current.detach().to(average.device, average.dtype))
        return kinds


def update_bn(
    loader: Iterable[Any], model: nn.Module, device: _types.DeviceLike | None = None
) -> None:
    """Recomputes the running statistics of batch norms, which averaged weights need.

    A batch is an input, or a list or tuple that starts with one.
    """
    momenta = {norm: norm.momentum for norm in model.modules() if isinstance(norm, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        with no_grad():
            for batch in loader:
                inputs = batch[0] if isinstance(batch, list | tuple) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Brings the rate to `swa_lr` over `anneal_epochs` epochs, along "cos" or "linear"."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be an integer from 0, but got {anneal_epochs!r}")
        rates = per_group(optimizer, "swa_lr", swa_lr)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs = anneal_epochs
        self._anneal_strategy = check_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        super().__init__(optimizer, last_epoch)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(with_strategy(state_dict, "_anneal_strategy"))

    def _remaining(self, step: int) -> float:
        """The part of the way to `swa_lr` that is left."""
        progress = min(max(step, 0) / self.anneal_epochs, 1) if self.anneal_epochs else 1
        return float(anneal(self._anneal_strategy, 1, 0, progress))

    def get_lr(self) -> list[Rate]:
        # From the current rate, which another schedule may have changed since the constructor.
        before = self._remaining(self._step_count - 2)
        change = self._remaining(self._step_count - 1) / before if before else 0
        return [
            group["swa_lr"] + (group["lr"] - group["swa_lr"]) * change
            for group in self.optimizer.param_groups
        ]
