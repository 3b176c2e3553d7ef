"""The old spellings that name a dtype and a kind of device at once, such as `FloatTensor`."""

from __future__ import annotations

import functools
import numbers
from typing import TYPE_CHECKING, Any, overload

from lamina import _C
from lamina._core import _types
from lamina._core._functions import conversion
from lamina._core._functions.memory import set_
from lamina._core._marks import unwatched
from lamina._core._storage import TypedStorage, UntypedStorage

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor",
]  # fmt: skip

_NAMES = {
    _types.bool_: "BoolTensor",
    _types.uint8: "ByteTensor",
    _types.int8: "CharTensor",
    _types.int16: "ShortTensor",
    _types.int32: "IntTensor",
    _types.int64: "LongTensor",
    _types.float16: "HalfTensor",
    _types.bfloat16: "BFloat16Tensor",
    _types.float32: "FloatTensor",
    _types.float64: "DoubleTensor",
    _types.complex64: "ComplexFloatTensor",
    _types.complex128: "ComplexDoubleTensor",
    **{
        each: f"UInt{8 * each.itemsize}Tensor"
        for each in (_types.uint16, _types.uint32, _types.uint64)
    },
    **{each: f"F{each.name[1:]}Tensor" for each in _types.NARROW_FLOATS if each.itemsize == 1},
}


def construct(
    args: tuple[Any, ...], dtype: _types.dtype, device: _types.DeviceLike | None
) -> Tensor:
    """An empty tensor from sizes, a view of a storage, or else a copy of one argument's data."""
    if len(args) == 1 and isinstance(args[0], TypedStorage | UntypedStorage):
        return set_(_C.empty((0,), dtype, _types.resolve_device(device)), args[0])
    if len(args) == 1 and isinstance(args[0], _types.Size):
        return _C.empty(args[0], dtype, _types.resolve_device(device))
    if len(args) == 1 and isinstance(args[0], _C.TensorBase):
        return conversion.converted(args[0], device, dtype)
    if len(args) != 1 or isinstance(args[0], numbers.Number):
        return _C.empty(args or (0,), dtype, _types.resolve_device(device))
    return conversion.tensor(args[0], dtype=dtype, device=device)


class TensorType(type):
    """Makes tensors of one dtype on one kind of device, which count as its instances."""

    dtype: _types.dtype
    is_cuda: bool

    def __call__(cls, *args: Any, device: _types.DeviceLike | None = None) -> Tensor:
        own = "cuda" if cls.is_cuda else "cpu"
        if device is not None and _types.device(device).type != own:
            raise RuntimeError(f"{cls.__name__} makes {own} tensors, but got device {device}")
        return construct(args, cls.dtype, own if device is None else device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _C.TensorBase) and cls is _type_of(instance)


@unwatched
def tensor_type(dtype: _types.dtype, is_cuda: bool, /) -> TensorType:
    """Such as `lamina.FloatTensor` or `lamina.cuda.FloatTensor`."""
    return _make_type(dtype, is_cuda)


@functools.cache
def _make_type(dtype: _types.dtype, is_cuda: bool, /) -> TensorType:
    module = "lamina.cuda" if is_cuda else "lamina"
    return TensorType(_NAMES[dtype], (), {"dtype": dtype, "is_cuda": is_cuda, "__module__": module})


def _type_of(tensor: _C.TensorBase) -> TensorType:
    return tensor_type(tensor.dtype, tensor.device.type == "cuda")


def _parse(name: str) -> TensorType:
    module, _, last = name.rpartition(".")
    for dtype, known in _NAMES.items():
        if known == last and module.removesuffix(".cuda") in ("torch", "lamina"):
            return tensor_type(dtype, module.endswith(".cuda"))
    raise ValueError(f"there is no tensor type {name!r}")


@overload
def convert(self: Tensor, dtype: None = None, non_blocking: bool = False) -> str: ...
@overload
def convert(
    self: Tensor, dtype: _types.dtype | type | str, non_blocking: bool = False
) -> Tensor: ...
def convert(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Tensor | str:
    """This tensor as a dtype or tensor type; with neither, the name of its own type.

    Names are spelled "torch.FloatTensor", since existing code compares them with such strings.
    """
    if dtype is None:
        return f"torch.{'cuda.' * self.is_cuda}{_NAMES[self.dtype]}"
    target = _parse(dtype) if isinstance(dtype, str) else dtype
    if isinstance(target, type) and issubclass(target, _C.TensorBase):
        target = tensor_type(_C.get_default_dtype(), False)
    if not isinstance(target, TensorType):
        return self.to(dtype=target)
    if target.is_cuda == self.is_cuda:
        return self.to(target.dtype)
    return self.to("cuda" if target.is_cuda else "cpu", target.dtype)


BoolTensor = tensor_type(_types.bool_, False)
ByteTensor = tensor_type(_types.uint8, False)
CharTensor = tensor_type(_types.int8, False)
ShortTensor = tensor_type(_types.int16, False)
IntTensor = tensor_type(_types.int32, False)
LongTensor = tensor_type(_types.int64, False)
HalfTensor = tensor_type(_types.float16, False)
BFloat16Tensor = tensor_type(_types.bfloat16, False)
FloatTensor = tensor_type(_types.float32, False)
DoubleTensor = tensor_type(_types.float64, False)
