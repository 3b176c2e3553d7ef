"""Discrete Fourier transforms. They run on the host in double precision.

`n` or `s` trims or pads the signal. `norm` says which direction divides by its length: "backward"
(the default), "forward", or with "ortho" both by the root.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from lamina import _C
from lamina._complex import ComplexTensor, view_as_real
from lamina._core import _types
from lamina._core._functions.creation import arange
from lamina._core._functions.factory import Factory, Options
from lamina._core._functions.rearranging import cat
from lamina._core._functions.support import Dims, along, cast, ops, wrap_dims
from lamina._core._symbolic import real_function
from lamina._core._tensor import Tensor

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "ifft", "ifft2", "ifftn", "ifftshift", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

type Signal = Tensor | ComplexTensor
type Sizes = Sequence[int] | None


def _pairs(input: Signal, dim: int, length: int) -> Tensor:
    """The signal as `[..., length, 2]`, with `dim` and the last dimension swapped."""
    signal = input if isinstance(input, ComplexTensor) else ComplexTensor.from_real(input)
    pairs = view_as_real(signal.transpose(dim, -1))[..., :length, :]
    missing = length - pairs.size(-2)
    return cat([pairs, pairs.new_zeros((*pairs.shape[:-2], missing, 2))], -2) if missing else pairs


def _length(n: int | None, default: int) -> int:
    length = default if n is None or n == -1 else n
    if length < 1:
        raise RuntimeError(f"fft: a signal must have at least one point, but got {length}")
    return length


def _transformed(pairs: Tensor, dim: int, norm: str | None, inverse: bool) -> ComplexTensor:
    if norm not in (None, "backward", "forward", "ortho"):
        raise RuntimeError(f"fft: norm must be 'backward', 'forward' or 'ortho', but got {norm!r}")
    result = ops.fft(pairs, inverse)
    if norm == "ortho":
        result = result / real_function("sqrt", pairs.size(-2))
    elif inverse != (norm == "forward"):
        result = result / pairs.size(-2)
    return ComplexTensor(result).transpose(dim, -1)


def fft(
    input: Signal, n: int | None = None, dim: int = -1, norm: str | None = None
) -> ComplexTensor:
    """The transform along one dimension."""
    return _transformed(_pairs(input, dim, _length(n, input.size(dim))), dim, norm, False)


def ifft(
    input: Signal, n: int | None = None, dim: int = -1, norm: str | None = None
) -> ComplexTensor:
    """The inverse of `fft`."""
    return _transformed(_pairs(input, dim, _length(n, input.size(dim))), dim, norm, True)


def rfft(
    input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
) -> ComplexTensor:
    """The transform of a real signal, without the negative frequencies, which mirror the others."""
    if input.dtype.is_complex:
        raise RuntimeError(f"rfft: the signal must be real, but got {input.dtype}")
    spectrum = fft(input, n, dim, norm)
    return spectrum[along(_C.wrap_dim(dim, input.ndim), slice(spectrum.size(dim) // 2 + 1))]


def irfft(input: Signal, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`. The result has an even length unless `n` is given."""
    length = _length(n, 2 * (input.size(dim) - 1))
    half = _pairs(input, dim, length // 2 + 1)
    mirrored = view_as_real(ComplexTensor(half[..., 1 : (length + 1) // 2, :].flip(-2)).conj())
    return _transformed(cat([half, mirrored], -2), dim, norm, True).real.contiguous()


def _axes(input: Signal, s: Sizes, dim: Dims | None) -> list[tuple[int | None, int]]:
    dims = wrap_dims(range(-(len(s) if s else input.ndim), 0) if dim is None else dim, input.ndim)
    if not dims or (s is not None and len(s) != len(dims)):
        raise RuntimeError(f"fft: sizes {s} do not go with dimensions {dims}")
    return [(s[i] if s else None, each) for i, each in enumerate(dims)]


def _each(transform: Any, input: Any, axes: Sequence[Any], norm: str | None) -> Any:
    for n, dim in axes:
        input = transform(input, n, dim, norm)
    return input


def fftn(
    input: Signal, s: Sizes = None, dim: Dims | None = None, norm: str | None = None
) -> ComplexTensor:
    """`fft` along several dimensions, by default all or the last `len(s)`."""
    result: ComplexTensor = _each(fft, input, _axes(input, s, dim), norm)
    return result


def ifftn(
    input: Signal, s: Sizes = None, dim: Dims | None = None, norm: str | None = None
) -> ComplexTensor:
    """The inverse of `fftn`."""
    result: ComplexTensor = _each(ifft, input, _axes(input, s, dim), norm)
    return result


def rfftn(
    input: Tensor, s: Sizes = None, dim: Dims | None = None, norm: str | None = None
) -> ComplexTensor:
    """`rfft` along the last of the dimensions, and `fft` along the others."""
    *others, last = _axes(input, s, dim)
    result: ComplexTensor = _each(fft, rfft(input, *last, norm), others, norm)
    return result


def irfftn(
    input: Signal, s: Sizes = None, dim: Dims | None = None, norm: str | None = None
) -> Tensor:
    """The inverse of `rfftn`."""
    *others, last = _axes(input, s, dim)
    return irfft(_each(ifft, input, others, norm), *last, norm)


def fft2(
    input: Signal, s: Sizes = None, dim: Dims = (-2, -1), norm: str | None = None
) -> ComplexTensor:
    """`fftn` along the last two dimensions."""
    return fftn(input, s, dim, norm)


def ifft2(
    input: Signal, s: Sizes = None, dim: Dims = (-2, -1), norm: str | None = None
) -> ComplexTensor:
    """The inverse of `fft2`."""
    return ifftn(input, s, dim, norm)


def rfft2(
    input: Tensor, s: Sizes = None, dim: Dims = (-2, -1), norm: str | None = None
) -> ComplexTensor:
    """`rfftn` along the last two dimensions."""
    return rfftn(input, s, dim, norm)


def irfft2(input: Signal, s: Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """The inverse of `rfft2`."""
    return irfftn(input, s, dim, norm)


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


def _shifted(input: Any, dim: Dims | None, direction: int) -> Any:
    dims = wrap_dims(range(input.ndim) if dim is None else dim, input.ndim)
    return input.roll([direction * (input.size(d) // 2) for d in dims], dims)


def fftshift(input: Signal, dim: Dims | None = None) -> Any:
    """Moves frequency zero to the middle."""
    return _shifted(input, dim, 1)


def ifftshift(input: Signal, dim: Dims | None = None) -> Any:
    """The inverse of `fftshift`."""
    return _shifted(input, dim, -1)
