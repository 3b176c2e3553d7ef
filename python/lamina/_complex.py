"""Complex tensors, as far as rotary embeddings and Fourier transforms need them.

The core has no complex dtype. A `ComplexTensor` wraps a real tensor whose last dimension holds the
two parts, so it compiles and differentiates as that does. It is not a `Tensor`, so that an op that
would mistake it for one raises instead.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lamina import _C
from lamina._core import _printing, _types
from lamina._core._functions import rearranging, views
from lamina._core._functions.support import Dims, floating, integers, ops, widened, wrap_dims
from lamina._core._tensor import Tensor

__all__ = ["angle", "complex", "conj", "imag", "polar", "real", "view_as_complex", "view_as_real"]

_COMPLEX_OF = {_types.float32: _types.complex64, _types.float64: _types.complex128}
_REAL_OF = {complex_: real for real, complex_ in _COMPLEX_OF.items()}


def _joined(real: Tensor, imag: Tensor) -> ComplexTensor:
    return ComplexTensor(rearranging.stack(views.broadcast_tensors(real, imag), -1))


def _parts(operand: Any) -> tuple[Any, Any]:
    return (operand, 0) if isinstance(operand, Tensor) else (operand.real, operand.imag)


class ComplexTensor:
    """A tensor of complex64 or complex128. `view_as_real` leads to everything that it lacks."""

    __array_priority__ = 1000

    def __init__(self, pairs: Tensor) -> None:
        if pairs.dtype not in _COMPLEX_OF or pairs.shape[-1:] != (2,):
            raise RuntimeError(
                "a complex tensor needs float32 or float64 with a last size of 2, but got "
                f"{pairs.dtype} of shape {list(pairs.shape)}"
            )
        self._pairs = pairs

    @staticmethod
    def from_real(input: Tensor) -> ComplexTensor:
        """With an imaginary part of zero."""
        real = widened(floating(input))
        return _joined(real, real.new_zeros(()))

    def __getattr__(self, name: str) -> Any:
        if name in ("device", "is_cuda", "is_cpu", "requires_grad", "grad_fn", "is_leaf"):
            return getattr(self._pairs, name)
        raise AttributeError(f"complex tensors do not support {name!r}; use view_as_real()")

    @property
    def shape(self) -> _types.Size:
        """The size of each dimension."""
        return self._pairs.shape[:-1]

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._pairs.ndim - 1

    @property
    def dtype(self) -> _types.dtype:
        """complex64 or complex128."""
        return _COMPLEX_OF[self._pairs.dtype]

    @property
    def real(self) -> Tensor:
        """A view of the real parts."""
        return self._pairs[..., 0]

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts."""
        return self._pairs[..., 1]

    # These need only the shape and the dtype.
    size: Any = Tensor.size
    dim: Any = Tensor.dim
    is_complex: Any = Tensor.is_complex
    is_floating_point: Any = Tensor.is_floating_point
    __len__: Any = Tensor.__len__

    def numel(self) -> int:
        """The number of elements."""
        return self.shape.numel()

    def __iter__(self) -> Iterator[ComplexTensor]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.abs())

    def __eq__(self, other: object) -> Any:
        real, imag = _parts(other)
        return (self.real == real) & (self.imag == imag)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return _printing.describe(self, self.numpy(force=True))

    # Shapes.

    def __getitem__(self, index: Any) -> ComplexTensor:
        items = index if isinstance(index, tuple) else (index,)
        return ComplexTensor(self._pairs[(*items, slice(None))])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.real[index], self.imag[index] = _parts(value)

    def view(self, *sizes: Dims) -> ComplexTensor:
        """As `Tensor.view`."""
        return ComplexTensor(self._pairs.view(*integers(sizes), 2))

    def reshape(self, *sizes: Dims) -> ComplexTensor:
        """As `Tensor.reshape`."""
        return ComplexTensor(self._pairs.reshape(*integers(sizes), 2))

    def expand(self, *sizes: Dims) -> ComplexTensor:
        """As `Tensor.expand`."""
        return ComplexTensor(self._pairs.expand(*integers(sizes), 2))

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> ComplexTensor:
        """As `Tensor.flatten`."""
        return self.reshape(self.real.flatten(start_dim, end_dim).shape)

    def squeeze(self, dim: Dims | None = None) -> ComplexTensor:
        """As `Tensor.squeeze`."""
        return self.view(self.real.squeeze(dim).shape)

    def unsqueeze(self, dim: int) -> ComplexTensor:
        """As `Tensor.unsqueeze`."""
        return ComplexTensor(self._pairs.unsqueeze(_C.wrap_dim(dim, self.ndim + 1)))

    def permute(self, *dims: Dims) -> ComplexTensor:
        """As `Tensor.permute`."""
        return ComplexTensor(self._pairs.permute(*wrap_dims(integers(dims), self.ndim), self.ndim))

    def transpose(self, dim0: int, dim1: int) -> ComplexTensor:
        """As `Tensor.transpose`."""
        dims = (_C.wrap_dim(dim, self.ndim) for dim in (dim0, dim1))
        return ComplexTensor(self._pairs.transpose(*dims))

    def roll(self, shifts: Dims, dims: Dims) -> ComplexTensor:
        """As `Tensor.roll`."""
        return ComplexTensor(self._pairs.roll(shifts, wrap_dims(dims, self.ndim)))

    # Copies.

    def contiguous(self) -> ComplexTensor:
        """As `Tensor.contiguous`."""
        return ComplexTensor(self._pairs.contiguous())

    def clone(self) -> ComplexTensor:
        """As `Tensor.clone`."""
        return ComplexTensor(self._pairs.clone())

    def detach(self) -> ComplexTensor:
        """As `Tensor.detach`."""
        return ComplexTensor(self._pairs.detach())

    def copy_(self, src: ComplexTensor | Tensor, non_blocking: bool = False) -> Self:
        """As `Tensor.copy_`."""
        self[...] = src
        return self

    def to(self, *args: Any, **kwargs: Any) -> ComplexTensor:
        """As `Tensor.to`, for devices and complex dtypes."""

        def of_pairs(argument: Any) -> Any:
            if isinstance(argument, ComplexTensor):
                return argument._pairs
            dtype = getattr(argument, "dtype", argument)
            if isinstance(dtype, _types.dtype) and not dtype.is_complex:
                raise RuntimeError(f"a complex tensor cannot become {dtype}; take .real or abs()")
            return _REAL_OF.get(argument, argument)

        keywords = {name: of_pairs(value) for name, value in kwargs.items()}
        return ComplexTensor(self._pairs.to(*map(of_pairs, args), **keywords))

    def cpu(self) -> ComplexTensor:
        """As `Tensor.cpu`."""
        return ComplexTensor(self._pairs.cpu())

    def cuda(self, device: _types.DeviceLike | None = None) -> ComplexTensor:
        """As `Tensor.cuda`."""
        return ComplexTensor(self._pairs.cuda(device))

    def numpy(self, *, force: bool = False) -> NDArray[Any]:
        """A complex array, which shares memory if the tensor is contiguous."""
        pairs = np.ascontiguousarray(self._pairs.numpy(force=force))
        return pairs.view(self.dtype.name)[..., 0]

    __array__: Any = Tensor.__array__

    def tolist(self) -> Any:
        """The elements as nested lists."""
        return self.numpy(force=True).tolist()

    def item(self) -> Any:
        """The only element."""
        return self.real.item() + 1j * self.imag.item()

    # Arithmetic, with complex and real tensors and numbers.

    def conj(self) -> ComplexTensor:
        """The complex conjugate."""
        return _joined(self.real, -self.imag)

    def abs(self) -> Tensor:
        """The magnitude."""
        return ops.hypot(self.real, self.imag)

    def angle(self) -> Tensor:
        """The argument, in radians."""
        return ops.atan2(self.imag, self.real)

    def exp(self) -> ComplexTensor:
        """`e` to this power."""
        return polar(self.real.exp(), self.imag)

    def sum(self, dim: Dims | None = None, keepdim: bool = False) -> ComplexTensor:
        """As `Tensor.sum`."""
        return _joined(self.real.sum(dim, keepdim), self.imag.sum(dim, keepdim))

    def __neg__(self) -> ComplexTensor:
        return ComplexTensor(-self._pairs)

    def __add__(self, other: Any) -> ComplexTensor:
        real, imag = _parts(other)
        return _joined(self.real + real, self.imag + imag)

    def __sub__(self, other: Any) -> ComplexTensor:
        return self.__add__(-other)

    def __rsub__(self, other: Any) -> ComplexTensor:
        return (-self).__add__(other)

    def __mul__(self, other: Any) -> ComplexTensor:
        real, imag = _parts(other)
        return _joined(self.real * real - self.imag * imag, self.real * imag + self.imag * real)

    def __truediv__(self, other: Any) -> ComplexTensor:
        if isinstance(other, ComplexTensor):
            return self * (other.conj() / other.abs()) / other.abs()
        return self.__mul__(1 / other)

    def __rtruediv__(self, other: Any) -> ComplexTensor:
        return (self.conj() / self.abs() / self.abs()).__mul__(other)

    __abs__ = abs
    __radd__ = __add__
    __rmul__ = __mul__


