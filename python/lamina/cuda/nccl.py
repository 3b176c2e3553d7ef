"""Whether NCCL is there. `nn.DataParallel`, `kvstore` and `distributed` call it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lamina import _C

if TYPE_CHECKING:
    from lamina._core._tensor import Tensor

__all__ = ["is_available", "version"]


def is_available(tensors: "Sequence[Tensor]" = ()) -> bool:
    """Whether a usable NCCL is found, and the tensors are contiguous and on distinct GPUs."""
    gpus = {tensor.device for tensor in tensors if tensor.is_cuda and tensor.is_contiguous()}
    return len(gpus) == len(tensors) and bool(_C.cuda.nccl_version())


def version() -> tuple[int, ...]:
    """Such as (2, 29, 3)."""
    if not (text := _C.cuda.nccl_version()):
        raise RuntimeError("NCCL is not available; `lamina doctor` says why")
    return tuple(map(int, text.split(".")))
