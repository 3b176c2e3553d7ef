"""Pickling and deep copies. Views that are copied together still share their memory."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lamina import _C
from lamina._core import _types
from lamina._core._functions.conversion import readable_array
from lamina._core._storage import SharedElements, storage_of

if TYPE_CHECKING:
    from lamina._C import Tensor


def _place_in_base(tensor: Tensor) -> tuple[Any, ...] | None:
    """The arguments of `view_of` for a view whose base is copied with the same strides."""
    base = tensor._base
    if base is None or _C.storage.serial(base) != _C.storage.serial(tensor):
        return None
    if (
        base.dtype is not tensor.dtype
        or not base.is_leaf
        or not _C.is_dense(base, _C.memory_order(base))
    ):
        return None
    shape, strides = tuple(tensor.shape), tensor._strides()
    first = tensor.storage_offset() - base.storage_offset()
    last = first + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    is_within = tensor.numel() > 0 and first >= 0 and last < base.numel()
    return (base, shape, strides, first) if is_within else None


def view_of(base: Tensor, shape: Sequence[int], strides: Sequence[int], first: int) -> Tensor:
    """A view whose first element is `first` places after that of the base."""
    return _C.as_strided(base.detach(), shape, strides, base.storage_offset() + first)


def from_array(
    array: NDArray[Any], order: Sequence[int], dtype: _types.dtype, device: _types.device
) -> Tensor:
    """A tensor from its elements in the order of memory."""
    return _C.permute(_C.copy_from_array(array, dtype, device), np.argsort(order).tolist())


def on_meta(shape: Sequence[int], strides: Sequence[int], dtype: _types.dtype) -> Tensor:
    """A meta tensor with a storage of its own."""
    last = sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    return _C.as_strided(_C.empty((last + 1,), dtype, _types.META), shape, strides, 0).detach()


def adopt[T: Tensor](cls: type[T], data: Tensor, requires_grad: bool, state: dict[str, Any]) -> T:
    """A leaf of class `cls` with the memory of `data`."""
    result = _C.TensorBase.__new__(cls, data, requires_grad)
    vars(result).update(state)
    return result


def rebuild[T: Tensor](cls: type[T], make: Any, arguments: Sequence[Any], requires_grad: bool) -> T:
    """What unpickling calls; `make` is `view_of`, `from_array`, `same` or `on_meta`."""
    return adopt(cls, make(*arguments), requires_grad, {})


def same(tensor: Tensor) -> Tensor:
    """For elements that are a tensor by the time they are unpickled."""
    return tensor


def reduce(tensor: Tensor) -> tuple[Any, ...]:
    """The recipe that pickle stores. It leaves out the history and the gradient."""
    if _C.storage.descriptor(tensor) >= 0:
        elements: tuple[Any, ...] = same, (SharedElements(tensor, _by_value),)
    else:
        elements = _by_value(tensor)
    return rebuild, (type(tensor), *elements, tensor.requires_grad), vars(tensor) or None


def _by_value(tensor: Tensor) -> tuple[Any, tuple[Any, ...]]:
    make: Any = view_of
    if (arguments := _place_in_base(tensor)) is None and tensor.device == _types.META:
        make, arguments = on_meta, (tuple(tensor.shape), tensor._strides(), tensor.dtype)
    elif arguments is None:
        make, order = from_array, _C.memory_order(tensor)
        array = readable_array(tensor).transpose(order).copy()
        arguments = array, order, tensor.dtype, tensor.device
    return make, arguments


def _on_copied_storage(tensor: Tensor, memo: dict[Any, Any]) -> Tensor:
    """The storage is copied whole, and once for all its tensors."""
    key = "storage", _C.storage.serial(tensor)
    if key not in memo:
        if _fills_storage(tensor):
            whole = memo[key] = tensor.detach().clone()
            return whole
        memo[key] = storage_of(tensor).clone()._anchor
    geometry = tuple(tensor.shape), tensor._strides(), tensor.storage_offset()
    return _C.storage.view(memo[key], tensor.dtype, *geometry)


def _fills_storage(tensor: Tensor) -> bool:
    return tensor.nbytes == _C.storage.size(tensor) and _C.is_dense(tensor, _C.memory_order(tensor))


def deepcopy[T: Tensor](tensor: T, memo: dict[int, Any]) -> T:
    """A copy of a leaf, with its gradient and attributes."""
    if not tensor.is_leaf:
        raise RuntimeError("only a leaf can be deep-copied; detach() the tensor first")
    data = _on_copied_storage(tensor, memo)
    result = memo[id(tensor)] = adopt(type(tensor), data, tensor.requires_grad, {})
    result.grad = None if tensor.grad is None else tensor.grad.detach().clone()
    vars(result).update(copy.deepcopy(vars(tensor), memo))
    return result
