"""Tensors from and to Python data and NumPy, and between dtypes, devices and layouts."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Buffer, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lamina import _C
from lamina._core import _types
from lamina._core._functions.factory import as_dtype, memory_order
from lamina._core._functions.support import as_element, cast, is_inexact, ops
from lamina._core._storage import UntypedStorage
from lamina._core._symbolic import is_symbolic

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = ["as_tensor", "asarray", "clone", "from_numpy", "frombuffer", "tensor"]


def _dtype_of_array(array: NDArray[Any] | np.generic) -> _types.dtype:
    dtype = _types.DTYPES.get(array.dtype.name)
    if dtype is None:
        raise TypeError(
            f"cannot make a tensor of NumPy's {array.dtype}; the dtypes are "
            + ", ".join(_types.DTYPES)
        )
    return dtype


def _survey(data: Any, dtypes: set[_types.dtype]) -> bool:
    """Collects the dtypes in nested data, and tells whether it holds a tensor or a dynamic size."""
    if isinstance(data, _C.TensorBase):
        dtypes.add(data.dtype)
        return True
    if isinstance(data, (np.ndarray, np.generic)):
        dtypes.add(_dtype_of_array(data))
    elif isinstance(data, float):
        dtypes.add(_C.get_default_dtype())
    elif isinstance(data, complex):
        dtypes.add(_C.get_default_dtype().to_complex())
    elif isinstance(data, int):
        dtypes.add(_types.bool_ if isinstance(data, bool) else _types.int64)
    elif isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        one_of_each = dict(zip(map(type, data), data, strict=True))
        items = one_of_each.values() if one_of_each.keys() <= {bool, int, float, complex} else data
        return sum(_survey(item, dtypes) for item in items) > 0
    else:
        raise TypeError(f"cannot make a tensor of {type(data).__name__}")
    return is_symbolic(data)


def _from_python(data: Any, dtype: _types.dtype | None, device: _types.device) -> Tensor:
    found: set[_types.dtype] = set()
    holds_tensors = _survey(data, found)
    if dtype is None:
        dtype = functools.reduce(_C.promote_types, found or {_C.get_default_dtype()})
    elif not dtype.is_complex and any(each.is_complex for each in found):
        raise TypeError(f"complex numbers cannot become {dtype}; take their real parts")
    if is_symbolic(data):
        return ops.full(as_element(data, dtype), (), dtype, device)
    if holds_tensors:
        rows = [tensor(item, dtype=dtype, device=device) for item in data]
        # As in PyTorch, a tensor with one element stands for a number.
        if all(isinstance(item, _C.TensorBase) and item.numel() == 1 for item in data):
            rows = [_C.reshape(row, ()) for row in rows]
        if any(row.shape != rows[0].shape for row in rows):
            raise ValueError(f"rows must have one shape, but got {[list(r.shape) for r in rows]}")
        return ops.cat(*(row[None] for row in rows), 0)
    array = np.array(data)
    if dtype is _types.uint64 and found == {_types.int64}:
        array = np.array(data, np.uint64)  # Left to itself, NumPy may round them to floats.
    elif array.dtype.kind in "uO" and _types.int64 in found:
        if not is_inexact(dtype):
            raise ValueError("an integer does not fit in int64")
        return tensor(array.astype(np.float64), dtype=dtype, device=device)
    if array.size and not is_inexact(dtype):
        as_element(array.min().item(), dtype)
        as_element(array.max().item(), dtype)
    if isinstance(data, (int, float, complex)):
        # As an op, the number is an argument of a graph rather than a part of it.
        return ops.full(data, (), dtype, device)
    return _C.copy_from_array(array, dtype, device)


def tensor(
    data: Any,
    *,
    dtype: _types.dtype | None = None,
    device: _types.DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A new leaf with a copy of `data`: a number, nested sequences, an array or a tensor."""
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(data, _C.TensorBase):
        result = converted(data.detach(), device, dtype, copy=True)
    elif isinstance(data, (np.ndarray, np.generic)):
        array, target = np.asarray(data), _types.resolve_device(device)
        result = _C.copy_from_array(array, dtype or _dtype_of_array(array), target)
    else:
        result = _from_python(data, dtype, _types.resolve_device(device))
    if requires_grad:
        result.requires_grad = True
    return result


