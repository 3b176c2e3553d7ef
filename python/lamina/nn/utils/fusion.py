"""Folding a batch norm into the layer before it, for inference."""

import copy
from typing import Any

from lamina.autograd import no_grad
from lamina.nn.parameter import Parameter

__all__ = ["fuse_conv_bn_eval", "fuse_linear_bn_eval"]


def fuse_conv_bn_eval(conv: Any, bn: Any, transpose: bool = False) -> Any:
    """A copy of `conv` that computes `bn(conv(x))`. Set `transpose` for a transposed one."""
    if conv.training or bn.training or bn.running_var is None:
        raise AssertionError("fusion needs both layers in eval mode, and running statistics")
    with no_grad():
        scale = (bn.running_var + bn.eps).rsqrt() * (1 if bn.weight is None else bn.weight)
        bias = ((0 if conv.bias is None else conv.bias) - bn.running_mean) * scale
        if bn.bias is not None:
            bias = bias + bn.bias
        weight = conv.weight * scale.view(-1, *[1] * (conv.weight.ndim - 1 - transpose))
    fused = copy.deepcopy(conv)
    fused.weight = Parameter(weight.to(conv.weight.dtype), conv.weight.requires_grad)
    fused.bias = Parameter(bias.to(conv.weight.dtype), conv.weight.requires_grad)
    return fused


def fuse_linear_bn_eval(linear: Any, bn: Any) -> Any:
    """A copy of `linear` that computes `bn(linear(x))`."""
    return fuse_conv_bn_eval(linear, bn)
