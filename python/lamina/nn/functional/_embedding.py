"""Lookups by integer."""

from __future__ import annotations

from lamina import _core, linalg
from lamina._core import _types
from lamina._core._functions.support import check, ops, widened
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad

__all__ = ["embedding", "embedding_bag", "one_hot"]


def _padding_row(padding_idx: int | None, rows: int) -> int:
    """The row counted from the start, or -1 for none."""
    if padding_idx is None:
        return -1
    if not -rows <= padding_idx < rows:
        raise AssertionError(f"padding_idx must be within {rows} embeddings, but is {padding_idx}")
    return padding_idx % rows


def _renormalize(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    with no_grad():
        rows = widened(ops.embedding(weight, indices, -1, False))
        norms = linalg.vector_norm(rows, norm_type, -1, keepdim=True)
        shrunk = _core.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
        weight[indices] = shrunk.to(weight.dtype)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient.

    With `max_norm`, a row that is looked up is first shrunk to that norm, in place.
    """
    if sparse:
        raise NotImplementedError("embedding: there are no sparse gradients; pass sparse=False")
    padding_row = -1 if padding_idx is None else _padding_row(padding_idx, weight.shape[0])
    if max_norm is not None:
        _renormalize(weight, input, max_norm, norm_type)
    return ops.embedding(weight, input, padding_row, bool(scale_grad_by_freq))


def _bags_of(
    input: Tensor, offsets: Tensor | None, include_last_offset: bool
) -> tuple[Tensor, int]:
    """The bag of each index, and the number of bags. That number marks an index in no bag."""
    positions = _core.arange(input.numel(), device=input.device)
    if input.ndim == 2 and offsets is None:
        return positions // max(input.shape[1], 1), input.shape[0]
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError("embedding_bag takes a 2D input, or a 1D input with 1D offsets")
    offsets = offsets.long()
    starts_at_zero = (offsets[:1] == 0).all()
    is_ordered = (offsets[1:] >= offsets[:-1]).all() & (offsets <= input.numel()).all()
    message = "embedding_bag: offsets must start at 0, never decrease and stay within the input"
    check(starts_at_zero & is_ordered, message)
    count = max(offsets.shape[0] - include_last_offset, 0)
    bags = _core.searchsorted(offsets, positions, right=True) - 1
    return _core.where(bags < 0, count, bags), count


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the embeddings in each bag; zeros for an empty one.

    A bag is a row of a 2D input, or runs from one of `offsets` to the next in a 1D input.
    """
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"mode has to be one of sum, mean or max, but got {mode!r}")
    bags, count = _bags_of(input, offsets, include_last_offset)
    indices = input.flatten()
    rows = widened(
        embedding(indices, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
    )
    if per_sample_weights is not None:
        if mode != "sum":
            raise NotImplementedError("embedding_bag: per_sample_weights needs mode='sum'")
        if per_sample_weights.shape != input.shape:
            raise ValueError(
                f"embedding_bag: per_sample_weights must have the input's shape {input.shape}, "
                f"but got {per_sample_weights.shape}"
            )
        rows = rows * per_sample_weights.reshape(-1, 1)
    if padding_idx is not None:
        bags = _core.where(indices == _padding_row(padding_idx, len(weight)), count, bags)

    result = rows.new_zeros(count + 1, weight.shape[1])
    if mode == "max":
        targets = bags[:, None].expand_as(rows)
        result = result.scatter_reduce(0, targets, rows, "amax", include_self=False)
    else:
        result = result.index_add(0, bags, rows)
    if mode == "mean":
        sizes = rows.new_zeros(count + 1).index_add(0, bags, rows.new_ones(bags.shape[0]))
        result = result / sizes.clamp_min(1)[:, None]
    return result[:count].to(weight.dtype)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Adds a last dimension that is 1 at each index and else 0.

    Without `num_classes`, the greatest index decides the size, and so has to be read back.
    """
    if tensor.dtype != _types.int64:
        raise RuntimeError(f"one_hot takes int64 indices, but got {tensor.dtype}")
    if num_classes <= 0 and tensor.numel() == 0:
        raise RuntimeError("one_hot cannot infer the number of classes from an empty tensor")
    if num_classes == -1:
        num_classes = int(tensor.max()) + 1
    return ops.one_hot(tensor, (num_classes,))
