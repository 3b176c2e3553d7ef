"""Multi-head attention. Its public home is `activation`, as in PyTorch."""

from __future__ import annotations

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn import init
from lamina.nn.modules.linear import NonDynamicallyQuantizableLinear
from lamina.nn.modules.module import Module
from lamina.nn.parameter import Parameter


class MultiheadAttention(Module):
    """Projects query, key and value, attends in `num_heads` heads, and projects the result.

    Tensors are [length, batch, width], or with `batch_first` [batch, length, width], or unbatched
    [length, width].
    """

    __module__ = "lamina.nn.modules.activation"

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(
                f"embed_dim ({embed_dim}) and num_heads ({num_heads}) must be positive"
            )
        if embed_dim % num_heads:
            raise AssertionError(f"num_heads ({num_heads}) must divide embed_dim ({embed_dim})")
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.add_zero_attn = add_zero_attn
        self.batch_first = batch_first
        packed = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim

        for name, is_used, shape in (
            ("in_proj_weight", packed, (3 * embed_dim, embed_dim)),
            ("q_proj_weight", not packed, (embed_dim, embed_dim)),
            ("k_proj_weight", not packed, (embed_dim, self.kdim)),
            ("v_proj_weight", not packed, (embed_dim, self.vdim)),
            ("in_proj_bias", bias, (3 * embed_dim,)),
            ("bias_k", add_bias_kv, (1, 1, embed_dim)),
            ("bias_v", add_bias_kv, (1, 1, embed_dim)),
        ):
            self.register_parameter(name, None)
            if is_used:
                setattr(self, name, Parameter(_core.empty(shape, device=device, dtype=dtype)))
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)
            elif name in ("bias_k", "bias_v"):
                init.xavier_normal_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the output and, with `need_weights`, the weights [batch, (heads,) L, S].

        A mask is added to the scores, or if it is bool hides the keys where it is True.
        `key_padding_mask` is [batch, S]; `attn_mask` is [L, S] or [batch * heads, L, S].
        """
        transposes = self.batch_first and query.ndim == 3
        if transposes:
            # One view of each tensor, so that self-attention stays recognizable.
            views = {id(each): each.transpose(0, 1) for each in (query, key, value)}
            query, key, value = views[id(query)], views[id(key)], views[id(value)]
        output, weights = F.multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            self.training,
            key_padding_mask,
            need_weights,
            attn_mask,
            not self._qkv_same_embed_dim,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        return output.transpose(0, 1) if transposes else output, weights
