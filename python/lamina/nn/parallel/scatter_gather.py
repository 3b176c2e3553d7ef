"""Splitting a batch between devices and joining it again. Both are differentiable."""

from collections.abc import Sequence
from typing import Any

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.utils._pytree import rebuilt

__all__ = ["gather", "scatter"]


def scatter(inputs: Any, target_gpus: Sequence[_types.DeviceLike], dim: int = 0) -> list[Any]:
    """Cuts each tensor in nested tuples, lists and dicts along `dim`, into a part for each device.

    All parts get each 0-d tensor and other object. A small batch gives fewer parts than devices.
    """
    if isinstance(inputs, Tensor) and inputs.ndim == 0:
        return [inputs.to(device) for device in target_gpus]
    if isinstance(inputs, Tensor):
        chunks = inputs.chunk(len(target_gpus), dim)
        return [chunk.to(device) for chunk, device in zip(chunks, target_gpus, strict=False)]
    if not isinstance(inputs, tuple | list | dict) or not inputs:
        return [inputs] * len(target_gpus)
    items = inputs.values() if isinstance(inputs, dict) else inputs
    columns = [scatter(item, target_gpus, dim) for item in items]
    return [rebuilt(inputs, part) for part in zip(*columns, strict=False)]


def gather(outputs: Sequence[Any], target_device: _types.DeviceLike, dim: int = 0) -> Any:
    """Concatenates the tensors of equally nested outputs on one device. Scalars give a vector."""
    first = outputs[0]
    if isinstance(first, Tensor):
        return _core.cat([_core.atleast_1d(part.to(target_device)) for part in outputs], dim)
    if first is None:
        return None
    if not isinstance(first, tuple | list | dict):
        raise TypeError(
            "gather takes tensors and None in tuples, lists and dicts, but got "
            f"{type(first).__name__}"
        )
    if any(len(output) != len(first) for output in outputs):
        raise ValueError(f"outputs must be equally long, but got {list(map(len, outputs))} entries")
    keys = first if isinstance(first, dict) else range(len(first))
    return rebuilt(
        first, [gather([output[key] for output in outputs], target_device, dim) for key in keys]
    )
