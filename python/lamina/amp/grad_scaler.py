"""Loss scaling, which keeps small gradients from vanishing in float16."""

import dataclasses
import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

from lamina import _C, _core, cuda
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.distributed._groups import ProcessGroup, live_groups
from lamina.distributed._work import start
from lamina.optim._fused import FusedOptimizer, has_fused_step
from lamina.optim.optimizer import Optimizer, uses_learning_rate

__all__ = ["GradScaler"]


@dataclasses.dataclass
class _Progress:
    """How far one optimizer has come since the last `update`."""

    overflowed: Tensor
    has_stepped: bool = False


class GradScaler:
    """Multiplies the loss by a scale, divides the gradients by it, and skips steps that overflow.

        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    With lamina's optimizers none of these reads a value back, so a compiled step stays one graph.
    If the backward pass goes through a `DistributedDataParallel`, its ranks skip the same steps.

    Args:
        device: Where the scale is kept, if the machine has such a device. Losses may be on any.
        growth_factor: Multiplies the scale after `growth_interval` steps in a row with no overflow.
        backoff_factor: Multiplies the scale after a step with an overflow.
        enabled: If false, `step` only calls the optimizer, and the rest does nothing.
        dynamic: If false, the scale stays `init_scale`.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
        *,
        dynamic: bool = True,
    ) -> None:
        if not 0 < init_scale < math.inf:
            raise ValueError(f"the loss scale must be positive and finite, but got {init_scale}")
        self.set_growth_factor(growth_factor)
        self.set_backoff_factor(backoff_factor)
        self.set_growth_interval(growth_interval)
        self._enabled = enabled
        self._dynamic = dynamic
        is_missing = _types.device(device).type == "cuda" and not cuda.is_available()
        self._restart(init_scale, 0, device if enabled and not is_missing else "cpu")
        self._progress: dict[int, _Progress] = {}
        # How many passes each process group had averaged when this iteration began.
        self._averaged_before: dict[int, int] | None = None

    def _restart(self, scale: float, clean_steps: int, device: _types.DeviceLike) -> None:
        self._scale = _core.tensor(scale, dtype=_types.float32, device=device)
        self._growth_tracker = _core.tensor(clean_steps, dtype=_types.int32, device=device)

    def scale(self, outputs: Any) -> Any:
        """Multiplies a loss, or each of an iterable of them, by the scale."""
        if not self._enabled:
            return outputs
        if self._averaged_before is None:
            self._averaged_before = {group._id: group._averaged_passes for group in live_groups()}
        if isinstance(outputs, Tensor):
            return outputs * self._scale.to(outputs.device)
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise ValueError(f"scale() takes tensors, but got {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    @uses_learning_rate
    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale now, for code that clips or reads them before `step`.

        For lamina's optimizers, half-precision gradients become float32, or else they would vanish.
        """
        if not self._enabled:
            return
        if (progress := self._progress.get(id(optimizer))) is not None:
            earlier = "step" if progress.has_stepped else "unscale_"
            raise RuntimeError(f"unscale_() follows {earlier}() for this optimizer; call update()")
        home, widens = self._scale.device, isinstance(updater_of(optimizer), FusedOptimizer)

        def scale_and_flag(device: _types.device) -> tuple[Tensor, Tensor]:
            if device not in on_device:
                flag = _core.zeros((), dtype=_types.bool_, device=device)
                on_device[device] = self._scale.to(device), flag
            return on_device[device]

        on_device: dict[_types.device, tuple[Tensor, Tensor]] = {}
        scale_and_flag(home)
        with no_grad():
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    if (grad := parameter.grad) is None:
                        continue
                    if widens and grad.dtype.itemsize < 4:
                        grad.data = _C.ops.unscale(grad, *scale_and_flag(grad.device))
                    else:
                        _C.ops.unscale.into(grad, grad, *scale_and_flag(grad.device))
        overflowed = _any([flag for _, flag in on_device.values()], home)
        for ranks in self._groups_in_step():
            label = "GradScaler's check for overflow"
            overflowed = (
                start("all_reduce", overflowed.byte(), ranks, label, "max")._output().bool()
            )
        self._progress[id(optimizer)] = _Progress(overflowed)

    def overflowed(self, optimizer: Optimizer) -> Tensor:
        """A 0-d bool: whether this iteration's gradients were not finite, so that it is skipped.

        It is known from `unscale_` or `step` until `update`, and is always false if disabled.
        """
        if not self._enabled:
            return _core.zeros((), dtype=_types.bool_, device=self._scale.device)
        if id(optimizer) not in self._progress:
            raise RuntimeError(
                "overflowed() must follow step() or unscale_(), and precede update()"
            )
        return self._progress[id(optimizer)].overflowed.clone()

    def _groups_in_step(self) -> list[ProcessGroup]:
        """Those that have averaged gradients since the loss was scaled."""
        if (before := self._averaged_before) is None:
            return []
        return [each for each in live_groups() if each._averaged_passes > before.get(each._id, 0)]

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscales the gradients if that is still to do, and steps unless one is not finite.

        For an optimizer that has its own `step`, this reads a value back, which ends a graph.
        """
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs or any(map(callable, args)):
            raise RuntimeError("a GradScaler cannot unscale the gradients that a closure computes")
        if id(optimizer) not in self._progress:
            self.unscale_(optimizer)
        progress = self._progress[id(optimizer)]
        if progress.has_stepped:
            raise RuntimeError("step() has already been called since the last update()")
        progress.has_stepped = True
        updater = updater_of(optimizer)
        if not (isinstance(updater, FusedOptimizer) and has_fused_step(updater)):
            return None if progress.overflowed.item() else optimizer.step(*args, **kwargs)
        updater._skip = progress.overflowed
        try:
            return optimizer.step(*args, **kwargs)
        finally:
            updater._skip = False

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends an iteration, after all optimizers have stepped. Adapts the scale, or sets it."""
        if not self._enabled:
            return
        if new_scale is not None:
            _C.copy_(
                self._scale,
                new_scale.detach().reshape(()) if isinstance(new_scale, Tensor) else new_scale,
            )
        elif not self._progress:
            raise AssertionError("update() must follow step() or unscale_()")
        elif self._dynamic:
            flags = [progress.overflowed for progress in self._progress.values()]
            _C.ops.update_loss_scale(
                self._scale,
                self._growth_tracker,
                _any(flags, self._scale.device),
                self._growth_factor,
                self._backoff_factor,
                self._growth_interval,
            )
        self._progress, self._averaged_before = {}, None

    def is_enabled(self) -> bool:
        """Whether the scaler does anything."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale, or 1 if the scaler is disabled. It reads a value back."""
        return float(self._scale.item()) if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What multiplies the scale after `growth_interval` clean steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Sets `growth_factor`, which must be above 1."""
        if not new_factor > 1:
            raise AssertionError(f"growth_factor must be above 1, but got {new_factor}")
        self._growth_factor = float(new_factor)

    def get_backoff_factor(self) -> float:
        """What multiplies the scale after an overflow."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Sets `backoff_factor`, which must be between 0 and 1."""
        if not 0 < new_factor < 1:
            raise AssertionError(f"backoff_factor must be in (0, 1), but got {new_factor}")
        self._backoff_factor = float(new_factor)

    def get_growth_interval(self) -> int:
        """How many clean steps in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Sets `growth_interval`."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and the settings, as numbers. It is empty if the scaler is disabled."""
        if not self._enabled:
            return {}
        return {
            "scale": self.get_scale(),
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._growth_tracker.item(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores what `state_dict` gave."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("the state is empty; it may have come from a disabled GradScaler")
        self.set_growth_factor(state_dict["growth_factor"])
        self.set_backoff_factor(state_dict["backoff_factor"])
        self.set_growth_interval(state_dict["growth_interval"])
        self._restart(state_dict["scale"], state_dict["_growth_tracker"], self._scale.device)


def updater_of(optimizer: Optimizer) -> Optimizer:
    """The optimizer that does the arithmetic: of a sharded one, that of this rank's share."""
    return getattr(optimizer, "_updater", optimizer)


def _any(flags: list[Tensor], device: _types.device) -> Tensor:
    return functools.reduce(operator.or_, (flag.to(device) for flag in flags))