def index_tensor(data: Any) -> Tensor:
    """What a sequence or an array spells in `x[data]`: a mask, or else positions in int64."""
    if isinstance(data, (list, tuple)) and any(
        isinstance(each, _C.TensorBase) and each.numel() != 1 for each in data
    ):
        raise TypeError("a list of positions can hold only tensors of one element; stack them")
    index = tensor(data, device="cpu")
    if index.dtype in (_types.bool_, _types.uint8, _types.int64):
        return index
    # Floats are truncated. They are read again, since float32 cannot tell large positions apart.
    return tensor(data, dtype=_types.int64, device="cpu")


def assigned_tensor(data: Any, dtype: _types.dtype, device: _types.device) -> Tensor:
    """What a sequence spells in `x[index] = data`. Tensors in it keep their history."""
    if isinstance(data, _C.TensorBase):
        return converted(data, device, dtype)
    if isinstance(data, (list, tuple)) and _survey(data, set()):
        rows = [assigned_tensor(item, dtype, device) for item in data]
        if all(row.shape == rows[0].shape for row in rows):
            return ops.cat(*(row[None] for row in rows), 0)
    return tensor(data, dtype=dtype, device=device)


def as_tensor(
    data: Any, dtype: _types.dtype | None = None, device: _types.DeviceLike | None = None
) -> Tensor:
    """`data` as a tensor, sharing its memory and history where that is possible."""
    if isinstance(data, np.ndarray) and data.flags.writeable:
        data, device = from_numpy(data), _types.resolve_device(device)
    if isinstance(data, _C.TensorBase):
        return converted(data, device, None if dtype is None else as_dtype(dtype))
    return tensor(data, dtype=dtype, device=device)


def asarray(
    obj: Any, *, dtype: _types.dtype | None = None, device: _types.DeviceLike | None = None
) -> Tensor:
    """The array API's name for `as_tensor`. It also reads the bytes of a storage as `dtype`."""
    if isinstance(obj, UntypedStorage):
        elements = obj._vector(_types.uint8).view(dtype or _C.get_default_dtype())
        return converted(elements, device, None)
    return as_tensor(obj, dtype, device)


