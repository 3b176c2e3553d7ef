"""Tables of embeddings."""

from __future__ import annotations

from typing import Any, Self

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn import init
from lamina.nn.functional._embedding import _padding_row
from lamina.nn.modules.module import Module
from lamina.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Module):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        if sparse:
            raise NotImplementedError("there are no sparse gradients; pass sparse=False")
        shape = (num_embeddings, embedding_dim)
        if _weight is not None and _weight.shape != shape:
            raise AssertionError(f"the weight must have shape {shape}, but got {_weight.shape}")
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = None if padding_idx is None else _padding_row(padding_idx, shape[0])
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        table = _core.empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        self.weight = Parameter(table, requires_grad=not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, *args: Any, **kwargs: Any
    ) -> Self:
        """A layer that shares memory with `embeddings`. Other settings are the constructor's."""
        if embeddings.ndim != 2:
            raise AssertionError(f"embeddings must be a matrix, but got {embeddings.shape}")
        rows, width = embeddings.shape
        layer = cls(rows, width, *args, **kwargs, _weight=embeddings)  # type: ignore[misc]
        return layer.requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draws each row from the standard normal distribution, but zeroes the padding row."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def _describe(self, **defaults: object) -> str:
        defaults |= {"max_norm": None, "norm_type": 2, "scale_grad_by_freq": False}
        settings = {name: getattr(self, name) for name in defaults}
        changed = (
            f", {name}={value}" for name, value in settings.items() if value != defaults[name]
        )
        return f"{self.num_embeddings}, {self.embedding_dim}{''.join(changed)}"


class Embedding(_Table):
    """Looks up rows of a table: indices [...] give [..., embedding_dim]. See `F.embedding`."""

    def forward(self, input: Tensor) -> Tensor:
        settings = (self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)
        return F.embedding(input, self.weight, *settings)

    def extra_repr(self) -> str:
        return self._describe(padding_idx=None)


class EmbeddingBag(_Table):
    """The sum, mean or maximum of the embeddings in each bag. See `F.embedding_bag`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        settings = (padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
        super().__init__(num_embeddings, embedding_dim, *settings, _weight, False, device, dtype)
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        settings = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse)
        bags = (per_sample_weights, self.include_last_offset, self.padding_idx)
        return F.embedding_bag(input, self.weight, offsets, *settings, *bags)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self._describe()}, mode={self.mode!r}{padding}"
