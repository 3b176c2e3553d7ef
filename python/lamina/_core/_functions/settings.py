"""Questions about tensors and dtypes, and the settings of the process."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeGuard

from lamina import _C
from lamina._core import _types
from lamina._core._functions.support import Operand

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "get_default_dtype", "get_num_threads", "is_complex", "is_floating_point", "is_tensor", "numel",
    "promote_types", "result_type", "set_default_dtype", "set_num_threads",
]  # fmt: skip


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether the object is a tensor."""
    return isinstance(obj, _C.TensorBase)


def is_floating_point(input: Tensor) -> bool:
    """Whether the elements are real floating-point numbers."""
    return input.dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    """Whether the elements are complex."""
    return input.dtype.is_complex


def numel(input: Tensor) -> int:
    """The number of elements."""
    return input.numel()


def promote_types(type1: _types.dtype, type2: _types.dtype) -> _types.dtype:
    """The smallest dtype that holds both."""
    return _C.promote_types(type1, type2)


def result_type(tensor: Operand, other: Operand) -> _types.dtype:
    """The dtype of `tensor + other`."""
    return _C.result_type(tensor, other)


def get_default_dtype() -> _types.dtype:
    """The dtype of new floating-point tensors."""
    return _C.get_default_dtype()


def set_default_dtype(d: _types.dtype) -> None:
    """Sets the dtype of new floating-point tensors."""
    _C.set_default_dtype(d)


def get_num_threads() -> int:
    """How many threads a CPU kernel may use."""
    return _C.get_num_threads()


def set_num_threads(count: int) -> None:
    """Sets how many threads a CPU kernel may use."""
    _C.set_num_threads(count)
