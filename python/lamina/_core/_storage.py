"""Storages: the bytes behind a tensor and all its views."""

from __future__ import annotations

import operator
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeGuard, overload

import numpy as np

from lamina import _C
from lamina._C import storage as core
from lamina._core import _types

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = ["TypedStorage", "UntypedStorage", "is_storage"]

# By serial, so that a storage has one object at a time.
_objects: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()


def storage_of(tensor: _C.TensorBase) -> UntypedStorage:
    """The storage that the tensor is on."""
    serial = core.serial(tensor)
    if (storage := _objects.get(serial)) is None:
        storage = _objects[serial] = object.__new__(UntypedStorage)
        storage._anchor = _C.as_strided(_C.TensorBase(tensor), (0,), (1,), 0).data
    return storage


def _new_vector(source: Any, dtype: _types.dtype, device: _types.DeviceLike | None) -> Tensor:
    """From a length, or from numbers."""
    if hasattr(source, "__index__") and np.ndim(source) == 0:
        return _C.empty((operator.index(source),), dtype, _types.resolve_device(device))
    numbers = np.array(list(source))
    if numbers.ndim != 1:
        raise TypeError("a storage is made from a length, or from a flat sequence of numbers")
    return _C.copy_from_array(numbers, dtype, _types.resolve_device(device))


class _Storage:
    """A storage as a vector of `_dtype`."""

    _anchor: Tensor  # On the storage, and without elements, so that any size suits it.
    _dtype: _types.dtype

    def _vector(self, dtype: _types.dtype | None = None) -> Tensor:
        dtype = dtype or self._dtype
        return core.view(self._anchor, dtype, (self.nbytes() // dtype.itemsize,), (1,), 0)

    def _like(self, storage: UntypedStorage) -> Self:
        raise NotImplementedError

    def untyped(self) -> UntypedStorage:
        """The same memory as bytes."""
        return storage_of(self._anchor)

    @property
    def device(self) -> _types.device:
        """Where the memory is."""
        return self._anchor.device

    @property
    def is_cuda(self) -> bool:
        """Whether the memory is on a GPU."""
        return self._anchor.is_cuda

    @property
    def _cdata(self) -> int:
        """PyTorch's name for what tells storages apart."""
        return core.serial(self._anchor)

    def nbytes(self) -> int:
        """The size in bytes."""
        return core.size(self._anchor)

    def element_size(self) -> int:
        """The bytes in one element."""
        return self._dtype.itemsize

    def size(self) -> int:
        """The number of elements."""
        return self.nbytes() // self._dtype.itemsize

    def data_ptr(self) -> int:
        """The address of the first byte."""
        return self._anchor.data_ptr()

    def tolist(self) -> list[Any]:
        """The elements."""
        return list(self._vector().tolist())

    def fill_(self, value: float) -> Self:
        """Sets every element."""
        self._vector().fill_(value)
        return self

    def copy_(self, source: _Storage, non_blocking: bool = False) -> Self:
        """Overwrites the bytes with those of a storage of the same size, on any device."""
        if source.nbytes() != self.nbytes():
            raise RuntimeError(
                f"copy_: the sizes must match, but got {source.nbytes()} bytes for {self.nbytes()}"
            )
        self._vector(_types.uint8).copy_(source._vector(_types.uint8))
        return self

    def clone(self) -> Self:
        """A copy."""
        return self._like(storage_of(self._vector(_types.uint8).clone()))

    def to(self, *, device: _types.DeviceLike, non_blocking: bool = False) -> Self:
        """The storage itself if it is on that device, and else a copy there."""
        return self._like(storage_of(self._vector(_types.uint8).to(device)))

    def cpu(self) -> Self:
        """This storage on "cpu"."""
        return self.to(device="cpu")

    def cuda(self, device: _types.DeviceLike | None = None, non_blocking: bool = False) -> Self:
        """This storage on a GPU."""
        return self._like(storage_of(self._vector(_types.uint8).cuda(device)))

    def resizable(self) -> bool:
        """Whether the memory is lamina's own, and no other library or process shows it."""
        return core.is_resizable(self._anchor)

    def resize_(self, size: int) -> Self:
        """Takes another number of elements, for all its tensors. New elements are not set.

        A tensor that no longer fits raises when it is used, until the storage has grown again.
        """
        core.resize(self._anchor, operator.index(size) * self._dtype.itemsize)
        return self

    def is_shared(self) -> bool:
        """Whether the storage is in shared memory."""
        return core.descriptor(self._anchor) >= 0

    def share_memory_(self) -> Self:
        """Moves to shared memory. Other processes then get the memory itself, and not a copy."""
        core.share(self._anchor)
        _enable_sending()
        return self

    def _new_shared(self, size: int, *, device: _types.DeviceLike | None = None) -> Self:
        """What collate functions that were copied from PyTorch's call."""
        vector = _new_vector(size, self._dtype, device or self.device)
        return self._like(storage_of(vector)).share_memory_()

    def __len__(self) -> int:
        return self.size()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: int) -> Any:
        return self._vector()[operator.index(index)].item()

    def __setitem__(self, index: int | slice, value: float) -> None:
        self._vector()[index if isinstance(index, slice) else operator.index(index)] = value

    def __copy__(self) -> Self:
        return self.clone()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.size()} {self._dtype.name} on {self.device}>"


