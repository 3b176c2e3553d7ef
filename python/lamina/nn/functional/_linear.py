"""Linear maps and convolutions."""

from __future__ import annotations

from collections.abc import Sequence

from lamina import _C
from lamina._core._functions.support import ops
from lamina._core._tensor import Tensor
from lamina.nn.functional._arguments import Ints, is_batched, per_dimension
from lamina.nn.functional._padding import pad

__all__ = [
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "linear",
]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for an input [..., in] and a weight [out, in]."""
    if weight.ndim == 1:
        return linear(input, weight[None], None if bias is None else bias.reshape(1)).squeeze(-1)
    if bias is None:
        return ops.linear(input, weight)
    if bias.ndim == 1:
        return ops.linear(input, weight, bias)
    output = ops.linear(input, weight)
    return output + bias.to(output.dtype).expand(output.shape)


def _named_padding(
    padding: str, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> list[tuple[int, int]]:
    """What "valid" or "same" adds before and after each spatial dimension."""
    if padding == "valid":
        return [(0, 0)] * len(kernel)
    if padding != "same":
        raise RuntimeError(f"padding must be 'valid', 'same' or integers, but got {padding!r}")
    if any(step != 1 for step in stride):
        raise RuntimeError("padding='same' is not supported for strided convolutions")
    totals = [(size - 1) * spacing for size, spacing in zip(kernel, dilation, strict=False)]
    return [(total // 2, total - total // 2) for total in totals]


def _pad_ends(input: Tensor, amounts: Sequence[int]) -> Tensor:
    """Appends zeros to each of the last dimensions."""
    if not any(amounts):
        return input
    return pad(input, [side for amount in reversed(amounts) for side in (0, amount)])


def _convolve(
    spatial: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
) -> Tensor:
    if input.ndim != spatial + 2 and not is_batched(input, spatial, "conv"):
        return _convolve(spatial, input[None], weight, bias, stride, padding, dilation, groups)[0]
    stride = per_dimension(stride, spatial, "stride")
    dilation = per_dimension(dilation, spatial, "dilation")
    if isinstance(padding, str):
        sides = _named_padding(padding, weight.shape[2:], stride, dilation)
        input = _pad_ends(input, [after - before for before, after in sides])
        padding = [before for before, _ in sides]
    padding = per_dimension(padding, spatial, "padding")
    if bias is None:
        return ops.convolution(input, weight, stride, padding, dilation, groups)
    return ops.convolution(input, weight, bias, stride, padding, dilation, groups)


def _convolve_transposed(
    spatial: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    groups: int,
    dilation: Ints,
) -> Tensor:
    batched = is_batched(input, spatial, "conv_transpose")
    x = input if batched else input[None]
    stride = per_dimension(stride, spatial, "stride")
    padding = per_dimension(padding, spatial, "padding")
    output_padding = per_dimension(output_padding, spatial, "output_padding")
    dilation = per_dimension(dilation, spatial, "dilation")
    if weight.ndim != x.ndim or weight.shape[0] != x.shape[1]:
        raise RuntimeError(
            f"conv_transpose{spatial}d: an input of shape {list(input.shape)} needs a weight "
            f"[{x.shape[1]}, ...] of {x.ndim} dimensions, but got {list(weight.shape)}"
        )
    shape = [x.shape[0], weight.shape[1] * groups]
    for size, kernel, step, margin, extra, spacing in zip(
        x.shape[2:], weight.shape[2:], stride, padding, output_padding, dilation, strict=True
    ):
        if step < 1 or not 0 <= extra < max(step, spacing):
            raise RuntimeError(
                "output padding must be smaller than either a positive stride or the dilation, "
                f"but got {output_padding}, {stride} and {dilation}"
            )
        shape.append((size - 1) * step - 2 * margin + spacing * (kernel - 1) + extra + 1)
    # A convolution of the result would have one more position for each whole stride of padding.
    x = _pad_ends(x, [extra // step for extra, step in zip(output_padding, stride, strict=True)])
    output = ops.convolution_input_gradient(x, weight, stride, padding, dilation, groups, shape)
    if bias is not None:
        if _C.get_autocast(output.device.type):
            bias = bias.to(output.dtype)
        if bias.shape != (shape[1],) or bias.dtype != output.dtype:
            raise RuntimeError(
                f"conv_transpose{spatial}d: the bias must be {output.dtype} of shape "
                f"[{shape[1]}], but got {bias.dtype} of shape {list(bias.shape)}"
            )
        output = output + bias.reshape(-1, *[1] * spatial)
    return output if batched else output[0]


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates [N, in, L] with a weight [out, in / groups, *kernel]."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates [N, in, H, W] with a weight [out, in / groups, *kernel]."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates [N, in, D, H, W] with a weight [out, in / groups, *kernel]."""
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The adjoint of `conv1d`, for [N, in, L] and a weight [in, out / groups, *kernel]."""
    return _convolve_transposed(
        1, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The adjoint of `conv2d`, for [N, in, H, W] and a weight [in, out / groups, *kernel]."""
    return _convolve_transposed(
        2, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The adjoint of `conv3d`, for [N, in, D, H, W] and a weight [in, out / groups, *kernel]."""
    return _convolve_transposed(
        3, input, weight, bias, stride, padding, output_padding, groups, dilation
    )
