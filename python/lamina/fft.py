"""Discrete Fourier transforms. They run on the host in double precision.

`n` or `s` trims or pads the signal. `norm` says which direction divides by its length: "backward"
(the default), "forward", or with "ortho" both by the root.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from lamina._core import _overrides, _types
from lamina._core._functions.creation import arange
from lamina._core._functions.factory import Factory, Options
from lamina._core._functions.support import Dims, Op, cast, ops, store, wrap_dims
from lamina._core._tensor import Tensor

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2",
    "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2",
    "rfftfreq", "rfftn",
]  # fmt: skip

type Sizes = Sequence[int] | None


def _transform(
    op: Op,
    inverse: bool,
    input: Tensor,
    s: Sizes,
    dim: Dims | None,
    norm: str | None,
    out: Tensor | None,
) -> Tensor:
    """Fills in the arguments that are left out."""
    if input.ndim == 0:
        raise IndexError("fft: a signal must have a dimension, but got a 0-d tensor")
    dims = wrap_dims(range(-(len(s) if s else input.ndim), 0) if dim is None else dim, input.ndim)
    if not dims or (s is not None and len(s) != len(dims)):
        raise RuntimeError(f"fft: sizes {s} do not go with dimensions {dims}")
    lengths = [input.size(each) for each in dims]
    if op is ops.hermitian_fft:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if s is not None:
        lengths = [own if given == -1 else given for own, given in zip(lengths, s, strict=True)]
    return store(op(input, dims, lengths, inverse, "backward" if norm is None else norm), out)


def fft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The transform along one dimension."""
    return _transform(ops.complex_fft, False, input, None if n is None else [n], [dim], norm, out)


def ifft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `fft`."""
    return _transform(ops.complex_fft, True, input, None if n is None else [n], [dim], norm, out)


def rfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The transform of a real signal, without the negative frequencies, which mirror the others."""
    return _transform(ops.real_fft, False, input, None if n is None else [n], [dim], norm, out)


def irfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `rfft`. The result has an even length unless `n` is given."""
    return _transform(ops.hermitian_fft, True, input, None if n is None else [n], [dim], norm, out)


def hfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The real transform of a Hermitian signal, of which `input` is the first half."""
    return _transform(ops.hermitian_fft, False, input, None if n is None else [n], [dim], norm, out)


def ihfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `hfft`."""
    return _transform(ops.real_fft, True, input, None if n is None else [n], [dim], norm, out)


def fftn(
    input: Tensor,
    s: Sizes = None,
    dim: Dims | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`fft` along several dimensions, by default all or the last `len(s)`."""
    return _transform(ops.complex_fft, False, input, s, dim, norm, out)


def ifftn(
    input: Tensor,
    s: Sizes = None,
    dim: Dims | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `fftn`."""
    return _transform(ops.complex_fft, True, input, s, dim, norm, out)


def rfftn(
    input: Tensor,
    s: Sizes = None,
    dim: Dims | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`rfft` along the last of the dimensions, and `fft` along the others."""
    return _transform(ops.real_fft, False, input, s, dim, norm, out)


def irfftn(
    input: Tensor,
    s: Sizes = None,
    dim: Dims | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `rfftn`."""
    return _transform(ops.hermitian_fft, True, input, s, dim, norm, out)


def hfftn(
    input: Tensor,
    s: Sizes = None,
    dim: Dims | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`hfft` along the last of the dimensions, and `fft` along the others."""
    return _transform(ops.hermitian_fft, False, input, s, dim, norm, out)


def ihfftn(
    input: Tensor,
    s: Sizes = None,
    dim: Dims | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `hfftn`."""
    return _transform(ops.real_fft, True, input, s, dim, norm, out)


def fft2(
    input: Tensor,
    s: Sizes = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`fftn` along the last two dimensions."""
    return _transform(ops.complex_fft, False, input, s, dim, norm, out)


def ifft2(
    input: Tensor,
    s: Sizes = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`ifftn` along the last two dimensions."""
    return _transform(ops.complex_fft, True, input, s, dim, norm, out)


def rfft2(
    input: Tensor,
    s: Sizes = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`rfftn` along the last two dimensions."""
    return _transform(ops.real_fft, False, input, s, dim, norm, out)


def irfft2(
    input: Tensor,
    s: Sizes = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`irfftn` along the last two dimensions."""
    return _transform(ops.hermitian_fft, True, input, s, dim, norm, out)


def hfft2(
    input: Tensor,
    s: Sizes = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`hfftn` along the last two dimensions."""
    return _transform(ops.hermitian_fft, False, input, s, dim, norm, out)


def ihfft2(
    input: Tensor,
    s: Sizes = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`ihfftn` along the last two dimensions."""
    return _transform(ops.real_fft, True, input, s, dim, norm, out)


def _frequencies(counts: tuple[int, int], n: int, d: float, options: Options) -> Tensor:
    factory = Factory(options)
    cycles = arange(*counts, dtype=_types.float64, device=factory.device).roll(counts[0], 0)
    return factory.finish(cast(cycles / (n * d), factory.dtype))


def fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    return _frequencies((-(n // 2), (n + 1) // 2), n, d, options)


def rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each result of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies((0, n // 2 + 1), n, d, options)


def _shifted(input: Tensor, dim: Dims | None, direction: int) -> Tensor:
    dims = wrap_dims(range(input.ndim) if dim is None else dim, input.ndim)
    return input.roll([direction * (input.size(d) // 2) for d in dims], dims)


def fftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """Moves frequency zero to the middle."""
    return _shifted(input, dim, 1)


def ifftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(input, dim, -1)


_overrides.allow_in(globals(), __all__)
