"""What `quantize` turns layers into."""

from __future__ import annotations

from typing import Any

from lamina import _C
from lamina._core._functions.support import cast_if_eligible, ops
from lamina._core._tensor import Tensor
from lamina.nn.modules.linear import Linear
from lamina.nn.modules.module import Module
from lamina.nn.modules.sparse import Embedding
from lamina.nn.quantization._encoding import GROUP, encode, require_finite
from lamina.nn.quantization._weight import QuantizedWeight


class _Quantized(Module):
    """A layer whose child `quantized` has taken the place of its parameter `weight`."""

    quantized: QuantizedWeight

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"a {type(self).__name__} is made by lamina.quantize(layer, precision)")

    @property
    def weight(self) -> Tensor:
        """The dequantized weight, computed anew. A write to it does not reach the layer."""
        return self.quantized.dequantize()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            raise AttributeError(
                f"the weight of a {type(self).__name__} cannot be assigned; tie or replace weights "
                "before lamina.quantize, or use load_state_dict"
            )
        super().__setattr__(name, value)

    def reset_parameters(self) -> None:
        raise RuntimeError(f"a {type(self).__name__} cannot be initialized; use load_state_dict")

    def _load_own_state(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Quantizes a plain weight as it is loaded."""
        key = prefix + "weight"
        if isinstance(weight := state_dict.get(key), Tensor):
            rows, groups = self.quantized.scales.shape
            if weight.shape == (rows, groups * GROUP) and weight.is_floating_point():
                require_finite(weight, key)
                codes, scales = encode(state_dict.pop(key), self.quantized.precision)
                state_dict[prefix + "quantized.codes"] = codes
                state_dict[prefix + "quantized.scales"] = scales
            else:
                error_msgs.append(
                    f"size mismatch for {key}: it must be floating point, of shape "
                    f"{[rows, groups * GROUP]}, but is {weight.dtype} of shape {list(weight.shape)}"
                )
        problems = (missing_keys, unexpected_keys, error_msgs)
        super()._load_own_state(state_dict, prefix, local_metadata, strict, *problems)


class QuantizedLinear(_Quantized, Linear):  # type: ignore[misc]
    """A `Linear` with a quantized weight. The input and the bias get gradients."""

    def forward(self, input: Tensor) -> Tensor:
        if (half := _C.get_autocast(input.device.type)) is not None:
            input = cast_if_eligible(input, half)
        bias = () if self.bias is None else (self.bias,)
        return ops.quantized_linear(input, self.quantized.codes, self.quantized.scales, *bias)


class QuantizedEmbedding(_Quantized, Embedding):  # type: ignore[misc]
    """An `Embedding` with a quantized table, of which it decodes only the rows that it looks up."""

    def forward(self, input: Tensor) -> Tensor:
        return self.quantized.dequantize(input)