def _cat(*operands: Any) -> ComplexTensor:
    *parts, dim = operands
    return ComplexTensor(ops.cat(*map(view_as_real, parts), _C.wrap_dim(dim, parts[0].ndim)))


_COMPLEX_OPS: dict[str, Callable[..., Any]] = {
    "abs": ComplexTensor.abs,
    "cat": _cat,
    "exp": ComplexTensor.exp,
    "neg": operator.neg,
    "eq": operator.eq,
    "ne": operator.ne,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


def apply_to_complex(name: str, operands: Sequence[Any]) -> Any:
    """The result of the op of this name, if it refused a complex operand that is supported here."""
    if not any(isinstance(x, (ComplexTensor, builtins.complex)) for x in operands):
        return None
    if name not in _COMPLEX_OPS:
        return None
    return _COMPLEX_OPS[name](
        *(ComplexTensor.from_real(x) if isinstance(x, Tensor) else x for x in operands)
    )


def view_as_complex(input: Tensor) -> ComplexTensor:
    """The pairs in the last dimension as complex numbers, without copying."""
    return ComplexTensor(input)


def view_as_real(input: ComplexTensor) -> Tensor:
    """The two parts in a new last dimension, without copying."""
    if not isinstance(input, ComplexTensor):
        raise RuntimeError(f"view_as_real: expected a complex tensor, but got {input.dtype}")
    return input._pairs[...]


def complex(real: Tensor, imag: Tensor) -> ComplexTensor:
    """`real + 1j * imag`."""
    if real.dtype is not imag.dtype:
        raise RuntimeError(f"complex: dtypes must match, but got {real.dtype} and {imag.dtype}")
    return _joined(real, imag)


def polar(abs: Tensor, angle: Tensor) -> ComplexTensor:
    """`abs * exp(1j * angle)`."""
    return complex(abs * angle.cos(), abs * angle.sin())


def real(input: Tensor | ComplexTensor) -> Tensor:
    """A view of the real parts."""
    return input.real


def imag(input: ComplexTensor) -> Tensor:
    """A view of the imaginary parts."""
    if not isinstance(input, ComplexTensor):
        raise RuntimeError(f"imag: expected a complex tensor, but got {input.dtype}")
    return input.imag


def conj(input: Any) -> Any:
    """The complex conjugate; a real tensor is its own."""
    return input.conj()


def angle(input: Tensor | ComplexTensor) -> Tensor:
    """The argument, in radians."""
    return (input if isinstance(input, ComplexTensor) else ComplexTensor.from_real(input)).angle()
