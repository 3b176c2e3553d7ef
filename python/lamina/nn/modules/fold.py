"""Images as lists of patches, and back."""

from __future__ import annotations

from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn.functional._arguments import Ints
from lamina.nn.modules.module import Module
from lamina.nn.modules.utils import _settings

__all__ = ["Fold", "Unfold"]


class Unfold(Module):
    """The patches of [N, C, H, W], as [N, C * patch height * patch width, patches]."""

    def __init__(
        self, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)

    def extra_repr(self) -> str:
        return _settings(self, "kernel_size", "dilation", "padding", "stride")


class Fold(Module):
    """The adjoint of `Unfold`: sums patches into an image of `output_size`."""

    def __init__(
        self,
        output_size: Ints,
        kernel_size: Ints,
        dilation: Ints = 1,
        padding: Ints = 0,
        stride: Ints = 1,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(
            input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride
        )

    def extra_repr(self) -> str:
        return _settings(self, "output_size", "kernel_size", "dilation", "padding", "stride")
