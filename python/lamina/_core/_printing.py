"""How tensors print."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina import _C
from lamina._core import _types
from lamina._core._functions.conversion import readable_array

_PREFIX = "tensor("


@dataclasses.dataclass(frozen=True)
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print, starting from the profile "default", "short" or "full" if given.

    Floats show `precision` decimals, in scientific notation if `sci_mode` or else their range says
    so. A tensor with more than `threshold` elements shows `edgeitems` at each end of a dimension.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"the profiles are {list(_PROFILES)}, but got {profile!r}")
    changes: dict[str, Any] = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    _options = dataclasses.replace(
        _options if profile is None else _PROFILES[profile],
        sci_mode=sci_mode,
        **{name: value for name, value in changes.items() if value is not None},
    )


def _number_format(shown: NDArray[Any]) -> Callable[[Any], str]:
    """One notation that suits all the values."""
    if shown.dtype.kind == "c":
        real, imag = _number_format(shown.real), _number_format(shown.imag)
        return lambda z: f"{real(z.real)}{'-' if z.imag < 0 else '+'}{imag(abs(z.imag))}j"
    if shown.dtype.kind != "f":
        return str
    magnitudes = np.abs(shown[np.isfinite(shown) & (shown != 0)].astype(np.float64))
    largest, least = (magnitudes.max(), magnitudes.min()) if magnitudes.size else (1, 1)
    is_scientific = _options.sci_mode
    if is_scientific is None:
        is_scientific = largest / 1000 > least or largest > 1e8 or least < 1e-4
    if is_scientific:
        return lambda x: f"{x:.{_options.precision}e}"
    if (magnitudes % 1 == 0).all():
        return lambda x: f"{x:#.0f}"
    return lambda x: f"{x:.{_options.precision}f}"


def _format_elements(array: NDArray[Any]) -> str:
    edge = _options.edgeitems
    is_cut = [array.size > _options.threshold and size > 2 * edge for size in array.shape]
    for dim, size in enumerate(array.shape):
        if is_cut[dim]:
            array = array.take([*range(edge), *range(size - edge, size)], dim)
    number = _number_format(array)
    # Zeros, infinities and NaN do not widen a column of floats.
    sized = array[np.isfinite(array) & (array != 0)] if array.dtype.kind == "f" else array.ravel()
    width = max((len(number(x)) for x in sized.tolist()), default=1)

    def nested(values: Any, dim: int) -> str:
        if dim == array.ndim:
            return number(values).rjust(width)
        parts = [nested(each, dim + 1) for each in values]
        indent = " " * (len(_PREFIX) + dim + 1)
        is_row = dim == array.ndim - 1
        if is_cut[dim]:
            parts.insert(edge, " ..." if is_row else "...")
        if is_row:
            count = max((_options.linewidth - len(indent) + 1) // (width + 2), 1)
            parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
        return "[" + ("," + "\n" * max(array.ndim - dim - 1, 1) + indent).join(parts) + "]"

    return nested(array.tolist(), 0)


def describe(tensor: Any) -> str:
    """The elements of a tensor, and what they do not tell about it."""
    if (samples := _C.transforms.all_samples(tensor)) is not tensor:
        return f"BatchedTensor(shape={list(tensor.shape)}, samples=\n{describe(samples)})"
    notes = [] if tensor.device == _types.CPU else [f"device='{tensor.device}'"]
    implied = [_C.get_default_dtype()]
    if tensor.device == _types.META:
        elements = "..."
        notes.append(f"size={tuple(tensor.shape)}")
    elif (array := readable_array(tensor)).size:
        elements = _format_elements(array)
        implied += [_types.int64, _types.bool_, _C.get_default_dtype().to_complex()]
    else:
        elements = "[]"
        notes += [] if array.ndim == 1 else [f"size={array.shape}"]
    if tensor.dtype not in implied:
        notes.append(f"dtype={tensor.dtype}")
    if tensor.grad_fn is not None:
        notes.append(f"grad_fn=<{tensor.grad_fn.name()}>")
    elif tensor.requires_grad:
        notes.append("requires_grad=True")
    text = _PREFIX + elements
    for note in notes:
        fits = len(text.rpartition("\n")[2]) + len(note) + 3 <= _options.linewidth
        text += (", " if fits else ",\n" + " " * len(_PREFIX)) + note
    return text + ")"
