"""Weight-only quantization: `lamina.quantize`, and the layers that it leaves in a model."""

from lamina.nn.quantization._convert import quantize
from lamina.nn.quantization._layers import QuantizedEmbedding, QuantizedLinear
from lamina.nn.quantization._weight import QuantizedWeight

__all__ = ["QuantizedEmbedding", "QuantizedLinear", "QuantizedWeight", "quantize"]
