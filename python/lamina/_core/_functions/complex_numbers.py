"""Making complex tensors, and taking them apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lamina._core._functions.support import apply, ops
from lamina._core._functions.views import transpose

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "adjoint", "angle", "complex", "conj", "conj_physical", "imag", "is_conj", "is_neg", "isreal",
    "polar", "real", "resolve_conj", "resolve_neg", "view_as_complex", "view_as_real",
]  # fmt: skip


def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`real + 1j * imag`, of two float32 or two float64 tensors."""
    return apply(ops.complex, out, real, imag)


def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`abs * exp(1j * angle)`."""
    return apply(ops.polar, out, abs, angle)


def view_as_real(input: Tensor) -> Tensor:
    """A view with the two parts in a new last dimension."""
    return ops.view_as_real(input)


def view_as_complex(input: Tensor) -> Tensor:
    """A view of the pairs in the last dimension as complex numbers."""
    if input.shape[-1:] == (2,) and input.numel():
        *others, last = strides = input._strides()
        steps = [step for step, size in zip(others, input.shape, strict=False) if size != 1]
        if last != 1 or any(step % 2 for step in (*steps, input.storage_offset())):
            raise RuntimeError(
                "view_as_complex: the last stride must be 1, and the others and the offset even, "
                f"but got {list(strides)} and {input.storage_offset()}; call contiguous() first"
            )
    return ops.view_as_complex(input)


def real(input: Tensor) -> Tensor:
    """A view of the real parts; a real tensor is its own."""
    return ops.view_as_real(input)[..., 0] if input.dtype.is_complex else input


def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts."""
    if not input.dtype.is_complex:
        raise RuntimeError(f"imag: expected a complex tensor, but got {input.dtype}")
    return ops.view_as_real(input)[..., 1]


def conj(input: Tensor) -> Tensor:
    """The complex conjugate, as a new tensor; a real tensor is its own."""
    return ops.conj(input) if input.dtype.is_complex else input


def conj_physical(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`conj`, with `out=`."""
    return conj(input) if out is None else apply(ops.conj, out, input)


def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of each matrix in the last two dimensions."""
    return conj(transpose(input, -2, -1))


def angle(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The argument, in radians."""
    return apply(ops.angle, out, input)


def isreal(input: Tensor) -> Tensor:
    """Where the imaginary part is zero."""
    return ops.imag(input) == 0


def is_conj(input: Tensor) -> bool:
    """False: no tensor is a view that has yet to be conjugated or negated."""
    return False


def resolve_conj(input: Tensor) -> Tensor:
    """The tensor itself; see `is_conj`."""
    return input


def is_neg(input: Tensor) -> bool:
    """False; see `is_conj`."""
    return False


def resolve_neg(input: Tensor) -> Tensor:
    """The tensor itself; see `is_conj`."""
    return input
