"""Convolution layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn.functional._arguments import Ints, per_dimension
from lamina.nn.functional._linear import _named_padding
from lamina.nn.modules.lazy import LazyModuleMixin
from lamina.nn.modules.linear import _reset_like_linear
from lamina.nn.modules.module import Module
from lamina.nn.modules.utils import _ntuple, _settings
from lamina.nn.parameter import Parameter, UninitializedParameter

__all__ = [
    "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d",
    "LazyConv1d", "LazyConv2d", "LazyConv3d", "LazyConvTranspose1d", "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]  # fmt: skip


class _ConvNd(Module):
    """The settings and parameters of every convolution."""

    _spatial: ClassVar[int]
    transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints,
        padding: Ints | str,
        output_padding: Ints,
        dilation: Ints,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: _types.DeviceLike | None,
        dtype: _types.dtype | None,
    ) -> None:
        super().__init__()
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups ({groups}) must be positive and divide in_channels ({in_channels}) and "
                f"out_channels ({out_channels})"
            )
        modes = ("zeros",) if self.transposed else ("zeros", "reflect", "replicate", "circular")
        if padding_mode not in modes:
            raise ValueError(f"padding_mode must be one of {modes}, but got {padding_mode!r}")
        each = _ntuple(self._spatial)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size: tuple[int, ...] = each(kernel_size)
        self.stride: tuple[int, ...] = each(stride)
        self.padding: tuple[int, ...] | str = padding if isinstance(padding, str) else each(padding)
        self.output_padding: tuple[int, ...] = each(output_padding)
        self.dilation: tuple[int, ...] = each(dilation)
        self.groups = groups
        self.padding_mode = padding_mode
        if isinstance(padding, str):
            is_same = padding == "same" and set(self.stride) == {1}
            if self.transposed or not (is_same or padding == "valid"):
                raise ValueError(f"padding={padding!r} is not valid with stride={self.stride} here")

        shape = self._weight_shape(in_channels)
        self.weight = Parameter(_core.empty(shape, device=device, dtype=dtype))
        self.register_parameter("bias", None)
        if bias:
            self.bias = Parameter(self.weight.new_empty(out_channels))
        self.reset_parameters()

    def _weight_shape(self, in_channels: int) -> tuple[int, ...]:
        if self.transposed:
            return in_channels, self.out_channels // self.groups, *self.kernel_size
        return self.out_channels, in_channels // self.groups, *self.kernel_size

    def reset_parameters(self) -> None:
        """Draws new parameters, uniformly within `1 / sqrt(fan_in)`."""
        _reset_like_linear(self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._spatial, (1,) * self._spatial
        defaults = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        changed = [name for name, default in defaults.items() if getattr(self, name) != default]
        text = f"{self.in_channels}, {self.out_channels}, "
        text += _settings(self, "kernel_size", "stride", *changed)
        text += ", bias=False" if self.bias is None else ""
        return text if self.padding_mode == "zeros" else f"{text}, padding_mode={self.padding_mode}"


class _Conv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        geometry = (kernel_size, stride, padding, 0, dilation)
        super().__init__(
            in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype
        )

    def _pad(self, input: Tensor) -> Tensor:
        if isinstance(self.padding, str):
            sides = _named_padding(self.padding, self.kernel_size, self.stride, self.dilation)
        else:
            sides = [(each, each) for each in per_dimension(self.padding, self._spatial, "padding")]
        return F.pad(input, [side for pair in reversed(sides) for side in pair], self.padding_mode)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Ints | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = self._pad(input), 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._spatial - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    transposed = True
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        geometry = (kernel_size, stride, padding, output_padding, dilation)
        super().__init__(
            in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype
        )

    def _padding_for(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        spatial = self._spatial
        if len(output_size) not in (spatial, input.ndim):
            raise ValueError(
                f"output_size must have {spatial} or {input.ndim} entries, but got {output_size}"
            )
        extras = []
        for i in range(-spatial, 0):
            span = self.dilation[i] * (self.kernel_size[i] - 1) + 1
            least = (input.shape[i] - 1) * self.stride[i] - 2 * self.padding[i] + span
            if not least <= output_size[i] < least + self.stride[i]:
                raise ValueError(
                    f"an input size of {input.shape[i]} can give {least} to "
                    f"{least + self.stride[i] - 1}, but output_size asks for {output_size[i]}"
                )
            extras.append(output_size[i] - least)
        return extras

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks one of the sizes that the stride leaves open."""
        extra = (
            self.output_padding if output_size is None else self._padding_for(input, output_size)
        )
        geometry = (self.stride, self.padding, extra, self.groups, self.dilation)
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._spatial - 1]
        return convolve(input, self.weight, self.bias, *geometry)


class Conv1d(_Conv):
    """A convolution from [N, in_channels, L] to [N, out_channels, ...]."""

    _spatial = 1


class Conv2d(_Conv):
    """A convolution from [N, in_channels, H, W] to [N, out_channels, ...]."""

    _spatial = 2


class Conv3d(_Conv):
    """A convolution from [N, in_channels, D, H, W] to [N, out_channels, ...]."""

    _spatial = 3


class ConvTranspose1d(_ConvTransposeNd):
    """The adjoint of `Conv1d`, from [N, in_channels, L] to [N, out_channels, ...]."""

    _spatial = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The adjoint of `Conv2d`, from [N, in_channels, H, W] to [N, out_channels, ...]."""

    _spatial = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The adjoint of `Conv3d`, from [N, in_channels, D, H, W] to [N, out_channels, ...]."""

    _spatial = 3


class _LazyConvNd(LazyModuleMixin, _ConvNd):
    def _forget_shapes(self, device: _types.DeviceLike | None, dtype: _types.dtype | None) -> None:
        for name, _ in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.has_uninitialized_params():
            spatial = self._spatial
            if input.ndim not in (spatial + 1, spatial + 2):
                raise RuntimeError(
                    f"Expected {spatial + 1}D (unbatched) or {spatial + 2}D (batched) input to "
                    f"{self._get_name()}, but got shape {list(input.shape)}"
                )
            if (channels := input.shape[-spatial - 1]) % self.groups:
                raise ValueError(f"groups ({self.groups}) must divide in_channels ({channels})")
            self._materialize(weight=self._weight_shape(channels), bias=(self.out_channels,))
            self.reset_parameters()
        rows, columns = self.weight.shape[:2]
        self.in_channels = rows if self.transposed else columns * self.groups


class _LazyConv(_LazyConvNd, _Conv):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        settings = (kernel_size, stride, padding, dilation, groups, bias, padding_mode)
        super().__init__(0, out_channels, *settings, _types.META)
        self._forget_shapes(device, dtype)


class _LazyConvTranspose(_LazyConvNd, _ConvTransposeNd):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        settings = (kernel_size, stride, padding, output_padding, groups, bias, dilation)
        super().__init__(0, out_channels, *settings, padding_mode, _types.META)
        self._forget_shapes(device, dtype)


class LazyConv1d(_LazyConv, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d
