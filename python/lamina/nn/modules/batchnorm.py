"""Batch normalization."""

from __future__ import annotations

from typing import Any, ClassVar

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn.modules.lazy import LazyModuleMixin
from lamina.nn.modules.module import Module
from lamina.nn.modules.normalization import _Affine
from lamina.nn.modules.utils import _settings
from lamina.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]


class _NormBase(_Affine):
    """The parameters and running statistics of batch and instance norms."""

    _version = 2
    _ranks: ClassVar[tuple[int, ...]] = ()  # Those that the input may have; any if empty.

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, bias, device, dtype)
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        for name in ("running_mean", "running_var", "num_batches_tracked"):
            self.register_buffer(name, None)
        if track_running_stats:
            self.running_mean = _core.empty(num_features, device=device, dtype=dtype)
            self.running_var = _core.empty(num_features, device=device, dtype=dtype)
            self.num_batches_tracked = _core.empty((), device=device, dtype=_types.int64)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forgets every batch seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Resets the running statistics, and sets the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks and (self._ranks or input.ndim < 2):
            expected = " or ".join(f"{rank}D" for rank in self._ranks) or "at least 2D"
            raise ValueError(f"expected {expected} input (got {input.ndim}D input)")

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any
    ) -> None:
        # Early checkpoints, among them widely used pretrained weights, do not count batches.
        if local_metadata.get("version", 1) < 2 and self.num_batches_tracked is not None:
            count = self.num_batches_tracked
            if count.is_meta:
                count = _core.zeros_like(count, device=_types.CPU)
            state_dict.setdefault(f"{prefix}num_batches_tracked", count)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {_settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    """Normalizes each channel: by the batch's statistics in training, else by the running ones.

    With `momentum=None`, the running statistics are the plain average of all batches.
    """

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean: Tensor | None = self.running_mean
        variance: Tensor | None = self.running_var
        momentum: float | Tensor = self.momentum or 0.0
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if self.momentum is None:
                momentum = self.num_batches_tracked.double().reciprocal()
        return self._normalize(input, mean, variance, momentum)

    def _normalize(
        self, input: Tensor, mean: Tensor | None, variance: Tensor | None, momentum: float | Tensor
    ) -> Tensor:
        uses_batch = self.training or mean is None
        return F.batch_norm(
            input, mean, variance, self.weight, self.bias, uses_batch, momentum, self.eps
        )


class BatchNorm1d(_BatchNorm):
    """`(x - mean) / sqrt(variance + eps) * weight + bias` per channel of [N, C] or [N, C, L]."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`(x - mean) / sqrt(variance + eps) * weight + bias` per channel of [N, C, H, W]."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """`(x - mean) / sqrt(variance + eps) * weight + bias` per channel of [N, C, D, H, W]."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalization of [N, C, ...], in training by the statistics of all ranks' batches.

    Those may differ in size, and be empty. Every rank of `process_group` must call the layer.
    """

    _path = ""  # Within a DistributedDataParallel, so that ranks cannot mistake one for another.

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = process_group

    def _normalize(
        self, input: Tensor, mean: Tensor | None, variance: Tensor | None, momentum: float | Tensor
    ) -> Tensor:
        from lamina.distributed import _groups
        from lamina.nn.modules._sync_batch_norm import sync_batch_norm

        is_shared = self.training and _groups.is_initialized()
        if not is_shared or (group := _groups.resolve(self.process_group)).size() == 1:
            return super()._normalize(input, mean, variance, momentum)
        if input.shape[1] != self.num_features:
            raise RuntimeError(
                f"SyncBatchNorm has {self.num_features} channels, but got shape {list(input.shape)}"
            )
        name = f"SyncBatchNorm({self._path or self.num_features})"
        return sync_batch_norm(
            input, mean, variance, self.weight, self.bias, momentum, self.eps, group, name
        )

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """Replaces each batch norm in `module` by a `SyncBatchNorm` that shares its tensors."""
        converted = module
        if isinstance(module, _BatchNorm):
            settings = (module.eps, module.momentum, module.affine, module.track_running_stats)
            converted = cls(module.num_features, *settings, process_group)
            converted._parameters.update(module._parameters)
            converted._buffers.update(module._buffers)
            converted.training = module.training
        for name, child in list(module._modules.items()):
            if child is not None:
                converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted


class _LazyNormBase(LazyModuleMixin, _NormBase):
    _PER_CHANNEL = ("weight", "bias", "running_mean", "running_var")

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name in self._PER_CHANNEL:
            if getattr(self, name) is not None:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def _channels_of(self, input: Tensor) -> int:
        return input.shape[1]

    def initialize_parameters(self, input: Tensor) -> None:
        self._check_input_dim(input)
        tensors = {name: getattr(self, name) for name in self._PER_CHANNEL}
        loaded = [each for each in tensors.values() if each is not None and not is_lazy(each)]
        self.num_features = len(loaded[0]) if loaded else self._channels_of(input)
        for name, tensor in tensors.items():
            if is_lazy(tensor):
                tensor.materialize((self.num_features,))
                tensor.fill_(1 if name in ("weight", "running_var") else 0)


class LazyBatchNorm1d(_LazyNormBase, BatchNorm1d):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    cls_to_become = BatchNorm1d


class LazyBatchNorm2d(_LazyNormBase, BatchNorm2d):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    cls_to_become = BatchNorm2d


class LazyBatchNorm3d(_LazyNormBase, BatchNorm3d):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

    cls_to_become = BatchNorm3d
