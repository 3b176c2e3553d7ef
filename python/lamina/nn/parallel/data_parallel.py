"""Data parallelism within one process."""

import contextlib
from collections.abc import Sequence
from typing import Any

from lamina import _core, cuda
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn.modules.module import Module
from lamina.nn.parallel._replication import replicate, replicated_tensors
from lamina.nn.parallel.scatter_gather import gather, scatter
from lamina.utils._pytree import tree_map_only

__all__ = ["DataParallel"]


def resolved(device: _types.DeviceLike) -> _types.device:
    """The device as its tensors report it. A number is that of a GPU."""
    return _core.empty(0, device=device).device


def moved(tree: Any, device: _types.DeviceLike) -> Any:
    """Nested containers, with their tensors on `device`."""
    return tree_map_only(Tensor, lambda tensor: tensor.to(device), tree)


def require_on(module: Module, device: _types.device) -> None:
    """Raises unless all of the module's parameters and buffers are on `device`."""
    for name, tensor in replicated_tensors(module):
        if tensor.device != device:
            raise RuntimeError(
                f"module must have its parameters and buffers on device {device} (device_ids[0]), "
                f"but '{name}' is on {tensor.device}"
            )


class DataParallel[M: Module](Module):
    """Splits each batch along `dim`, and runs a replica of `module` on each device.

    The outputs are joined on `output_device`, by default the first device. That is also where the
    module lives, where gradients add up, and whose updates to buffers are kept. `device_ids` are
    numbers of GPUs or any devices, such as "cpu:1". The default is all GPUs; if there are none, the
    module is called as it is.

    Between GPUs, one group of NCCL calls copies the parameters, and one adds up their gradients.
    """

    def __init__(
        self,
        module: M,
        device_ids: Sequence[_types.DeviceLike] | None = None,
        output_device: _types.DeviceLike | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        if device_ids is None:
            device_ids = range(cuda.device_count())
        elif all(isinstance(id, int) for id in device_ids) and not cuda.is_available():
            device_ids = []  # As in PyTorch, a script for GPUs still runs without them.
        self.module = module
        self.dim = dim
        self.device_ids = list(device_ids)
        self._devices = [resolved(device) for device in device_ids]
        if output_device is None and device_ids:
            output_device = self.device_ids[0]
        self.output_device = output_device
        if len(self._devices) == 1:
            module.to(self._devices[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self._devices or self.output_device is None:
            return self.module(*inputs, **kwargs)
        require_on(self.module, self._devices[0])
        devices = self._devices if inputs or kwargs else self._devices[:1]
        parts = scatter((inputs, kwargs), devices, self.dim)
        replicas = replicate(self.module, devices[: len(parts)])
        # One thread serves all: a GPU works on its part while the next one's is being enqueued.
        outputs = []
        for replica, device, (args, keywords) in zip(replicas, devices, parts, strict=False):
            with cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
                outputs.append(replica(*args, **keywords))
        if len(self._devices) == 1:
            return moved(outputs[0], self.output_device)
        return gather(outputs, self.output_device, self.dim)
