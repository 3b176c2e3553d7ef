"""Models may mark where they would be quantized, but cannot be converted."""

from lamina import nn
from lamina._compat.unsupported import unsupported
from lamina._core._tensor import Tensor

_ADVICE = "lamina has no quantized dtypes"

convert = unsupported("ao.quantization.convert", _ADVICE)
fuse_modules = unsupported("ao.quantization.fuse_modules", _ADVICE)
prepare = unsupported("ao.quantization.prepare", _ADVICE)
prepare_qat = unsupported("ao.quantization.prepare_qat", _ADVICE)
quantize_dynamic = unsupported("ao.quantization.quantize_dynamic", _ADVICE)


class QuantStub(nn.Module):
    """The identity, as it is in PyTorch until a model is converted."""

    def forward(self, x: Tensor) -> Tensor:
        return x


class DeQuantStub(nn.Module):
    """The identity, as it is in PyTorch until a model is converted."""

    def forward(self, x: Tensor) -> Tensor:
        return x