def from_numpy(ndarray: NDArray[Any]) -> Tensor:
    """A CPU tensor that shares the array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected an ndarray, but got {type(ndarray).__name__}")
    return _C.share_array(ndarray)


def frombuffer(buffer: Buffer, *, dtype: _types.dtype, count: int = -1, offset: int = 0) -> Tensor:
    """A vector that shares the bytes of a buffer from `offset` on. A read-only one is copied."""
    itemsize = as_dtype(dtype).itemsize
    data = np.frombuffer(buffer, np.uint8, -1 if count < 0 else count * itemsize, offset)
    if len(data) % itemsize:
        raise ValueError(f"frombuffer: {len(data)} bytes are no whole number of {dtype} elements")
    return _C.view_as_dtype(from_numpy(data), as_dtype(dtype))


def readable_array(input: Tensor) -> NDArray[Any]:
    """The values of any tensor on the host, perhaps shared; in float32 if NumPy lacks its dtype."""
    dtype = _types.float32 if input.dtype in _types.NOT_IN_NUMPY else None
    return _C.to_array(converted(input.detach(), _types.CPU, dtype))


def _in_order(input: Tensor, order: Sequence[int] | None, dtype: _types.dtype) -> Tensor:
    result = _C.empty(input.shape, dtype, input.device, order)
    _C.copy_(result, input)
    return result


def clone(input: Tensor, *, memory_format: _types.memory_format | None = None) -> Tensor:
    """A copy that gradients flow through, by default in the same layout."""
    if memory_format is None or memory_format is _types.preserve_format:
        return ops.clone(input)
    return _in_order(input, memory_order(memory_format, input.ndim), input.dtype)


def cast_aloud(input: Tensor, dtype: _types.dtype | None) -> Tensor:
    """`cast`, with a warning if it drops imaginary parts."""
    if input.dtype.is_complex and dtype not in (None, _types.bool_) and not dtype.is_complex:  # type: ignore[union-attr]
        warnings.warn("Casting complex values to real discards the imaginary part", stacklevel=3)
    return cast(input, dtype)


def converted(
    input: Any,
    device: _types.DeviceLike | None,
    dtype: _types.dtype | None,
    copy: bool = False,
    memory_format: _types.memory_format | None = None,
) -> Tensor:
    result: Tensor = input
    if device is not None and (target := _types.resolve_device(device)) != result.device:
        result = ops.transfer(result, target)
    if memory_format is not None and memory_format is not _types.preserve_format:
        order = memory_order(memory_format, result.ndim)
        if not _C.is_dense(result, order):
            return _in_order(result, order, dtype or result.dtype)
    result = cast_aloud(result, dtype)
    return ops.clone(result) if copy and result is input else result


def to(
    self: Tensor,
    *args: Any,
    device: _types.DeviceLike | None = None,
    dtype: _types.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: _types.memory_format | None = None,
) -> Tensor:
    """This tensor with another device, dtype or layout; itself if it has them and `copy` is false.

    By position it takes `(dtype)`, `(device, dtype)` or `(tensor)`, then `non_blocking` and `copy`.
    Copies are ordered on the device's stream, so `non_blocking` never changes a result.
    """
    flags = []
    for argument in args:
        if isinstance(argument, _C.TensorBase):
            device, dtype = argument.device, argument.dtype
        elif isinstance(argument, (_types.dtype, type)):
            dtype = as_dtype(argument)
        elif isinstance(argument, bool):
            flags.append(argument)
        elif argument is not None:
            device = argument
    if len(flags) > 2:
        raise TypeError("to: takes at most two flags, non_blocking and copy")
    dtype = None if dtype is None else as_dtype(dtype)
    return converted(self, device, dtype, flags[1] if len(flags) == 2 else copy, memory_format)


def is_contiguous(
    self: Tensor, memory_format: _types.memory_format = _types.contiguous_format
) -> bool:
    """Whether the elements lie in memory with no gaps, in the order of `memory_format`."""
    needed = {_types.channels_last: 4, _types.channels_last_3d: 5}.get(memory_format, self.ndim)
    return self.ndim == needed and _C.is_dense(self, memory_order(memory_format, needed))


def contiguous(
    self: Tensor, memory_format: _types.memory_format = _types.contiguous_format
) -> Tensor:
    """This tensor if it is contiguous in `memory_format`, and else a copy that is."""
    order = memory_order(memory_format, self.ndim)
    return self if _C.is_dense(self, order) else _in_order(self, order, self.dtype)


def numpy(self: Tensor, *, force: bool = False) -> NDArray[Any]:
    """An array that shares this CPU tensor's memory. `force` detaches and copies as needed."""
    if force:
        self = converted(self.detach(), _types.CPU, None)
    if self.requires_grad and _C.is_grad_enabled():
        raise RuntimeError("cannot call numpy() on a tensor that requires grad; detach() it first")
    if self.device.type != "cpu":
        raise TypeError(f"cannot convert a tensor on {self.device} to NumPy; call cpu() first")
    if self.dtype in _types.NOT_IN_NUMPY:
        raise TypeError(f"NumPy has no {self.dtype.name}; call float() first")
    return _C.to_array(self)
