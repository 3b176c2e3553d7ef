"""One step of training, and all the state that it changes."""

import contextlib
from collections.abc import Sequence
from typing import Any

import lamina
from lamina import Tensor, amp, nn
from lamina._cli.training.optimizers import build_optimizer
from lamina._cli.training.task import Task
from lamina.nn.parallel import DistributedDataParallel
from lamina.optim.swa_utils import AveragedModel

type Losses = dict[str, Tensor]


class Trainer:
    """A task's model, with its optimizer, its loss scale and its moving average."""

    def __init__(self, task: Task[Any]) -> None:
        self._task = task
        settings, ranks = task.settings, task.ranks
        lamina.manual_seed(settings.seed)
        self.model = task.build_model().to(ranks.device)
        self.average = None
        if settings.ema_decay is not None:
            # Copied before the model is halved: in half precision, a slow average would not move.
            self.average = AveragedModel(
                self.model, ranks.device, multi_avg_fn=self._blend, use_buffers=True
            )
        if settings.sync_bn and ranks.count > 1:
            self.model = nn.SyncBatchNorm.convert_sync_batchnorm(self.model)
        self.optimizer = build_optimizer(self.model, settings)
        self.scaler = amp.initialize(
            self.model,
            self.optimizer,
            settings.amp,
            dtype=getattr(lamina, settings.amp_dtype),
            loss_scale=settings.loss_scale,
        )
        self._skipped = lamina.zeros((), dtype=lamina.int64, device=ranks.device)
        self._parallel = None
        if ranks.count > 1:
            # Training never reads the buffers, so they need to agree only for validation.
            self._parallel = DistributedDataParallel(self.model, broadcast_buffers=False)
        self._accumulate = task.predictor.compiled(self._add_gradients)
        self._finish = task.predictor.compiled(self._add_gradients_and_update)

    @property
    def result(self) -> nn.Module:
        """The model to validate and to use."""
        return self.model if self.average is None else self.average.module

    def step(self, batches: Sequence[Any], lr: float) -> list[Losses]:
        """Updates the weights once. In graph mode, each batch is one run of one graph."""
        for group in self.optimizer.param_groups:
            group["lr"] = lr * group["lr_scale"]
        with contextlib.nullcontext() if self._parallel is None else self._parallel.no_sync():
            earlier = [self._accumulate(batch) for batch in batches[:-1]]
        return [*earlier, self._finish(batches[-1])]

    def _add_gradients(self, batch: Any) -> Losses:
        losses = self._task.losses(self._parallel or self.model, batch)
        total = sum(losses.values()) / self._task.settings.accumulate
        self.scaler.scale(total).backward()
        return {name: loss.detach() for name, loss in losses.items()}

    def _add_gradients_and_update(self, batch: Any) -> Losses:
        losses, settings = self._add_gradients(batch), self._task.settings
        self.scaler.unscale_(self.optimizer)
        if settings.clip_value is not None:
            nn.utils.clip_grad_value_(self.model.parameters(), settings.clip_value)
        if settings.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.model.parameters(), settings.clip_norm)
        self.scaler.step(self.optimizer)
        if self.scaler.is_enabled():
            self._skipped += self.scaler.overflowed(self.optimizer).to(self._skipped)
        self.scaler.update()
        # Gradients that are gone by the end of the graph need no memory of their own.
        self.optimizer.zero_grad()
        if self.average is not None:
            self.average.update_parameters(self.model)
        return losses

    def _blend(self, averages: list[Tensor], currents: list[Tensor], count: Tensor) -> None:
        # The decay is ramped in, or else the random initial weights would linger.
        decay = ((1 + count) / (10 + count)).clamp(max=self._task.settings.ema_decay)
        weight = 1 - decay
        for average, current in zip(averages, currents, strict=True):
            is_counter = not average.is_floating_point()
            average.copy_(current if is_counter else average.lerp(current, weight))

    def count_skipped(self) -> int:
        """How many steps have overflowed, and so changed no weight, since this was last asked."""
        count = int(self._skipped)
        self._skipped.zero_()
        return count

    def is_finite(self) -> bool:
        """Whether all the weights are."""
        with lamina.no_grad():
            return all(bool(each.isfinite().all()) for each in self.model.parameters())

    def state_dict(self) -> dict[str, Any]:
        """All that `step` changes."""
        return {
            "model": self.model.state_dict(),
            "ema": None if self.average is None else self.average.module.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any], steps: int) -> None:
        """Returns to the `state_dict` that was taken after so many steps."""
        self.model.load_state_dict(state["model"])
        # The settings may have been changed on purpose, so the groups stay as they are.
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict(state["optimizer"] | {"param_groups": groups})
        self.scaler.load_state_dict(state["scaler"])
        if self.average is not None:
            self.average.module.load_state_dict(state["ema"])
            self.average.n_averaged.fill_(steps)