class UntypedStorage(_Storage):
    """Bytes on a device: as many as `source` says, which are not set, or those that it holds."""

    _dtype: _types.dtype = _types.DTYPES["uint8"]
    _is_mapped_file = False

    def __new__(
        cls, source: int | Sequence[int] = 0, *, device: _types.DeviceLike | None = None
    ) -> Any:
        return storage_of(_new_vector(source, _types.uint8, device))

    def _like(self, storage: UntypedStorage) -> Any:
        return storage

    @staticmethod
    def from_file(
        filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0
    ) -> UntypedStorage:
        """Maps the first bytes of a file.

        With `shared`, writes reach the file, which is made or extended if need be. Without, they
        do not, and a slice is a copy, which stays valid whatever becomes of the file.
        """
        descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o666)
        try:
            present = os.fstat(descriptor).st_size
            if nbytes < 0 or (nbytes > present and not shared):
                raise RuntimeError(f"{filename} has {present} bytes, so it cannot give {nbytes}")
            if nbytes == 0:
                return UntypedStorage(device="cpu")
            if shared:
                if nbytes > present:
                    os.ftruncate(descriptor, nbytes)
                return _map_shared(descriptor, nbytes, _types.CPU)
            storage = storage_of(_C.map_file(descriptor, 0, nbytes, _types.uint8))
        finally:
            os.close(descriptor)
        storage._is_mapped_file = True
        return storage

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> UntypedStorage: ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        part = range(self.nbytes())[index]
        if part.step != 1:
            raise RuntimeError(f"a slice of a storage must have a step of 1, but got {part.step}")
        storage = storage_of(core.part(self._anchor, part.start, len(part)))
        return storage.clone() if self._is_mapped_file else storage

    def __reduce__(self) -> tuple[Any, ...]:
        return storage_of, (self._vector().clone(),)


class TypedStorage(_Storage):
    """A storage with the dtype to read it as: a new one, or the bytes of `wrap_storage`."""

    def __init__(
        self,
        source: int | Sequence[float] = 0,
        *,
        dtype: _types.dtype | None = None,
        device: _types.DeviceLike | None = None,
        wrap_storage: UntypedStorage | None = None,
    ) -> None:
        self._dtype = dtype or _C.get_default_dtype()
        if wrap_storage is None:
            wrap_storage = storage_of(_new_vector(source, self._dtype, device))
        self._anchor = wrap_storage._anchor

    @property
    def dtype(self) -> _types.dtype:
        """The type of the elements."""
        return self._dtype

    def _like(self, storage: UntypedStorage) -> Any:
        return _typed(storage, self._dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _typed, (self.untyped(), self._dtype)


def _typed(storage: UntypedStorage, dtype: _types.dtype) -> TypedStorage:
    return TypedStorage(dtype=dtype, wrap_storage=storage)


def is_storage(obj: object) -> TypeGuard[_Storage]:
    """Whether it is a storage, typed or not."""
    return isinstance(obj, _Storage)


def tensor_on(
    storage: _Storage, dtype: _types.dtype, shape: Sequence[int], strides: Sequence[int], first: int
) -> Tensor:
    """A tensor with any geometry within the storage, which counts in elements of `dtype`."""
    return core.view(storage._anchor, dtype, shape, strides, first)


class SharedElements:
    """Those of a tensor in shared memory, as they are pickled.

    `multiprocessing` sends a descriptor of the memory. Any other pickler gets the recipe of a copy,
    which `by_value` makes. Either way, it is a tensor that is unpickled.
    """

    def __init__(self, tensor: Tensor, by_value: Any) -> None:
        self._tensor, self._by_value = tensor, by_value

    def __reduce__(self) -> Any:
        return self._by_value(self._tensor)

    def _send(self) -> tuple[Any, ...]:
        tensor = _C.TensorBase(self._tensor)
        geometry = tuple(tensor.shape), tensor._strides(), tensor.storage_offset()
        return tensor_on, (storage_of(tensor), tensor.dtype, *geometry)


def _map_shared(descriptor: int, nbytes: int, device: _types.device) -> UntypedStorage:
    _enable_sending()
    return storage_of(core.map_shared(descriptor, nbytes, device))


def _receive(handle: Any, nbytes: int, device: _types.device) -> UntypedStorage:
    descriptor = handle.detach()
    try:
        return _map_shared(descriptor, nbytes, device)
    finally:
        os.close(descriptor)


def _enable_sending() -> None:
    """Left until there is shared memory, since `multiprocessing` takes long to import."""
    from multiprocessing.reduction import DupFd, ForkingPickler

    def send(storage: UntypedStorage) -> Any:
        if not storage.is_shared():
            return storage.__reduce__()
        return _receive, (DupFd(core.descriptor(storage._anchor)), len(storage), storage.device)

    ForkingPickler.register(UntypedStorage, send)
    ForkingPickler.register(SharedElements, SharedElements._send)
