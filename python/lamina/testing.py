"""Assertions about tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor

__all__ = ["assert_close"]

# The default relative and absolute tolerances. Other dtypes must match exactly.
_TOLERANCES = {
    _types.float16: (1e-3, 1e-5),
    _types.bfloat16: (1.6e-2, 1e-5),
    _types.float32: (1.3e-6, 1e-5),
    _types.float64: (1e-7, 1e-7),
    _types.complex64: (1.3e-6, 1e-5),
    _types.complex128: (1e-7, 1e-7),
}


def _as_tensor(value: Any) -> Tensor:
    return value if _core.is_tensor(value) else _core.tensor(np.asarray(value))


def _kind(value: object) -> object:
    if _core.is_tensor(value):
        return Tensor
    kinds = (str, Mapping, Sequence, np.ndarray, numbers.Number, np.bool_, type(None))
    return next((kind for kind in kinds if isinstance(value, kind)), None)


def _leaves(actual: Any, expected: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The pairs to compare, each with the subscripts that lead to it."""
    kind = _kind(actual)
    if kind is not _kind(expected) or kind in (None, str):
        raise TypeError(f"cannot compare {type(actual).__name__} with {type(expected).__name__}")
    if kind is Mapping or kind is Sequence:
        own, keys = (x.keys() if kind is Mapping else range(len(x)) for x in (actual, expected))
        if own != keys:
            raise AssertionError(f"The items{path and ' of '}{path} differ: {own} != {keys}.")
        for key in keys:
            yield from _leaves(actual[key], expected[key], f"{path}[{key!r}]")
    elif actual is not None:
        yield path, actual, expected


def _value_mismatch(
    actual: Tensor, expected: Tensor, rtol: float, atol: float, equal_nan: bool
) -> str | None:
    a, b = (np.reshape(x.tolist(), x.shape) for x in (actual, expected))
    with np.errstate(all="ignore"):
        is_exact = rtol == atol == 0 and a.dtype.kind in "bi"
        differs = a != b if is_exact else ~np.isclose(a, b, rtol, atol, equal_nan)
        if not differs.any():
            return None
        absolute = np.where(differs, np.abs(a * 1.0 - b), 0)
        relative = np.where(differs, absolute / np.abs(b * 1.0), 0)

    def worst(errors: Any) -> str:
        index = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        return f"{errors.max()} at index {index}"

    return (
        f"Tensor-likes are not close!\n\nMismatched elements: {differs.sum()} / {a.size} "
        f"({differs.mean():.1%})\n"
        f"Greatest absolute difference: {worst(absolute)} (up to {atol} allowed)\n"
        f"Greatest relative difference: {worst(relative)} (up to {rtol} allowed)"
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Asserts `|actual - expected| <= atol + rtol * |expected|`, with tolerances by dtype.

    It takes tensors, arrays and numbers, and sequences and mappings of them.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("give both rtol and atol, or neither")
    checks = {"shape": True, "device": check_device, "dtype": check_dtype}

    def mismatch(a: Tensor, b: Tensor) -> str | None:
        for name, is_checked in checks.items():
            if is_checked and getattr(a, name) != getattr(b, name):
                return f"The values of {name!r} differ: {getattr(a, name)} != {getattr(b, name)}."
        if check_stride and a.stride() != b.stride():
            return f"The values of 'stride()' differ: {a.stride()} != {b.stride()}."
        if rtol is not None and atol is not None:
            return _value_mismatch(a, b, rtol, atol, equal_nan)
        relative, absolute = zip(*(_TOLERANCES.get(x.dtype, (0, 0)) for x in (a, b)), strict=True)
        return _value_mismatch(a, b, max(relative), max(absolute), equal_nan)

    for path, own, wanted in _leaves(actual, expected):
        if problem := mismatch(_as_tensor(own), _as_tensor(wanted)):
            problem += f"\n\nThe failure occurred for item {path}" if path else ""
            raise AssertionError(msg(problem) if callable(msg) else msg or problem)
