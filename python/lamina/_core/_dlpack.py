"""Sharing memory with other array libraries through DLPack, on the CPU and on GPUs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lamina import _C
from lamina._core import _types

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = ["from_dlpack", "to_dlpack"]

_VERSION = (1, 3)
# DLPack's numbers for kinds of device, and for a consumer that needs no synchronization.
_CPU, _CUDA = 1, 2
_NO_STREAM = -1


def _describe_device(tensor: Tensor) -> tuple[int, int]:
    """`Tensor.__dlpack_device__`. To other libraries, every "cpu:N" is the one CPU."""
    return (_CUDA, tensor.get_device()) if tensor.is_cuda else (_CPU, 0)


def _export(
    tensor: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """`Tensor.__dlpack__`."""
    if tensor.requires_grad:
        raise BufferError("can't export a tensor that requires grad; use tensor.detach()")
    if stream is not None and not isinstance(stream, int):
        raise TypeError(f"stream must be an integer or None, but got {type(stream).__name__}")
    if dl_device is not None and tuple(dl_device) != _describe_device(tensor):
        kind, index = dl_device
        if copy is False or kind not in (_CPU, _CUDA):
            raise BufferError(f"can't share a tensor on {tensor.device} with device {dl_device}")
        tensor, copy = tensor.cuda(index) if kind == _CUDA else tensor.cpu(), True
    elif copy:
        tensor = tensor.clone()
    if not tensor.is_cuda and stream not in (None, _NO_STREAM):
        raise BufferError(f"a CPU tensor has no streams, but got stream={stream}")
    capsule = _C.to_dlpack(tensor, max_version is not None and max_version[0] >= 1, bool(copy))
    if tensor.is_cuda:
        producer = _C.cuda.current_stream(tensor.get_device())
        if stream not in (_NO_STREAM, producer.handle()):
            producer.synchronize()
    return capsule


def to_dlpack(tensor: Tensor) -> object:
    """A capsule that shares the tensor's memory, for one consumer. Its values are complete."""
    if not isinstance(tensor, _C.TensorBase):
        raise TypeError(f"to_dlpack takes a tensor, but got {type(tensor).__name__}")
    return _export(tensor.detach())


def _request_capsule(producer: Any) -> object:
    kind, index = producer.__dlpack_device__()
    options = {"stream": _C.cuda.current_stream(index).handle()} if kind == _CUDA else {}
    try:
        return producer.__dlpack__(max_version=_VERSION, **options)
    except TypeError:  # It is older than DLPack's versions.
        return producer.__dlpack__(**options)


def from_dlpack(
    ext_tensor: Any, *, device: _types.DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor that shares the memory of a capsule, or of any array with `__dlpack__`.

    It is a copy if `copy` is true, if the memory is read-only, or if `device` is another one. With
    `copy=False`, those last two raise.
    """
    if isinstance(ext_tensor, _C.TensorBase):
        tensor, is_read_only = ext_tensor.detach(), False
    else:
        is_array = hasattr(ext_tensor, "__dlpack__")
        tensor, is_read_only = _C.from_dlpack(
            _request_capsule(ext_tensor) if is_array else ext_tensor
        )
    if is_read_only and copy is False:
        raise BufferError("a tensor can always be written to, so read-only memory needs a copy")
    result = tensor.to(device=device, copy=bool(copy) or is_read_only)
    if copy is False and result.device != tensor.device:
        raise ValueError(f"moving from {tensor.device} to {device} needs a copy, but copy=False")
    return result
