"""Normalization. Statistics of half types are computed in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lamina import _core, linalg
from lamina._core import _types
from lamina._core._functions.support import ops, widened
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn.functional._arguments import narrowed

__all__ = [
    "batch_norm",
    "cosine_similarity",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "normalize",
    "pairwise_distance",
    "rms_norm",
]


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel of [N, C, ...] by the running statistics.

    In training it uses the batch's own, and moves the running ones toward them by `momentum`.
    """
    scale = 1 if weight is None else weight
    shift = 0 if bias is None else bias
    if eps < 0:
        raise ValueError(f"batch_norm: eps must not be negative, but got {eps}")
    if not training:
        if running_mean is None or running_var is None:
            raise RuntimeError("batch_norm: evaluation needs running_mean and running_var")
        return ops.frozen_batch_norm(input, scale, shift, eps, running_mean, running_var)
    count = input.numel()
    if count and input.ndim > 1 and count == input.shape[1]:
        raise ValueError(
            f"Expected more than 1 value per channel when training, got input size {input.shape}"
        )
    if (running_mean is None) != (running_var is None):
        raise ValueError("batch_norm: give both running_mean and running_var, or neither")
    if running_mean is None or count == 0:
        return ops.batch_norm(input, scale, shift, eps)[0]
    return ops.tracked_batch_norm(input, scale, shift, eps, running_mean, running_var, momentum)[0]


def _affine(weight: Tensor | None, bias: Tensor | None) -> tuple[Tensor | int, Tensor | int]:
    return 1 if weight is None else weight, 0 if bias is None else bias


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel of each sample of [N, C, ...].

    Running statistics follow the batch's average. They replace each sample's own unless
    `use_input_stats`.
    """
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    if math.prod(input.shape[2:]) == 1:
        raise ValueError(
            f"Expected more than 1 spatial element when training, got input size {input.shape}"
        )
    output, means, _ = ops.instance_norm(input, *_affine(weight, bias), eps)
    if running_mean is not None and input.numel():
        _move_toward(running_mean, means.flatten(1), momentum)
    if running_var is not None and input.numel():
        _move_toward(running_var, widened(input.detach()).flatten(2).var(2), momentum)
    return output


def _move_toward(running: Tensor, per_sample: Tensor, momentum: float) -> None:
    with no_grad():
        running.copy_(widened(running) * (1 - momentum) + per_sample.mean(0) * momentum)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each of `num_groups` runs of channels in each sample of [N, C, ...]."""
    return ops.group_norm(input, *_affine(weight, bias), eps, num_groups)[0]


def _normalized_rank(input: Tensor, normalized_shape: Sequence[int]) -> int:
    rank = len(normalized_shape)
    if rank == 0 or input.shape[-rank:] != tuple(normalized_shape):
        raise RuntimeError(
            f"the input's last sizes must be normalized_shape={list(normalized_shape)}, "
            f"but got an input of size {list(input.shape)}"
        )
    return rank


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, over the last dimensions."""
    rank = _normalized_rank(input, normalized_shape)
    return ops.layer_norm(input, *_affine(weight, bias), eps, rank, True)[0]


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """`x / sqrt(mean(x ** 2) + eps) * weight`, over the last dimensions.

    `eps` defaults to the precision of the arithmetic: that of float32, or of float64.
    """
    if eps is None:
        eps = _types.finfo(_core.promote_types(input.dtype, _types.float32)).eps
    rank = _normalized_rank(input, normalized_shape)
    if input.dtype.is_complex:  # The kernel's statistics are real.
        scaled = input * (input.square().mean(tuple(range(-rank, 0)), keepdim=True) + eps).rsqrt()
        return scaled if weight is None else scaled * weight
    return ops.layer_norm(input, *_affine(weight, None), eps, rank, False)[0]


def normalize(
    input: Tensor,
    p: float = 2.0,
    dim: int | Sequence[int] = 1,
    eps: float = 1e-12,
    out: Tensor | None = None,
) -> Tensor:
    """`x / max(norm(x, p), eps)`, along `dim`."""
    x = widened(input)
    norm = linalg.vector_norm(x, p, dim, keepdim=True).clamp_min(eps)
    return narrowed(x / norm, input) if out is None else _core.div(x, norm, out=out)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. No norm counts as less than `eps`."""
    a, b = _core.broadcast_tensors(widened(x1), widened(x2))
    cosine = (normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps)).sum(dim)
    return narrowed(cosine, x1) if x1.dtype == x2.dtype else cosine


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """`norm(x1 - x2 + eps, p)`, along the last dimension."""
    distance = linalg.vector_norm(widened(x1) - widened(x2) + eps, p, -1, keepdim=keepdim)
    return narrowed(distance, x1) if x1.dtype == x2.dtype else distance
