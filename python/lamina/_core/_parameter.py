"""The class of a module's weights. Files and graph mode know it, and so it lies below `nn`."""

from typing import Any, Self

from lamina import _C
from lamina._core._functions.creation import empty
from lamina._core._tensor import Tensor


class Parameter(Tensor):
    """A leaf tensor that shares memory with `data`. A module registers one that it is assigned."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        self = _C.TensorBase.__new__(cls, empty(0) if data is None else data)
        self.requires_grad = requires_grad
        return self

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        result = super().__deepcopy__(memo)
        result.grad = None
        return result


Parameter.__module__ = "lamina.nn.parameter"
