"""The `Tensor` class: its own state, and how it meets Python and NumPy."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lamina import _C
from lamina._core import _backward, _copying, _dlpack, _legacy, _overrides, _printing, _types
from lamina._core._functions import complex_numbers, conversion, indexing, views
from lamina._core._functions.rearranging import cat
from lamina._core._functions.support import (
    Dims,
    Operand,
    as_element,
    integers,
    is_inexact,
    known_sizes,
    ops,
)
from lamina._core._hooks import RemovableHandle
from lamina._core._methods import Methods
from lamina._core._operators import Operators
from lamina._core._storage import TypedStorage


class _Stream(Protocol):
    def _record_use(self, tensor: _C.TensorBase) -> None: ...


def _entry(values: tuple[int, ...], dim: int) -> int:
    try:
        return tuple.__getitem__(values, operator.index(dim))
    except IndexError:
        raise IndexError(f"a {len(values)}-d tensor has no dimension {dim}") from None


def _caster(dtype: _types.dtype) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor, memory_format: _types.memory_format | None = None) -> Tensor:
        if memory_format is None:
            return conversion.cast_aloud(self, dtype)
        return self.to(dtype, memory_format=memory_format)

    method.__doc__ = f"This tensor as {dtype}."
    return method


class Tensor(Methods):
    """An array of numbers on a device, with the history that gradients need.

    Make one with `lamina.tensor`, `lamina.zeros` and the like. The constructor is the legacy one:
    `Tensor(2, 3)` is an empty tensor and `Tensor([2, 3])` a vector, both of the default dtype.
    """

    def __new__(cls, *args: Any, device: _types.DeviceLike | None = None) -> Self:
        if len(args) == 1 and isinstance(args[0], _C.TensorBase):
            source = args[0] if device is None else conversion.converted(args[0], device, None)
            return _C.as_subclass(source, cls)
        if device is None and _types.resolve_device(None) == _types.META:
            device = _types.CPU  # Models keep constants in these, since PyTorch leaves them real.
        return _C.TensorBase.__new__(cls, _legacy.construct(args, _C.get_default_dtype(), device))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @staticmethod
    def _make_subclass[T: Tensor](cls: type[T], data: Tensor, require_grad: bool = False) -> T:
        return _C.TensorBase.__new__(cls, data, require_grad)

    def _typed_storage(self) -> TypedStorage:
        return self.storage()

    def as_subclass[T: Tensor](self, cls: type[T]) -> T:
        """An instance of a subclass that shares this tensor's memory and history."""
        return _C.as_subclass(self, cls)

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Sequence[builtins.type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        """Gets each call of a public function with an instance of a subclass among its arguments.

        This one calls `func` as for plain tensors, and gives the results the subclass.
        """
        if not all(issubclass(cls, each) for each in types):
            return NotImplemented
        result = _overrides.exempt(func, types, args, kwargs)
        return result if func in _overrides.UNCONVERTED else _overrides.converted(result, cls)

    # What it is.

    @overload
    def size(self, dim: None = None) -> _types.Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> _types.Size | int:
        """The shape, or the size of one dimension."""
        if dim is None:
            return self.shape
        size = _entry(known_sizes(self), dim)
        return size if size >= 0 else self.shape[dim]

    @overload
    def stride(self, dim: None = None) -> tuple[int, ...]: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> tuple[int, ...] | int:
        """How many elements apart in memory neighbours lie, in each dimension or in one."""
        return self._strides() if dim is None else _entry(self._strides(), dim)

    def dim(self) -> int:
        """The number of dimensions."""
        return self.ndim

    ndimension = dim

    def nelement(self) -> int:
        """The number of elements."""
        return self.numel()

    def is_signed(self) -> bool:
        """Whether the dtype holds negative numbers."""
        return self.dtype.is_signed

    def element_size(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    itemsize = property(element_size)

    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
        return self.numel() * self.dtype.itemsize

    @property
    def is_cpu(self) -> bool:
        """Whether the tensor is on a CPU device."""
        return self.device.type == "cpu"

    @property
    def is_cuda(self) -> bool:
        """Whether the tensor is on a GPU."""
        return self.device.type == "cuda"

    @property
    def is_meta(self) -> bool:
        """Whether the tensor is on "meta", and so has no values."""
        return self.device.type == "meta"

    def get_device(self) -> int:
        """The index of the tensor's GPU, or -1."""
        return (self.device.index or 0) if self.is_cuda else -1

    # Every tensor is dense.
    layout = _types.strided
    is_sparse = is_quantized = is_nested = is_mps = False

    # Views.

    @property
    def T(self) -> Tensor:
        """The dimensions in reverse order."""
        return _C.permute(self, tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        """The transpose of each matrix in the last two dimensions."""
        if self.ndim == 1:
            raise RuntimeError("mT needs matrices, but got a vector")
        return views.transpose(self, -1, -2) if self.ndim else self

    @property
    def H(self) -> Tensor:
        """The conjugate transpose of a matrix."""
        if self.ndim not in (0, 2):
            raise RuntimeError(f"H needs a matrix, but got {self.ndim} dimensions; use mH")
        return self.mH

    @property
    def mH(self) -> Tensor:
        """The conjugate of `mT`."""
        return self.mT.conj()

    @property
    def real(self) -> Tensor:
        """A view of the real parts; a real tensor is its own."""
        return complex_numbers.real(self)

    @real.setter
    def real(self, value: Operand) -> None:
        _C.copy_(self.real, value)

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts."""
        return complex_numbers.imag(self)

    @imag.setter
    def imag(self, value: Operand) -> None:
        _C.copy_(self.imag, value)

    def view_as(self, other: Tensor) -> Tensor:
        """`view` in the shape of another tensor."""
        return _C.view(self, other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape` to the shape of another tensor."""
        return _C.reshape(self, other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        """`expand` to the shape of another tensor."""
        return _C.expand(self, other.shape)

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return indexing.where(condition, self, other)

    # Writes.

    def copy_(self, src: Operand, non_blocking: bool = False) -> Self:
        """Overwrites the elements with those of `src`, which is broadcast, cast and moved."""
        _C.copy_(self, src)
        return self

    def fill_(self, value: Operand) -> Self:
        """Sets every element to a number or a 0-d tensor."""
        _C.copy_(self, as_element(value, self.dtype))
        return self

    def zero_(self) -> Self:
        """Sets every element to zero."""
        _C.copy_(self, 0)
        return self

    def fill_diagonal_(self, fill_value: float) -> Self:
        """Sets the elements whose positions are all equal."""
        if self.ndim < 2 or (self.ndim > 2 and any(n != self.shape[0] for n in self.shape)):
            raise RuntimeError(f"fill_diagonal_: shape {list(self.shape)} has no main diagonal")
        self.as_strided((min(self.shape),), (sum(self._strides()),)).fill_(fill_value)
        return self

    def resize_(self, *sizes: Dims) -> Self:
        """Takes another shape. Elements stay in row-major order; new ones are not set."""
        shape = _types.Size(integers(sizes))
        if shape == self.shape:
            return self
        if self.requires_grad:
            raise RuntimeError("resize_: cannot resize a tensor that requires grad")
        elements = self.detach().flatten()
        if shape.numel() > len(elements):
            if self.is_shared():
                raise RuntimeError("resize_: a tensor in shared memory cannot grow")
            elements = cat([elements, self.new_empty(shape.numel() - len(elements))])
        self.data = elements[: shape.numel()].view(shape)
        return self

    def resize_as_(self, other: Tensor) -> Self:
        """`resize_` to the shape of another tensor."""
        return self.resize_(other.shape)

    # Gradients.

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Sets whether autograd records what is computed from this leaf."""
        self.requires_grad = requires_grad
        return self

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Adds this tensor's gradient to `.grad` of the leaves it came from, or of `inputs`."""
        _backward.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Calls `hook` with each gradient of this tensor. It may return a replacement."""
        return RemovableHandle(_C.add_hook(self, hook))

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Calls `hook` with this leaf, each time that a backward pass has updated its `grad`."""
        if not self.requires_grad:
            raise RuntimeError("cannot register a hook on a tensor that doesn't require gradient")
        return RemovableHandle(_C.add_accumulation_hook(self, hook))

    # Python's protocols.

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of a 0-d tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if self.ndim == 0:
            raise TypeError("iteration over a 0-d tensor")
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self) -> Tensor:
        return self.flip(0)

    def __contains__(self, element: Operand) -> bool:
        return bool(ops.eq(self, element).any())

    def __pos__(self) -> Self:
        return self

    def _only_element(self, error: type[Exception]) -> Any:
        if self.numel() != 1:
            raise error(f"only a tensor with one element is a number, but got {list(self.shape)}")
        return self.item()

    def __bool__(self) -> bool:
        if self.numel() != 1:
            raise RuntimeError(
                f"the truth value of a tensor of shape {list(self.shape)} is ambiguous; "
                "use any() or all()"
            )
        return bool(self.item())

    def _only_real_element(self) -> Any:
        element = self._only_element(ValueError)
        if self.dtype.is_complex and element.imag != 0:
            raise RuntimeError(f"value {element} cannot be converted to a real number")
        return element.real

    def __int__(self) -> int:
        return int(self._only_real_element())

    def __float__(self) -> float:
        return float(self._only_real_element())

    def __complex__(self) -> complex:
        return complex(self._only_element(ValueError))

    def __index__(self) -> int:
        if is_inexact(self.dtype):
            raise TypeError(f"only a tensor of integers is an index, but got {self.dtype}")
        return int(self._only_element(TypeError))

    def __format__(self, spec: str) -> str:
        is_number = self.ndim == 0 and not self.is_meta
        return format(self.item(), spec) if is_number else object.__format__(self, spec)

    def __repr__(self) -> str:
        text = _printing.describe(self)
        if not _C.overrides.overriding((self,)):
            return text
        name = type(self).__name__
        old, new = ("\n" + " " * len(prefix) for prefix in ("tensor", name))
        return name + text.removeprefix("tensor").replace(old, new)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _copying.reduce(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return _copying.deepcopy(self, memo)

    def __copy__(self) -> Self:
        return _copying.adopt(type(self), self, self.requires_grad, vars(self))

    # NumPy and DLPack.

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __array_wrap__(
        self, array: NDArray[Any], context: object = None, return_scalar: bool = False
    ) -> Tensor:
        return conversion.from_numpy(np.asarray(array))

    __dlpack__ = _dlpack._export
    __dlpack_device__ = _dlpack._describe_device

    # Devices and dtypes.

    def cpu(self, memory_format: _types.memory_format | None = None) -> Tensor:
        """This tensor on "cpu"."""
        return conversion.converted(self, _types.CPU, None, False, memory_format)

    def cuda(
        self,
        device: _types.DeviceLike | None = None,
        non_blocking: bool = False,
        memory_format: _types.memory_format | None = None,
    ) -> Tensor:
        """This tensor on a GPU: the given one, its own or else the current one."""
        if device is None:
            device = self.device if self.is_cuda else "cuda"
        if _types.device(device).type != "cuda":
            raise RuntimeError(f"cuda: expected a GPU, but got {device}")
        return conversion.converted(self, device, None, False, memory_format)

    def pin_memory(self) -> Self:
        """The tensor itself, since copies to a GPU always go through pinned staging memory."""
        if not self.is_cpu:
            raise RuntimeError(f"pin_memory: expected a CPU tensor, but got one on {self.device}")
        return self

    def record_stream(self, stream: _Stream) -> None:
        """Keeps the memory from being reused until a stream that uses it has caught up."""
        if not hasattr(stream, "_record_use"):
            raise TypeError(f"expected a cuda.Stream, but got {type(stream).__name__}")
        stream._record_use(self)

    def type_as(self, other: Tensor) -> Tensor:
        """This tensor with the dtype and device of another."""
        return conversion.converted(self, other.device, other.dtype)

    def new(self, *args: Any, device: _types.DeviceLike | None = None) -> Tensor:
        """The legacy constructor, with this tensor's dtype and device."""
        return _legacy.construct(args, self.dtype, self.device if device is None else device)

    def new_tensor(
        self,
        data: Any,
        *,
        dtype: _types.dtype | None = None,
        device: _types.DeviceLike | None = None,
        requires_grad: bool = False,
    ) -> Tensor:
        """`lamina.tensor`, with this tensor's dtype and device by default."""
        device = self.device if device is None else device
        return conversion.tensor(
            data, dtype=dtype or self.dtype, device=device, requires_grad=requires_grad
        )

    # These come last, since they hide built-in names from the annotations of the class.
    type = _legacy.convert
    bool = _caster(_types.bool_)
    byte = _caster(_types.uint8)
    char = _caster(_types.int8)
    short = _caster(_types.int16)
    int = _caster(_types.int32)
    long = _caster(_types.int64)
    half = _caster(_types.float16)
    bfloat16 = _caster(_types.bfloat16)
    float = _caster(_types.float32)
    double = _caster(_types.float64)
    cfloat = _caster(_types.complex64)
    cdouble = _caster(_types.complex128)


Tensor.__module__ = "lamina"
_overrides.allow_on(Tensor, Operators)
_C.register_types(Tensor, _types.Size, list(_types.DTYPES.values()), _types.device)
