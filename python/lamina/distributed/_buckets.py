"""Many tensors laid out in a few flat ones, so that they travel in few collectives."""

import functools
import math
from collections.abc import Iterable, Sequence

from lamina import _C
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.distributed._groups import ProcessGroup
from lamina.distributed._work import Work, start

_BROADCAST_BYTES = 64 << 20


def _dense_strides(tensor: Tensor) -> tuple[int, ...]:
    """Those of a tensor without gaps whose dimensions lie in memory in the same order."""
    if _C.is_dense(tensor):
        return tensor.stride()
    strides, count = [0] * tensor.ndim, 1
    for dim in reversed(_C.memory_order(tensor)):
        strides[dim] = count
        count *= tensor.shape[dim]
    return tuple(strides)


def memory_order(tensor: Tensor) -> list[int]:
    """What the place of a tensor's elements in a bucket depends on, beside its shape."""
    return [dim for dim in _C.memory_order(tensor) if tensor.shape[dim] != 1]


class Bucket:
    """The places, in one flat tensor, of tensors that have one dtype and device."""

    def __init__(self, dtype: _types.dtype, device: _types.device) -> None:
        self.dtype = dtype
        self.device = device
        self.count = 0
        self.tensors: list[Tensor] = []
        self._places: list[tuple[Sequence[int], Sequence[int], int]] = []

    def add(self, tensor: Tensor) -> None:
        """Gives `tensor` the next place."""
        self.tensors.append(tensor)
        self._places.append((tensor.shape, _dense_strides(tensor), self.count))
        self.count += tensor.numel()

    def empty(self) -> Tensor:
        """A flat tensor that has not been filled."""
        return _C.empty((self.count,), self.dtype, self.device)

    def views(self, flat: Tensor) -> list[Tensor]:
        """Each place, as a view."""
        return [_C.as_strided(flat, *place) for place in self._places]

    def pack(self, contents: Iterable[Tensor | None]) -> Tensor:
        """A flat tensor with something for each place. None gives zeros."""
        flat = self.empty()
        for view, content in zip(self.views(flat), contents, strict=True):
            _C.copy_(view, 0 if content is None else content.detach())
        return flat


def make_buckets(
    tensors: Iterable[Tensor], most_bytes: float, first_most_bytes: float = math.inf
) -> list[Bucket]:
    """Keeps the order of `tensors`. Buckets come in the order of their last tensors."""
    full: list[Bucket] = []
    filling: dict[tuple[_types.dtype, _types.device], Bucket] = {}
    for tensor in tensors:
        kind = (tensor.dtype, tensor.device)
        bucket = filling.pop(kind, None) or Bucket(*kind)
        bucket.add(tensor)
        limit = most_bytes if full else min(most_bytes, first_most_bytes)
        if bucket.count * tensor.dtype.itemsize >= limit:
            full.append(bucket)
        else:
            filling[kind] = bucket
    return full + list(filling.values())


def _unpack(bucket: Bucket, flat: Tensor) -> None:
    for tensor, view in zip(bucket.tensors, bucket.views(flat), strict=True):
        _C.copy_(tensor, view)


def broadcast_all(
    tensors: Iterable[Tensor], root: int, group: ProcessGroup, label: str
) -> list[Work]:
    """Starts giving all ranks the values that `tensors`, which have no history, have on `root`."""
    works = []
    for bucket in make_buckets(tensors, _BROADCAST_BYTES):
        if group.rank() == root:
            flat, deliver = bucket.pack(bucket.tensors), None
        else:
            flat, deliver = bucket.empty(), functools.partial(_unpack, bucket)
        works.append(
            start("broadcast_from", flat, group, label, root, deliver=deliver, in_place=True)
        )
    return works
