"""Padding layers."""

from __future__ import annotations

from typing import ClassVar

from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn.functional._arguments import Ints
from lamina.nn.modules.module import Module
from lamina.nn.modules.utils import _ntuple, _settings

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _Pad(Module):
    """`padding` is one amount, or (before, after) for each dimension from the last backward."""

    _spatial: ClassVar[int]
    _mode: ClassVar[str] = "constant"

    def __init__(self, padding: Ints) -> None:
        super().__init__()
        self.padding: tuple[int, ...] = _ntuple(2 * self._spatial)(padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, value=self.value)

    def extra_repr(self) -> str:
        return _settings(self, "padding", "value")


class ZeroPad1d(_Pad):
    """Pads [..., L] with zeros."""

    _spatial = 1


class ZeroPad2d(_Pad):
    """Pads [..., H, W] with zeros."""

    _spatial = 2


class ZeroPad3d(_Pad):
    """Pads [..., D, H, W] with zeros."""

    _spatial = 3


class ConstantPad1d(_ConstantPad):
    """Pads [..., L] with `value`."""

    _spatial = 1


class ConstantPad2d(_ConstantPad):
    """Pads [..., H, W] with `value`."""

    _spatial = 2


class ConstantPad3d(_ConstantPad):
    """Pads [..., D, H, W] with `value`."""

    _spatial = 3


class ReflectionPad1d(_Pad):
    """Pads [..., L] with its mirror image, without repeating the edge."""

    _spatial = 1
    _mode = "reflect"


class ReflectionPad2d(_Pad):
    """Pads [..., H, W] with its mirror image, without repeating the edge."""

    _spatial = 2
    _mode = "reflect"


class ReflectionPad3d(_Pad):
    """Pads [..., D, H, W] with its mirror image, without repeating the edge."""

    _spatial = 3
    _mode = "reflect"


class ReplicationPad1d(_Pad):
    """Pads [..., L] by repeating the edge."""

    _spatial = 1
    _mode = "replicate"


class ReplicationPad2d(_Pad):
    """Pads [..., H, W] by repeating the edge."""

    _spatial = 2
    _mode = "replicate"


class ReplicationPad3d(_Pad):
    """Pads [..., D, H, W] by repeating the edge."""

    _spatial = 3
    _mode = "replicate"


class CircularPad1d(_Pad):
    """Pads [..., L] with elements from the opposite side."""

    _spatial = 1
    _mode = "circular"


class CircularPad2d(_Pad):
    """Pads [..., H, W] with elements from the opposite side."""

    _spatial = 2
    _mode = "circular"


class CircularPad3d(_Pad):
    """Pads [..., D, H, W] with elements from the opposite side."""

    _spatial = 3
    _mode = "circular"
