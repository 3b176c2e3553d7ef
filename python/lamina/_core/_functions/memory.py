"""The methods of `Tensor` that concern its storage."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lamina import _C
from lamina._core._storage import TypedStorage, UntypedStorage, is_storage, storage_of, tensor_on

if TYPE_CHECKING:
    from lamina._C import Tensor


def untyped_storage(self: Tensor) -> UntypedStorage:
    """The bytes behind this tensor and all its views."""
    return storage_of(self)


def storage(self: Tensor) -> TypedStorage:
    """The storage, with this tensor's dtype."""
    return TypedStorage(dtype=self.dtype, wrap_storage=storage_of(self))


def is_shared(self: Tensor) -> bool:
    """Whether the storage is in shared memory."""
    return _C.storage.descriptor(self) >= 0


def share_memory_[T: Tensor](self: T) -> T:
    """Moves the storage to shared memory, so that other processes can write to this tensor."""
    storage_of(self).share_memory_()
    return self


def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether the two have the same storage, offset, sizes and strides."""
    first, second = (
        (_C.storage.serial(each), each.storage_offset(), each.shape, each._strides())
        for each in (self, tensor)
    )
    return first == second


def set_[T: Tensor](
    self: T,
    source: Tensor | TypedStorage | UntypedStorage | None = None,
    storage_offset: int = 0,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> T:
    """Makes this tensor a view of a storage or of another tensor's; without one, it is emptied.

    `size` is by default that of the whole source, and `stride` that of a contiguous tensor. A
    storage that is too small grows.
    """
    if not (source is None or is_storage(source) or isinstance(source, _C.TensorBase)):
        raise TypeError(f"set_: expected a tensor or a storage, but got {type(source).__name__}")
    if size is None and (storage_offset != 0 or stride is not None):
        raise TypeError("set_: an offset or strides need a size too")
    if self.requires_grad and _C.is_grad_enabled():
        raise RuntimeError("set_: a tensor that requires grad can be set only under no_grad")
    if source is None:
        source = _C.empty((0,), self.dtype, self.device)
    dtype = getattr(source, "dtype", self.dtype)
    if (dtype, source.device) != (self.dtype, self.device):
        raise RuntimeError(
            f"set_: expected {self.dtype} on {self.device}, but got {dtype} on {source.device}"
        )
    if not isinstance(source, _C.TensorBase):
        self.data = _on(source.untyped(), self, storage_offset, size, stride)
    elif size is None:
        self.data = source
    else:
        first = source.storage_offset() + storage_offset
        self.data = _on(storage_of(source), self, first, size, stride)
    return self


def _on(
    storage: UntypedStorage,
    like: Tensor,
    first: int,
    size: Sequence[int] | None,
    stride: Sequence[int] | None,
) -> Tensor:
    itemsize = like.dtype.itemsize
    if size is None:
        size = (storage.nbytes() // itemsize,)
    if stride is None:
        stride = [math.prod(max(n, 1) for n in size[dim + 1 :]) for dim in range(len(size))]
    # `tensor_on` refuses any other geometry.
    if len(stride) == len(size) and min(size, default=1) > 0 and min([first, *stride]) >= 0:
        last = first + sum((n - 1) * step for n, step in zip(size, stride, strict=True))
        storage.resize_(max(storage.nbytes(), (last + 1) * itemsize))
    return tensor_on(storage, like.dtype, size, stride, first)
