"""Losses.

`reduction` is "mean", "sum" or "none". `size_average` and `reduce` are its older spelling.
"""

from __future__ import annotations

import warnings

from lamina import _C, _core
from lamina._core._functions.support import Op, ops, widened
from lamina._core._tensor import Tensor
from lamina.nn.functional._arguments import narrowed
from lamina.nn.functional._normalization import cosine_similarity, pairwise_distance

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_embedding_loss",
    "cross_entropy",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "margin_ranking_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
    "triplet_margin_loss",
]


def _reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warnings.warn(
        f"size_average and reduce are deprecated; use reduction='{reduction}'", stacklevel=3
    )
    return reduction


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{reduction} is not a valid value for reduction")
    return losses if reduction == "none" else getattr(losses, reduction)()


def _or_one(weight: Tensor | None) -> Tensor | int:
    return 1 if weight is None else weight


def _warn_of_broadcast(input: Tensor, target: Tensor) -> None:
    if not _C.have_same_shape(input, target):
        warnings.warn(
            f"Using a target size ({target.shape}) that is different to the input size "
            f"({input.shape}). They will be broadcast, which is rarely what is meant.",
            stacklevel=3,
        )


def _require_same_shape(input: Tensor, other: Tensor, name: str) -> None:
    if not _C.have_same_shape(input, other):
        raise ValueError(f"{name} size ({other.shape}) must be the input size ({input.shape})")


def _as_batch(input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    return (input[None], target.reshape(-1)) if input.ndim == 1 else (input, target)


def _soft_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None, smoothing: float, reduction: str
) -> Tensor:
    dim = 0 if input.ndim == 1 else 1
    classes = input.shape[dim]
    target = widened(target)
    if smoothing:
        target = target * (1 - smoothing) + smoothing / classes
    if weight is not None:
        if weight.shape != (classes,):
            raise RuntimeError(
                f"cross_entropy: the weight must have shape [{classes}], but got {weight.shape}"
            )
        target = target * weight.reshape(classes, *[1] * (input.ndim - dim - 1))
    losses = -(ops.log_softmax(widened(input), dim) * target).sum(dim)
    return narrowed(_reduced(losses, reduction), input)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss(log_softmax(input, 1), target)`, for logits [N, C, ...] or [C].

    The target has class indices, or probabilities in the input's shape. `label_smoothing` mixes
    that much of the uniform distribution into it.
    """
    reduction = _reduction(size_average, reduce, reduction)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0 and 1, but got {label_smoothing}")
    if target.is_floating_point() and input.shape == target.shape:
        if ignore_index >= 0:
            raise RuntimeError("ignore_index is not supported for a target of probabilities")
        return _soft_cross_entropy(input, target, weight, label_smoothing, reduction)
    settings = (ignore_index, label_smoothing, reduction, bool(label_smoothing))
    loss = ops.cross_entropy(*_as_batch(input, target), _or_one(weight), *settings)[0]
    return loss.reshape(()) if input.ndim == 1 else loss


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-weight[target] * input[target]`, for log-probabilities [N, C, ...] or [C].

    The mean divides by the total weight of the targets that are not ignored.
    """
    reduction = _reduction(size_average, reduce, reduction)
    loss = ops.nll_loss(*_as_batch(input, target), _or_one(weight), ignore_index, reduction)
    return loss.reshape(()) if input.ndim == 1 else loss


def _weighted_distance(
    op: Op, input: Tensor, target: Tensor, weight: Tensor, reduction: str
) -> Tensor:
    _require_same_shape(input, weight, "Weight")
    if reduction != "mean":
        return op(input, target, weight, reduction)
    return narrowed(op(widened(input), target, weight, "sum") / widened(weight).sum(), input)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`(input - target) ** 2`. With `weight`, the mean is a weighted one."""
    reduction = _reduction(size_average, reduce, reduction)
    _warn_of_broadcast(input, target)
    if weight is None:
        return ops.mse_loss(input, target, 1, reduction)
    return _weighted_distance(ops.mse_loss, input, target, weight, reduction)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`abs(input - target)`. With `weight`, the mean is a weighted one."""
    reduction = _reduction(size_average, reduce, reduction)
    _warn_of_broadcast(input, target)
    if input.dtype.is_complex or target.dtype.is_complex:
        input = (input - target).abs()
        target = input.new_zeros(())
    if weight is None:
        return ops.l1_loss(input, target, 1, reduction)
    return _weighted_distance(ops.l1_loss, input, target, weight, reduction)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`huber_loss(input, target, delta=beta) / beta`, which for a `beta` of 0 is `l1_loss`."""
    reduction = _reduction(size_average, reduce, reduction)
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss: beta must not be negative, but got {beta}")
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    _warn_of_broadcast(input, target)
    return ops.smooth_l1_loss(input, target, 1, float(beta), reduction)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared difference up to `delta`, and linear beyond."""
    _warn_of_broadcast(input, target)
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta must be positive, but got {delta}")
    if weight is not None:
        _require_same_shape(input, weight, "Weight")
    return ops.huber_loss(input, target, _or_one(weight), float(delta), reduction)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-(t * log(x) + (1 - t) * log(1 - x))` for probabilities. No log counts as below -100."""
    _require_same_shape(input, target, "Target")
    return ops.bce_loss(input, target, _or_one(weight), _reduction(size_average, reduce, reduction))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The binary cross entropy of `sigmoid(input)`. `pos_weight` scales the term of positives."""
    _require_same_shape(input, target, "Target")
    reduction = _reduction(size_average, reduce, reduction)
    return ops.logit_bce_loss(input, target, _or_one(weight), _or_one(pos_weight), reduction)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, for an input of log-probabilities.

    The reduction "batchmean" divides the sum by the batch size, which gives the mean divergence.
    """
    reduction = _reduction(size_average, reduce, reduction)
    op = ops.log_kl_loss if log_target else ops.kl_loss
    if reduction == "batchmean":
        return op(input, target, 1 / max((*input.shape[:1], 1)), "sum")
    return op(input, target, 1, reduction)


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`, for targets of 1 or -1."""
    losses = (margin - target * (widened(input1) - input2)).clamp_min(0)
    return narrowed(_reduced(losses, reduction), input1)


def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """`1 - cosine` where the target is 1, and `max(0, cosine - margin)` where it is -1."""
    cosine = cosine_similarity(widened(input1), input2, dim=-1)
    unlike = _core.where(target == -1, (cosine - margin).clamp_min(0), 0.0)
    return narrowed(_reduced(_core.where(target == 1, 1 - cosine, unlike), reduction), input1)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, d(anchor, positive) - d(anchor, negative) + margin)`.

    With `swap`, the positive stands in for the anchor where it is nearer to the negative.
    """
    far = pairwise_distance(widened(anchor), negative, p, eps)
    if swap:
        far = far.minimum(pairwise_distance(widened(positive), negative, p, eps))
    losses = (pairwise_distance(widened(anchor), positive, p, eps) - far + margin).clamp_min(0)
    return narrowed(_reduced(losses, reduction), anchor)
