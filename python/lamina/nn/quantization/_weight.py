"""The module that holds a quantized matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from lamina._core._functions.support import ops
from lamina._core._tensor import Tensor
from lamina.nn.modules.module import Module
from lamina.nn.quantization._encoding import encode, precision_of


class QuantizedWeight(Module):
    """The `codes` and `scales` that stand for a matrix of `dtype`.

    Tied layers share this module, and not just its tensors, so they stay tied when those are
    replaced by `to()` or by loading with `assign=True`.
    """

    codes: Tensor
    scales: Tensor

    def __init__(self, weight: Tensor, precision: str) -> None:
        super().__init__()
        self.precision = precision
        self.dtype = weight.dtype
        codes, scales = encode(weight, precision)
        self.register_buffer("codes", codes)
        self.register_buffer("scales", scales)

    def dequantize(self, rows: Tensor | None = None) -> Tensor:
        """A new tensor with the matrix, or with the `rows` of it that these indices name."""
        parts = [self.codes, self.scales]
        if rows is not None:
            parts = [ops.embedding(part, rows, -1, False) for part in parts]
        return ops.dequantize(*parts, self.dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """A cast changes only `dtype`, since it could round or overflow the scales."""

        def without_cast(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            return result if result.dtype == tensor.dtype else tensor.to(result.device)

        self.dtype = fn(self.scales.new_empty(1, dtype=self.dtype)).dtype
        return super()._apply(without_cast, recurse)

    def _load_tensor(self, name: str, key: str, given: Any, assign: bool) -> str | None:
        if name == "codes" and isinstance(given, Tensor) and given.dtype != self.codes.dtype:
            return (
                f"{key} is {precision_of(given)} in the checkpoint, but {self.precision} in the "
                "model; call lamina.quantize on a new model with the arguments that the saved one "
                "had, and load into that"
            )
        return super()._load_tensor(name, key, given, assign)

    def extra_repr(self) -> str:
        return self.precision
