"""Instance normalization."""

from __future__ import annotations

from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn.modules.batchnorm import _LazyNormBase, _NormBase

__all__ = [
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
]


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batched = input.ndim == self._ranks[-1]
        x = input if batched else input[None]
        if self.affine and x.shape[1] != self.num_features:
            raise ValueError(f"expected {self.num_features} channels, but got {x.shape[1]}")
        state = (self.running_mean, self.running_var, self.weight, self.bias)
        uses_input = self.training or not self.track_running_stats
        output = F.instance_norm(x, *state, uses_input, self.momentum or 0.0, self.eps)
        return output if batched else output[0]


class InstanceNorm1d(_InstanceNorm):
    """Normalizes each channel of each sample of [N, C, L] or [C, L]."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalizes each channel of each sample of [N, C, H, W] or [C, H, W]."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalizes each channel of each sample of [N, C, D, H, W] or [C, D, H, W]."""

    _ranks = (4, 5)


class _LazyInstanceNorm(_LazyNormBase):
    """As in PyTorch, it is affine and tracks statistics by default, unlike what it becomes."""

    def _channels_of(self, input: Tensor) -> int:
        return input.shape[1 if input.ndim == self._ranks[-1] else 0]


class LazyInstanceNorm1d(_LazyInstanceNorm, InstanceNorm1d):
    """An `InstanceNorm1d` that takes `num_features` from its first input."""

    cls_to_become = InstanceNorm1d


class LazyInstanceNorm2d(_LazyInstanceNorm, InstanceNorm2d):
    """An `InstanceNorm2d` that takes `num_features` from its first input."""

    cls_to_become = InstanceNorm2d


class LazyInstanceNorm3d(_LazyInstanceNorm, InstanceNorm3d):
    """An `InstanceNorm3d` that takes `num_features` from its first input."""

    cls_to_become = InstanceNorm3d
