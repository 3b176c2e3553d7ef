"""One switch for the usual levels of mixed precision."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina import nn
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.amp.autocast_mode import _map_tensors, autocast
from lamina.amp.grad_scaler import GradScaler, updater_of
from lamina.nn._map_parameter import MapParameter
from lamina.nn.modules.batchnorm import _NormBase
from lamina.optim._fused import FusedOptimizer
from lamina.optim.optimizer import Optimizer

LEVELS = ("O0", "O1", "O2", "O3")
_NORMS = (_NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)


def _cast(data: Any, source: _types.dtype, target: _types.dtype) -> Any:
    return _map_tensors(lambda x: x.to(target) if x.dtype is source else x, data)


class _MixedForward:
    """Stands in for a module's `forward`. A class, so that the module can be copied and pickled."""

    def __init__(self, forward: Callable[..., Any], level: str, dtype: _types.dtype) -> None:
        self.__wrapped__ = forward
        self.level = level
        self.dtype = dtype

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.level == "O3":
            args, kwargs = _cast((args, kwargs), _types.float32, self.dtype)
            return self.__wrapped__(*args, **kwargs)
        with autocast("cpu", self.dtype), autocast("cuda", self.dtype):
            outputs = self.__wrapped__(*args, **kwargs)
        return _cast(outputs, self.dtype, _types.float32)


def initialize(
    model: nn.Module,
    optimizers: Optimizer | Sequence[Optimizer] = (),
    opt_level: str = "O1",
    *,
    dtype: _types.dtype = _types.float16,
    loss_scale: float | str | None = None,
) -> GradScaler:
    """Sets `model` and `optimizers` to a level, in place, and returns the scaler to train with.

    - "O0": float32 throughout.
    - "O1": the model runs under autocast, and gives float32 outputs for the loss.
    - "O2": the same, and parameters other than those of norms are stored in `dtype`.
    - "O3": all parameters, buffers, inputs and outputs are in `dtype`.

    The optimizers update half-precision parameters through float32 master weights, which are part
    of their state. `loss_scale` is a fixed number or "dynamic". By default it is dynamic for
    float16, and there is none for bfloat16 or "O0".
    """
    if opt_level not in LEVELS:
        raise ValueError(f"opt_level must be one of {LEVELS}, but got {opt_level!r}")
    if dtype not in (_types.float16, _types.bfloat16):
        raise ValueError(f"dtype must be float16 or bfloat16, but got {dtype}")
    if isinstance(vars(model).get("forward"), _MixedForward):
        raise RuntimeError("this model already has a level of mixed precision")
    if loss_scale is None and opt_level != "O0" and dtype is _types.float16:
        loss_scale = "dynamic"
    scaler = _scaler(next((str(each.device) for each in model.parameters()), "cpu"), loss_scale)
    if opt_level in ("O2", "O3"):
        optimizers = optimizers if isinstance(optimizers, Sequence) else [optimizers]
        _halve(_half_tensors(model, opt_level), list(map(updater_of, optimizers)), dtype)
    if opt_level != "O0":
        vars(model)["forward"] = _MixedForward(model.forward, opt_level, dtype)
    return scaler


def _scaler(device: str, loss_scale: float | str | None) -> GradScaler:
    if loss_scale is None or loss_scale == "dynamic":
        return GradScaler(device, enabled=loss_scale is not None)
    if isinstance(loss_scale, str):
        raise ValueError(f"loss_scale must be a number or 'dynamic', but got {loss_scale!r}")
    return GradScaler(device, loss_scale, dynamic=False)


def _half_tensors(model: nn.Module, level: str) -> list[Tensor]:
    if level == "O3":
        return [*model.parameters(), *model.buffers()]
    layers = (module for module in model.modules() if not isinstance(module, _NORMS))
    return [parameter for layer in layers for parameter in layer.parameters(recurse=False)]


def _halve(tensors: list[Tensor], optimizers: Sequence[Optimizer], dtype: _types.dtype) -> None:
    owners: dict[int, Optimizer] = {}
    for optimizer in optimizers:
        if not isinstance(optimizer, FusedOptimizer):
            raise TypeError(
                f"{type(optimizer).__name__} keeps no master weights; use an optimizer of "
                "lamina.optim, or level O1"
            )
        owners |= dict.fromkeys(map(id, optimizer._parameters()), optimizer)
    for optimizer in optimizers:
        vars(optimizer)["_has_master_weights"] = True
    for tensor in tensors:
        if tensor.dtype is not _types.float32:
            continue
        if id(tensor) in owners and not isinstance(tensor, MapParameter):
            # A master that was loaded from a checkpoint has the bits that the weight has lost.
            owners[id(tensor)].state[tensor].setdefault("master", tensor.data)
        tensor.data = tensor.data.to(dtype)
        if tensor.grad is not None:
            tensor.grad.data = tensor.grad.data.to(dtype)
