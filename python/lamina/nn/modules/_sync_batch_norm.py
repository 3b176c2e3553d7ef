"""Batch normalization by the statistics of all ranks' batches, which may differ in size."""

from typing import Any

from lamina import _core
from lamina._core._functions.support import widened
from lamina._core._tensor import Tensor
from lamina.autograd import Function, no_grad
from lamina.autograd.function import once_differentiable
from lamina.distributed._groups import ProcessGroup
from lamina.distributed._work import start


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.ndim - 2))


def _channel_sums(x: Tensor) -> Tensor:
    return x.sum([0, *range(2, x.ndim)])


@no_grad()
def _statistics(input: Tensor, group: ProcessGroup, name: str) -> tuple[Tensor, Tensor, Tensor]:
    """Over all ranks: each channel's mean, sum of squared deviations, and number of values."""
    x, channels = widened(input), input.shape[1]
    count = x.numel() // max(channels, 1)
    mean = _channel_sums(x) / max(count, 1)
    # Deviations from each rank's own mean lose no digits, as plain squares would.
    squares = _channel_sums((x - _per_channel(mean, x)).square())
    own = _core.cat([mean, squares, mean.new_full((1,), count)])
    everyone = start("all_gather", own, group, f"{name}'s statistics", group.size())._output()
    means, all_squares, counts = everyone.split([channels, channels, 1], dim=1)
    total = counts.sum()
    mean = (means * counts).sum(0) / total.clamp(min=1)
    return mean, (all_squares + counts * (means - mean).square()).sum(0), total


class _Normalize(Function):
    """`(x - mean) * scale * weight + bias`, with the gradient through `_statistics`."""

    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        mean: Tensor,
        scale: Tensor,
        count: Tensor,
        group: ProcessGroup,
        name: str,
    ) -> Tensor:
        gain = scale if weight is None else scale * weight
        ctx.save_for_backward(input, mean, scale, gain, count)
        ctx.group, ctx.name = group, name
        output = (widened(input) - _per_channel(mean, input)) * _per_channel(gain, input)
        return (output if bias is None else output + _per_channel(bias, input)).to(input.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        input, mean, scale, gain, count = ctx.saved_tensors
        normalized = (widened(input) - _per_channel(mean, input)) * _per_channel(scale, input)
        grad = widened(grad)
        sums = [_channel_sums(grad * normalized), _channel_sums(grad)]
        grad_input = None
        if ctx.needs_input_grad[0]:
            label = f"{ctx.name}'s gradient"
            totals = start("all_reduce", _core.stack(sums), ctx.group, label, "sum")._output()
            slope, offset = (_per_channel(total / count.clamp(min=1), input) for total in totals)
            grad_input = (grad - offset - normalized * slope) * _per_channel(gain, input)
        # Those of the weight and bias stay local, like any parameter's until they are averaged.
        affine = (total if ctx.needs_input_grad[1 + i] else None for i, total in enumerate(sums))
        return grad_input, *affine, None, None, None, None, None


def sync_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float | Tensor,
    eps: float,
    group: ProcessGroup,
    name: str,
) -> Tensor:
    """`batch_norm` in training, of all ranks' inputs as one batch. Errors call it `name`."""
    mean, squares, count = _statistics(input, group, name)
    if running_mean is not None and running_var is not None:
        # A single value has no variance, and leaves the running statistics as they are.
        share = (count > 1).to(mean.dtype) * momentum
        running_mean.data.add_(share * (mean - running_mean))
        running_var.data.add_(share * (squares / (count - 1).clamp(min=1) - running_var))
    scale = (squares / count.clamp(min=1) + eps).rsqrt()
    output: Tensor = _Normalize.apply(input, weight, bias, mean, scale, count, group, name)
    return output
