"""The tensors that a module owns."""

from __future__ import annotations

from typing import Self

from lamina import _C, _core
from lamina._core import _overrides
from lamina._core._parameter import Parameter
from lamina._core._tensor import Tensor

__all__ = ["Buffer", "Parameter"]


class Buffer(Tensor):
    """A tensor that a module registers as a buffer when it is assigned."""

    persistent: bool
    __torch_function__ = _overrides.exempt  # type: ignore[assignment]

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        self = _C.TensorBase.__new__(cls, _core.empty(0) if data is None else data)
        self.requires_grad = data is not None and data.requires_grad
        self.persistent = persistent
        return self
